#include "artifacts/image/rootfs.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/tree/tree_layer.h"

enum {
    MAX_STEPS = 4 * DIR_MAX_DEPTH, /* names in one path, with those of the links on its way */
    MAX_LINK_BYTES = 2 * PATH_MAX, /* bytes in the targets of those links */
    /* An upload may imply this many folders beyond one for each of its members. Otherwise a few
     * bytes of path could cost 127 folders. */
    SPARE_IMPLIED = 10000,
};

struct rootfs_node {
    struct tree_entry entry; /* first, so that it can be the key of a search */
    struct rootfs_node *parent;
    void *children; /* a tree of <search.h> */
    unsigned depth;
    unsigned path_size;
    unsigned written; /* the last layer to write it, or anything beneath it */
    unsigned cleared; /* the last layer to remove the older things beneath it */
    bool hard_link;
    char strings[];
};

struct rootfs {
    struct rootfs_node *root;
    bool plain;
    unsigned layer;
    uint64_t entries; /* this and link_bytes include what was later removed */
    uint64_t link_bytes;
    uint64_t implied;
};

static void node_free(void *item)
{
    struct rootfs_node *node = item;
    tdestroy(node->children, node_free);
    free(node);
}

static struct rootfs_node *node_new(const char *name, const struct tree_entry *entry)
{
    const char *target = entry->type == NODE_LINK ? entry->target : "";
    struct rootfs_node *node = calloc(1, sizeof *node + strlen(name) + strlen(target) + 2);
    if (!node)
        return NULL;
    char *after = stpcpy(node->strings, name) + 1;
    stpcpy(after, target);
    node->entry = *entry;
    node->entry.name = node->strings;
    node->entry.target = after;
    return node;
}

static struct rootfs_node *find_child(const struct rootfs_node *folder, const char *name)
{
    struct rootfs_node **found =
        tfind(&(struct tree_entry){.name = name}, &folder->children, tree_compare_entries);
    return found ? *found : NULL;
}

static void remove_node(struct rootfs_node *node)
{
    tdelete(node, &node->parent->children, tree_compare_entries);
    node_free(node);
}

static void collect(const void *item, VISIT visit, void *list)
{
    if (visit == postorder || visit == leaf)
        buffer_append(list, item, sizeof(struct rootfs_node *));
}

/* Lists the children in order of name. */
static int list_children(const struct rootfs_node *folder, struct buffer *list, struct error *err)
{
    twalk_r(folder->children, collect, list);
    return buffer_check(list, err);
}

static const struct tree_entry implied_folder = {.type = NODE_FOLDER, .mode = 0755};

struct rootfs *rootfs_new(bool plain)
{
    OWNED_MEMORY struct rootfs *rootfs = calloc(1, sizeof *rootfs);
    if (!rootfs || !(rootfs->root = node_new("", &implied_folder)))
        return NULL;
    rootfs->plain = plain;
    return TAKE(rootfs);
}

bool rootfs_is_plain(const struct rootfs *rootfs)
{
    return rootfs->plain;
}

void rootfs_free(struct rootfs **rootfs)
{
    if (*rootfs)
        node_free((*rootfs)->root);
    free(TAKE(*rootfs));
}

void rootfs_begin_layer(struct rootfs *rootfs)
{
    rootfs->layer++;
}

/* Adding a folder over a folder keeps the contents. Anything else replaces what was there. */
static struct rootfs_node *put(struct rootfs *rootfs, struct rootfs_node *folder, const char *name,
                               const struct tree_entry *entry, struct error *err)
{
    struct rootfs_node *node = find_child(folder, name);
    if (node && node->entry.type == NODE_FOLDER && entry->type == NODE_FOLDER) {
        node->entry.mode = entry->mode;
    } else {
        struct rootfs_node *old = node;
        rootfs->entries += !old;
        rootfs->link_bytes += entry->type == NODE_LINK ? strlen(entry->target) : 0;
        if (rootfs->entries > ROOTFS_MAX_ENTRIES || rootfs->link_bytes > DIR_MAX_LINK_BYTES ||
            folder->depth == DIR_MAX_DEPTH)
            return dir_too_large(err), NULL;
        rootfs->implied += entry == &implied_folder;
        if (rootfs->plain && 2 * rootfs->implied > rootfs->entries + SPARE_IMPLIED)
            return error_record(err, ERROR_INVALID,
                                "the paths imply over %d more folders than there are files; send "
                                "fewer at once",
                                SPARE_IMPLIED),
                   NULL;
        unsigned path_size = folder->path_size + 1 + (unsigned)strlen(name);
        if (path_size >= PATH_MAX)
            return error_record(err, ERROR_INVALID, "its path has %d bytes or more", PATH_MAX),
                   NULL;
        /* The new node is made first, because `entry` may belong to the old node or to something
         * beneath it. */
        node = node_new(name, entry);
        if (node && old)
            remove_node(old);
        if (!node || !tsearch(node, &folder->children, tree_compare_entries)) {
            free(node);
            return error_memory(err), NULL;
        }
        node->path_size = path_size;
        node->parent = folder;
        node->depth = folder->depth + 1;
    }
    for (struct rootfs_node *up = node; up && up->written != rootfs->layer; up = up->parent)
        up->written = rootfs->layer;
    return node;
}

