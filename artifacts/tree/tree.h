/* Reads, writes and walks stored trees. A tree is a folder with everything beneath it, such as the
 * files that a run left. As in git, each folder is stored as one object, here called a node, which
 * lists the folder's entries with their digests. So the digest of the root's node covers the whole
 * tree.
 *
 * A node has exactly one encoding, and a node that could name anything outside its folder does not
 * parse. */
#pragma once

#include <linux/limits.h>
#include <time.h>

#include "artifacts/store/object.h"

enum node_type {
    NODE_FILE = 'f',
    NODE_FOLDER = 'd',
    NODE_LINK = 'l',
};

/* A stored mode always includes its floor, so that the owner can read every file and folder. */
enum {
    MODE_FILE_FLOOR = 0400,
    MODE_FOLDER_FLOOR = 0500,
    MODE_BITS = 0777,
};

struct tree_entry {
    const char *name;
    enum node_type type;
    unsigned mode;         /* files and folders */
    struct digest digest;  /* a file's bytes, or a folder's node */
    uint64_t size;         /* files */
    struct timespec mtime; /* files */
    const char *target;    /* links */
};

/* A cache may own a node that several trees share. tree_free then calls the cache, and frees
 * nothing itself. */
struct tree_owner {
    void (*release_node)(struct tree_owner *owner);
};

/* One folder's node, parsed. */
struct tree {
    struct tree_entry *entries; /* sorted by name; their strings point into `bytes` */
    size_t count;
    struct buffer bytes;
    struct tree_owner *owner; /* or NULL */
};

#define OWNED_TREE OWNED(tree_free) struct tree

void tree_free(struct tree *tree);
/* Fills in the entries from the tree's `bytes`. */
int tree_parse(struct tree *tree, struct error *err);
int tree_load(struct store *store, const struct digest *digest, struct tree *tree,
              struct error *err);
/* Reads and parses a node whose object is already open. */
int tree_read(struct object_reader *reader, struct tree *tree, struct error *err);

/* A loader takes the place of tree_read in this thread's calls of tree_load, except for small
 * nodes. A server sets a loader to bound the memory of its requests. A zeroed loader restores the
 * default. */
struct tree_loader {
    int (*load)(void *context, const struct digest *digest, struct object_reader *reader,
                struct tree *tree, struct error *err);
    void *context;
};

void tree_set_loader(struct tree_loader loader);

const struct tree_entry *tree_find(const struct tree *tree, const char *name);
/* Compares the names of entry `i` of `a` and entry `j` of `b`, for walking two nodes side by side.
 * The end of a node sorts after every name. */
int tree_compare_at(const struct tree *a, size_t i, const struct tree *b, size_t j);
int tree_compare_entries(const void *a, const void *b); /* compares by name, for qsort or tsearch */
/* Compares the type, mode, content and target, but not the name or the mtime. */
bool tree_entry_is_same(const struct tree_entry *a, const struct tree_entry *b);
bool tree_name_is_valid(const char *name);

/* To write a node, start it, add its entries in order of name, and save it. */
void tree_start(struct buffer *node);
void tree_add(struct buffer *node, const struct tree_entry *entry);
int tree_save(struct store *store, const struct buffer *node, struct digest *digest,
              struct error *err);
int tree_save_empty(struct store *store, struct digest *digest, struct error *err);
struct digest tree_empty(void);
bool tree_is_empty(const struct digest *digest);
/* Saves a copy of `base` in which the entries of `changes` are added or replaced. `changes` must be
 * sorted by name. */
int tree_save_with(struct store *store, const struct tree *base, const struct tree *changes,
                   struct digest *digest, struct error *err);

/* An item is an entry that owns its strings. It points into itself, so copy it with
 * tree_item_set. */
struct tree_item {
    struct tree_entry entry;
    char name[NAME_MAX + 1];
    char target[PATH_MAX];
};

void tree_item_set(struct tree_item *item, const struct tree_entry *entry);
/* Finds `path` without following links. An empty path is the root: a folder with no name. */
int tree_lookup(struct store *store, const struct digest *root, const char *path,
                struct tree_item *item, struct error *err);

/* The entry that a walk has reached. The path begins with the name that tree_walk was given. */
struct tree_position {
    struct buffer path;
    unsigned depth; /* the root is at 0 */
};

typedef int tree_visitor(void *context, const struct tree_entry *entry, struct error *err);

/* Describes a depth-first walk of a stored tree. Only `store` is required. A callback ends the
 * walk by returning -1. */
struct tree_walk {
    struct store *store;
    /* If this is set, the walk skips each folder whose digest is in the set, and adds each folder
     * that it finishes. Otherwise a folder is entered as often as it is named. */
    struct digest_set *seen;
    /* Gets every entry, the root included. A folder is visited after its node has been loaded, and
     * before its entries. */
    tree_visitor *visit;
    void *context;
    /* Takes the place of tree_load. Returns 1 after filling `node`, or 0 to skip the folder. */
    int (*enter)(void *context, const struct tree_entry *folder, struct tree *node,
                 struct error *err);
    /* Gets each folder that was entered, after its entries. */
    tree_visitor *leave;
    /* Gets each folder whose node is not in the store, with that failure in `err`. Returning 0
     * skips the folder. */
    tree_visitor *missing;
    /* The walk keeps this up to date for its callbacks. The caller frees the path. */
    struct tree_position *position;
};

/* Walks the folder `root`. An error is prefixed with the path at which it happened, unless `name`
 * is NULL. A tree that is nested deeper than any state can be is reported as damage. The store's
 * interrupt is checked whenever a node is read from the database. */
int tree_walk(const struct tree_walk *walk, const char *name, const struct digest *root,
              struct error *err);

const char *tree_type_name(enum node_type type);
