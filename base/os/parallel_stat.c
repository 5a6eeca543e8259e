#include "base/os/parallel_stat.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "base/threads.h"

enum {
    MIN_ENTRIES = 1000,
    MAX_BYTES = 27 * 1024 * 1024, /* This is enough for about 250,000 entries. */
    MAX_DEPTH = 16,               /* Each thread holds one descriptor for each level. */
    SLICE_ENTRIES = 512,
};

/* Holds the parts of a struct stat that walks use. A mode of 0 means that the stat failed. */
struct cached_stat {
    dev_t device;
    ino_t inode;
    off_t size;
    blkcnt_t blocks;
    struct timespec mtime;
    struct timespec ctime;
    mode_t mode;
    uint32_t links;
    uid_t user;
    gid_t group;
    struct stat_tree *child;
};

#define ENTRY_BYTES (sizeof(struct cached_stat) + sizeof(char *))

struct stat_tree {
    struct dir_names list;
    struct cached_stat *stats;
    bool complete;
};

struct folder_scan {
    atomic_long *budget; /* This is how many more bytes the whole stat tree may use. */
    int dir;
    unsigned depth;
    struct stat_tree *stat_tree;
    size_t *folders; /* These are the indexes of the names that are folders. */
    atomic_size_t folder_count;
};

void stat_tree_free(struct stat_tree **stat_tree)
{
    if (!*stat_tree)
        return;
    for (size_t i = 0; (*stat_tree)->stats && i < (*stat_tree)->list.count; i++)
        stat_tree_free(&(*stat_tree)->stats[i].child);
    free((*stat_tree)->stats);
    dir_names_free(&(*stat_tree)->list);
    free(TAKE(*stat_tree));
}

static void stat_slice(void *context, size_t slice, size_t worker)
{
    struct folder_scan *scan = context;
    const struct dir_names *list = &scan->stat_tree->list;
    for (size_t i = slice * SLICE_ENTRIES; i < list->count && i / SLICE_ENTRIES == slice; i++) {
        struct stat s;
        if (fstatat(scan->dir, list->names[i], &s, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        scan->stat_tree->stats[i] = (struct cached_stat){
            .device = s.st_dev,
            .inode = s.st_ino,
            .size = s.st_size,
            .blocks = s.st_blocks,
            .mtime = s.st_mtim,
            .ctime = s.st_ctim,
            .mode = s.st_mode,
            .links = (uint32_t)s.st_nlink,
            .user = s.st_uid,
            .group = s.st_gid,
        };
        if (S_ISDIR(s.st_mode))
            scan->folders[scan->folder_count++] = i;
    }
}

static struct stat_tree *scan_folder(int dir, unsigned depth, atomic_long *budget);

static void descend(void *context, size_t number, size_t worker)
{
    const struct folder_scan *scan = context;
    size_t index = scan->folders[number];
    OWNED_FD dir = *scan->budget > 0 ? dir_open(scan->dir, scan->stat_tree->list.names[index]) : -1;
    if (dir >= 0)
        scan->stat_tree->stats[index].child = scan_folder(dir, scan->depth + 1, scan->budget);
}

static struct stat_tree *scan_folder(int dir, unsigned depth, atomic_long *budget)
{
    struct error failure;
    OWNED_STAT_TREE *stat_tree = calloc(1, sizeof *stat_tree);
    long left = *budget;
    if (!stat_tree || left <= 0)
        return NULL;
    if (dir_list_within(dir, (size_t)left / ENTRY_BYTES, &stat_tree->list, &failure) < 0) {
        /* The folder is too large, so give up on the others too. */
        if (failure.kind == ERROR_INVALID)
            *budget = 0;
        return NULL;
    }
    size_t count = stat_tree->list.count;
    long bytes = (long)(count * ENTRY_BYTES + stat_tree->list.storage.size);
    if (atomic_fetch_sub(budget, bytes) < bytes)
        return NULL;
    OWNED_MEMORY size_t *folders = calloc(count + 1, sizeof *folders);
    stat_tree->stats = calloc(count + 1, sizeof *stat_tree->stats);
    if (!folders || !stat_tree->stats)
        return NULL;

    struct folder_scan scan = {
        .budget = budget, .dir = dir, .depth = depth, .stat_tree = stat_tree, .folders = folders};
    threads_share((count + SLICE_ENTRIES - 1) / SLICE_ENTRIES, stat_slice, &scan);
    if (depth < MAX_DEPTH)
        threads_share(scan.folder_count, descend, &scan);
    stat_tree->complete = true;
    for (const struct cached_stat *each = stat_tree->stats; each < stat_tree->stats + count; each++)
        stat_tree->complete &=
            S_ISDIR(each->mode) ? stat_tree_is_complete(each->child) : each->mode != 0;
    return TAKE(stat_tree);
}

struct stat_tree *stat_tree_gather(int dir, uint64_t expected)
{
    atomic_long budget = MAX_BYTES;
    return expected < MIN_ENTRIES ? NULL : scan_folder(dir, 0, &budget);
}

bool stat_tree_is_complete(const struct stat_tree *stat_tree)
{
    return stat_tree && stat_tree->complete;
}

const struct dir_names *stat_tree_names(const struct stat_tree *stat_tree)
{
    return stat_tree ? &stat_tree->list : NULL;
}

int stat_tree_stat(const struct stat_tree *stat_tree, size_t index, int dir, const char *name,
                   struct stat *status)
{
    const struct cached_stat *seen = stat_tree ? &stat_tree->stats[index] : NULL;
    if (!seen || !seen->mode)
        return fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW);
    *status = (struct stat){.st_dev = seen->device,
                            .st_ino = seen->inode,
                            .st_size = seen->size,
                            .st_blocks = seen->blocks,
                            .st_mtim = seen->mtime,
                            .st_ctim = seen->ctime,
                            .st_mode = seen->mode,
                            .st_nlink = seen->links,
                            .st_uid = seen->user,
                            .st_gid = seen->group};
    return 0;
}

const struct stat_tree *stat_tree_child(const struct stat_tree *stat_tree, const char *name)
{
    ssize_t index = stat_tree ? dir_names_find(&stat_tree->list, name) : -1;
    return index < 0 ? NULL : stat_tree->stats[index].child;
}