/* Removes what lower layers put in a folder. A whiteout spares what its own layer has written,
 * whether that came before or after the whiteout. */
static int clear_older(const struct rootfs *rootfs, struct rootfs_node *folder, struct error *err)
{
    OWNED_BUFFER children = {0};
    if (folder->cleared == rootfs->layer)
        return 0;
    folder->cleared = rootfs->layer;
    if (list_children(folder, &children, err) < 0)
        return -1;
    BUFFER_EACH (struct rootfs_node *, child, &children) {
        if ((*child)->written != rootfs->layer)
            remove_node(*child);
        else if (clear_older(rootfs, *child, err) < 0)
            return -1;
    }
    return 0;
}

/* Moves past the next name of a path, and returns its size, or 0 at the end. */
static size_t next_name(const char **path, const char **name)
{
    for (;;) {
        *name = *path + strspn(*path, "/");
        size_t size = strcspn(*name, "/");
        *path = *name + size;
        if (size != 1 || **name != '.')
            return size;
    }
}

static bool is_up(const char *name, size_t size)
{
    return size == 2 && strncmp(name, "..", 2) == 0;
}

struct path_lookup {
    struct rootfs *rootfs;
    struct rootfs_node *at;
    unsigned steps;
    size_t link_bytes;
    char name[NAME_MAX + 1];
};

static int take_name(struct path_lookup *lookup, const char *name, size_t size, struct error *err)
{
    if (++lookup->steps > MAX_STEPS || lookup->link_bytes > MAX_LINK_BYTES)
        return error_set(err, ERROR_INVALID, "it lies beneath a loop of links, or too deep");
    if (size > NAME_MAX)
        return error_set(err, ERROR_INVALID, "it has a name of more than %d bytes", NAME_MAX);
    snprintf(lookup->name, sizeof lookup->name, "%.*s", (int)size, name);
    return 0;
}

/* Enters the folder `lookup->name`. Returns 1, or 0 if that name leads to no folder. As on Linux,
 * ".." at the root is the root. */
static int enter(struct path_lookup *lookup, struct error *err)
{
    struct rootfs_node *next = strcmp(lookup->name, "..") == 0
                                   ? lookup->at->parent ?: lookup->at
                                   : find_child(lookup->at, lookup->name);
    bool follows = next && next->entry.type == NODE_LINK && !lookup->rootfs->plain;
    if (!next || (next->entry.type != NODE_FOLDER && !follows))
        return 0;
    const char *target = next->entry.target;
    lookup->link_bytes += strlen(target);
    lookup->at = next->entry.type == NODE_FOLDER ? next
                 : target[0] == '/'              ? lookup->rootfs->root
                                                 : lookup->at;
    const char *name;
    int found = 1;
    for (size_t size; found > 0 && (size = next_name(&target, &name)) > 0;)
        found = take_name(lookup, name, size, err) < 0 ? -1 : enter(lookup, err);
    return found;
}

/* Moves `lookup` to the folder that holds `path`, and sets its name to the path's last name, which
 * is empty for the root. Returns 1, or 0 if there is no such folder and `make` is false. */
static int find_parent(struct path_lookup *lookup, const char *path, bool make, struct error *err)
{
    const char *name;
    for (size_t size; (size = next_name(&path, &name)) > 0;) {
        if (is_up(name, size))
            return error_set(err, ERROR_INVALID, "it has '..' in it, and so may climb out");
        if (lookup->name[0] && make && !find_child(lookup->at, lookup->name) &&
            !put(lookup->rootfs, lookup->at, lookup->name, &implied_folder, err))
            return -1;
        int found = lookup->name[0] ? enter(lookup, err) : 1;
        if (found == 0 && make)
            return error_set(err, ERROR_INVALID, "it lies beneath a file, or a link%s",
                             lookup->rootfs->plain ? "" : " that leads to nothing in the image");
        if (found <= 0)
            return found;
        if (take_name(lookup, name, size, err) < 0)
            return -1;
    }
    return 1;
}

