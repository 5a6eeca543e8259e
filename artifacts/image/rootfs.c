#include "artifacts/image/rootfs.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/os/dir.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

enum {
    MAX_STEPS = 4 * DIR_MAX_DEPTH, /* names in one path, with those of the links on its way */
    MAX_DETOUR = 2 * PATH_MAX,     /* bytes in the targets of those links */
    ROOM_FOR_MOUNT_POINTS = 64,
    /* Beyond one for each member of an upload. A few bytes of path could else cost 127 folders. */
    SPARE_IMPLIED = 10000,
};

struct node {
    struct tree_entry entry; /* first, so that it can be the key of a search */
    struct node *parent;
    void *children; /* a tree of <search.h> */
    unsigned depth;
    unsigned path_size;
    unsigned written; /* the last layer to write it, or anything beneath it */
    unsigned cleared; /* the last layer to remove the older things beneath it */
    bool hard_link;
    char strings[];
};

struct rootfs {
    struct node *root;
    bool plain;
    unsigned layer;
    uint64_t entries; /* these two count what was later removed as well */
    uint64_t link_bytes;
    uint64_t implied;
};

static void node_free(void *item)
{
    struct node *node = item;
    tdestroy(node->children, node_free);
    free(node);
}

static struct node *node_new(const char *name, const struct tree_entry *entry)
{
    const char *target = entry->type == NODE_LINK ? entry->target : "";
    struct node *node = calloc(1, sizeof *node + strlen(name) + strlen(target) + 2);
    if (!node)
        return NULL;
    char *after = stpcpy(node->strings, name) + 1;
    stpcpy(after, target);
    node->entry = *entry;
    node->entry.name = node->strings;
    node->entry.target = after;
    return node;
}

static struct node *find_child(const struct node *folder, const char *name)
{
    struct node **found =
        tfind(&(struct tree_entry){.name = name}, &folder->children, tree_compare_entries);
    return found ? *found : NULL;
}

static void remove_node(struct node *node)
{
    tdelete(node, &node->parent->children, tree_compare_entries);
    node_free(node);
}

static void collect(const void *item, VISIT visit, void *list)
{
    if (visit == postorder || visit == leaf)
        buffer_append(list, item, sizeof(struct node *));
}

/* In order of name. */
static int list_children(const struct node *folder, struct buffer *list, struct error *err)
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

/* A folder over a folder keeps what is in it. Anything else replaces what was there. */
static struct node *put(struct rootfs *rootfs, struct node *folder, const char *name,
                        const struct tree_entry *entry, struct error *err)
{
    struct node *node = find_child(folder, name);
    if (node && node->entry.type == NODE_FOLDER && entry->type == NODE_FOLDER) {
        node->entry.mode = entry->mode;
    } else {
        struct node *old = node;
        rootfs->entries += !old;
        rootfs->link_bytes += entry->type == NODE_LINK ? strlen(entry->target) : 0;
        if (rootfs->entries > DIR_MAX_ENTRIES - ROOM_FOR_MOUNT_POINTS ||
            rootfs->link_bytes > DIR_MAX_LINK_BYTES || folder->depth == DIR_MAX_DEPTH)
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
        /* First, since `entry` may be that of the old one, or of something beneath it. */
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
    for (struct node *up = node; up && up->written != rootfs->layer; up = up->parent)
        up->written = rootfs->layer;
    return node;
}

/* A whiteout spares what its own layer has written, wherever it stands in that layer. */
static int clear_older(const struct rootfs *rootfs, struct node *folder, struct error *err)
{
    OWNED_BUFFER children = {0};
    if (folder->cleared == rootfs->layer)
        return 0;
    folder->cleared = rootfs->layer;
    if (list_children(folder, &children, err) < 0)
        return -1;
    BUFFER_EACH (struct node *, child, &children) {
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

static bool climbs_out(const char *target, unsigned depth)
{
    const char *name;
    depth = target[0] == '/' ? 0 : depth;
    for (size_t size; (size = next_name(&target, &name)) > 0;) {
        if (is_up(name, size) && depth == 0)
            return true;
        depth = is_up(name, size) ? depth - 1 : depth + 1;
    }
    return false;
}

struct way {
    struct rootfs *rootfs;
    struct node *at;
    unsigned steps;
    size_t detour;
    char name[NAME_MAX + 1];
};

static int take_name(struct way *way, const char *name, size_t size, struct error *err)
{
    if (++way->steps > MAX_STEPS || way->detour > MAX_DETOUR)
        return error_set(err, ERROR_INVALID, "it lies beneath a loop of links, or too deep");
    if (size > NAME_MAX)
        return error_set(err, ERROR_INVALID, "it has a name of more than %d bytes", NAME_MAX);
    snprintf(way->name, sizeof way->name, "%.*s", (int)size, name);
    return 0;
}

/* Goes into `way->name`. Returns 1, or 0 if that leads to no folder. */
static int enter(struct way *way, struct error *err)
{
    struct node *next =
        strcmp(way->name, "..") == 0 ? way->at->parent : find_child(way->at, way->name);
    bool follows = next && next->entry.type == NODE_LINK && !way->rootfs->plain;
    if (!next || (next->entry.type != NODE_FOLDER && !follows))
        return 0;
    const char *target = next->entry.target;
    way->detour += strlen(target);
    way->at = next->entry.type == NODE_FOLDER ? next
              : target[0] == '/'              ? way->rootfs->root
                                              : way->at;
    const char *name;
    int found = 1;
    for (size_t size; found > 0 && (size = next_name(&target, &name)) > 0;)
        found = take_name(way, name, size, err) < 0 ? -1 : enter(way, err);
    return found;
}

/* Leaves `way` in the path's folder, with its last name, which is empty for the root. Returns 1, or
 * 0 if there is no such folder and it is not to `make` one. */
static int approach(struct way *way, const char *path, bool make, struct error *err)
{
    const char *name;
    for (size_t size; (size = next_name(&path, &name)) > 0;) {
        if (is_up(name, size))
            return error_set(err, ERROR_INVALID, "it has '..' in it, and so may climb out");
        if (way->name[0] && make && !find_child(way->at, way->name) &&
            !put(way->rootfs, way->at, way->name, &implied_folder, err))
            return -1;
        int found = way->name[0] ? enter(way, err) : 1;
        if (found == 0 && make)
            return error_set(err, ERROR_INVALID, "it lies beneath a file, or a link%s",
                             way->rootfs->plain ? "" : " that leads to nothing in the image");
        if (found <= 0)
            return found;
        if (take_name(way, name, size, err) < 0)
            return -1;
    }
    return 1;
}

static int white_out(const struct way *way, struct error *err)
{
    if (strcmp(way->name, OPAQUE) == 0)
        return clear_older(way->rootfs, way->at, err);
    const char *name = way->name + strlen(WHITEOUT);
    if (!tree_name_is_valid(name))
        return error_set(err, ERROR_INVALID, "it is the whiteout of no name in its folder");
    struct node *node = find_child(way->at, name);
    if (node && node->written == way->rootfs->layer)
        return clear_older(way->rootfs, node, err);
    if (node)
        remove_node(node);
    return 0;
}

static bool is_whiteout(const struct rootfs *rootfs, const char *path)
{
    const char *last = "";
    for (const char *name; next_name(&path, &name) > 0;)
        last = name;
    return !rootfs->plain && strncmp(last, WHITEOUT, strlen(WHITEOUT)) == 0;
}

static int add(struct rootfs *rootfs, const char *path, const struct tree_entry *entry,
               bool hard_link, struct error *err)
{
    struct way way = {rootfs, .at = rootfs->root};
    bool removes = is_whiteout(rootfs, path);
    int found = approach(&way, path, !removes, err);
    if (found <= 0)
        return found;
    if (removes)
        return white_out(&way, err);
    if (!way.name[0])
        return entry->type == NODE_FOLDER
                   ? 0
                   : error_set(err, ERROR_INVALID, "the root is not a folder");
    if (entry->type == NODE_LINK && (!entry->target[0] || strlen(entry->target) >= PATH_MAX))
        return error_set(err, ERROR_INVALID, "it is a link with no target, or too long a one");
    if (entry->type == NODE_LINK && !rootfs->plain && climbs_out(entry->target, way.at->depth))
        return error_set(err, ERROR_INVALID, "it is a link to %s, which climbs out of the image",
                         entry->target);
    struct node *node = put(rootfs, way.at, way.name, entry, err);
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
    struct way way = {rootfs, .at = rootfs->root};
    int found = approach(&way, target, false, err);
    if (found < 0)
        return error_wrap(err, "its target %s", target);
    const struct node *first = found ? find_child(way.at, way.name) : NULL;
    if (!first || first->entry.type == NODE_FOLDER)
        return error_set(err, ERROR_INVALID, "it is a hard link to %s, which is no file of the %s",
                         target, rootfs->plain ? "tar" : "image");
    *size = first->entry.size;
    return add(rootfs, path, &first->entry, true, err);
}

static int save_folder(const struct rootfs *rootfs, const struct node *folder, struct store *store,
                       struct digest *digest, uint64_t *size, struct error *err)
{
    OWNED_BUFFER children = {0};
    OWNED_BUFFER bytes = {0};
    if (list_children(folder, &children, err) < 0)
        return -1;
    tree_start(&bytes);
    BUFFER_EACH (struct node *, child, &children) {
        struct tree_entry entry = (*child)->entry;
        if (entry.type == NODE_FOLDER &&
            save_folder(rootfs, *child, store, &entry.digest, size, err) < 0)
            return -1;
        /* AUFS keeps the targets of hard links in a folder that is named like a whiteout. */
        if (entry.type != ROOTFS_VOID && !is_whiteout(rootfs, entry.name))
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