static int apply_whiteout(const struct path_lookup *lookup, struct error *err)
{
    if (strcmp(lookup->name, WHITEOUT_OPAQUE) == 0)
        return clear_older(lookup->rootfs, lookup->at, err);
    const char *name = lookup->name + strlen(WHITEOUT_PREFIX);
    if (!tree_name_is_valid(name))
        return error_set(err, ERROR_INVALID, "it is the whiteout of no name in its folder");
    struct rootfs_node *node = find_child(lookup->at, name);
    if (node && node->written == lookup->rootfs->layer)
        return clear_older(lookup->rootfs, node, err);
    if (node)
        remove_node(node);
    return 0;
}

static bool is_whiteout(const struct rootfs *rootfs, const char *path)
{
    const char *last = "";
    for (const char *name; next_name(&path, &name) > 0;)
        last = name;
    return !rootfs->plain && strncmp(last, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0;
}

static int add(struct rootfs *rootfs, const char *path, const struct tree_entry *entry,
               bool hard_link, struct error *err)
{
    struct path_lookup lookup = {.rootfs = rootfs, .at = rootfs->root};
    bool removes = is_whiteout(rootfs, path);
    int found = find_parent(&lookup, path, !removes, err);
    if (found <= 0)
        return found;
    if (removes)
        return apply_whiteout(&lookup, err);
    if (!lookup.name[0])
        return entry->type == NODE_FOLDER
                   ? 0
                   : error_set(err, ERROR_INVALID, "the root is not a folder");
    if (entry->type == NODE_LINK && (!entry->target[0] || strlen(entry->target) >= PATH_MAX))
        return error_set(err, ERROR_INVALID, "it is a link with no target, or too long a one");
    struct rootfs_node *node = put(rootfs, lookup.at, lookup.name, entry, err);
    if (node)
        node->hard_link = hard_link;
    return node ? 0 : -1;
}

int rootfs_add(struct rootfs *rootfs, const char *path, const struct tree_entry *entry,
               struct error *err)
{
    return add(rootfs, path, entry, false, err);
}

int rootfs_add_hard_link(struct rootfs *rootfs, const char *path, const char *target,
                         uint64_t *size, struct error *err)
{
    struct path_lookup lookup = {.rootfs = rootfs, .at = rootfs->root};
    int found = find_parent(&lookup, target, false, err);
    if (found < 0)
        return error_wrap(err, "its target %s", target);
    const struct rootfs_node *first = found ? find_child(lookup.at, lookup.name) : NULL;
    if (!first || first->entry.type == NODE_FOLDER)
        return error_set(err, ERROR_INVALID, "it is a hard link to %s, which is no file of the %s",
                         target, rootfs->plain ? "tar" : "image");
    *size = first->entry.size;
    return add(rootfs, path, &first->entry, true, err);
}

static int save_folder(const struct rootfs *rootfs, const struct rootfs_node *folder,
                       struct store *store, struct digest *digest, uint64_t *size,
                       struct error *err)
{
    OWNED_BUFFER children = {0};
    OWNED_BUFFER bytes = {0};
    if (list_children(folder, &children, err) < 0)
        return -1;
    tree_start(&bytes);
    BUFFER_EACH (struct rootfs_node *, child, &children) {
        struct tree_entry entry = (*child)->entry;
        if (entry.type == NODE_FOLDER &&
            save_folder(rootfs, *child, store, &entry.digest, size, err) < 0)
            return -1;
        /* AUFS keeps the targets of hard links in a folder that is named like a whiteout. */
        if (entry.type != ROOTFS_SPECIAL_FILE && !is_whiteout(rootfs, entry.name))
            tree_add(&bytes, &entry);
        *size += (*child)->hard_link ? 0 : entry.size;
    }
    return tree_save(store, &bytes, digest, err);
}

int rootfs_save(const struct rootfs *rootfs, struct store *store, struct digest *tree,
                uint64_t *size, struct error *err)
{
    *size = 0;
    return save_folder(rootfs, rootfs->root, store, tree, size, err);
}
