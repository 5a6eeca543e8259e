#include "base/os/parallel_stat.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "base/threads.h"

enum {
    LEAST_ENTRIES = 1000,
    MOST_BYTES = 27 * 1024 * 1024, /* about 250,000 entries */
    MOST_DEPTH = 16,               /* each thread holds a descriptor for each level */
    SLICE_ENTRIES = 512,
};

/* The needed part of a struct stat. A mode of 0 stands for a status that could not be had. */
struct sighting {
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
    struct stat_tree *below;
};

#define ENTRY_BYTES (sizeof(struct sighting) + sizeof(char *))

struct stat_tree {
    struct dir_names list;
    struct sighting *sightings;
    bool whole;
};

struct visit {
    atomic_long *allowance; /* of bytes, for the whole stat tree */
    int dir;
    unsigned depth;
    struct stat_tree *stat_tree;
    size_t *folders; /* their places */
    atomic_size_t folder_count;
};

void stat_tree_free(struct stat_tree **stat_tree)
{
    if (!*stat_tree)
        return;
    for (size_t i = 0; (*stat_tree)->sightings && i < (*stat_tree)->list.count; i++)
        stat_tree_free(&(*stat_tree)->sightings[i].below);
    free((*stat_tree)->sightings);
    dir_names_free(&(*stat_tree)->list);
    free(TAKE(*stat_tree));
}

static void stat_slice(void *context, size_t slice, size_t hand)
{
    struct visit *visit = context;
    const struct dir_names *list = &visit->stat_tree->list;
    for (size_t i = slice * SLICE_ENTRIES; i < list->count && i / SLICE_ENTRIES == slice; i++) {
        struct stat s;
        if (fstatat(visit->dir, list->names[i], &s, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        visit->stat_tree->sightings[i] = (struct sighting){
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
            visit->folders[visit->folder_count++] = i;
    }
}

static struct stat_tree *visit_folder(int dir, unsigned depth, atomic_long *allowance);

static void descend(void *context, size_t number, size_t hand)
{
    const struct visit *visit = context;
    size_t place = visit->folders[number];
    OWNED_FD dir =
        *visit->allowance > 0 ? dir_open(visit->dir, visit->stat_tree->list.names[place]) : -1;
    if (dir >= 0)
        visit->stat_tree->sightings[place].below =
            visit_folder(dir, visit->depth + 1, visit->allowance);
}

static struct stat_tree *visit_folder(int dir, unsigned depth, atomic_long *allowance)
{
    struct error failure;
    OWNED_STAT_TREE *stat_tree = calloc(1, sizeof *stat_tree);
    long left = *allowance;
    if (!stat_tree || left <= 0)
        return NULL;
    if (dir_list_within(dir, (size_t)left / ENTRY_BYTES, &stat_tree->list, &failure) < 0) {
        if (failure.kind == ERROR_INVALID) /* no more time goes on folders like it */
            *allowance = 0;
        return NULL;
    }
    size_t count = stat_tree->list.count;
    long bytes = (long)(count * ENTRY_BYTES + stat_tree->list.storage.size);
    if (atomic_fetch_sub(allowance, bytes) < bytes)
        return NULL;
    OWNED_MEMORY size_t *folders = calloc(count + 1, sizeof *folders);
    stat_tree->sightings = calloc(count + 1, sizeof *stat_tree->sightings);
    if (!folders || !stat_tree->sightings)
        return NULL;

    struct visit visit = {allowance, dir, depth, stat_tree, .folders = folders};
    threads_share((count + SLICE_ENTRIES - 1) / SLICE_ENTRIES, stat_slice, &visit);
    if (depth < MOST_DEPTH)
        threads_share(visit.folder_count, descend, &visit);
    stat_tree->whole = true;
    for (const struct sighting *each = stat_tree->sightings; each < stat_tree->sightings + count;
         each++)
        stat_tree->whole &= S_ISDIR(each->mode) ? stat_tree_is_whole(each->below) : each->mode != 0;
    return TAKE(stat_tree);
}

struct stat_tree *stat_tree_take(int dir, uint64_t expected)
{
    atomic_long allowance = MOST_BYTES;
    return expected < LEAST_ENTRIES ? NULL : visit_folder(dir, 0, &allowance);
}

bool stat_tree_is_whole(const struct stat_tree *stat_tree)
{
    return stat_tree && stat_tree->whole;
}

const struct dir_names *stat_tree_names(const struct stat_tree *stat_tree)
{
    return stat_tree ? &stat_tree->list : NULL;
}

int stat_tree_stat(const struct stat_tree *stat_tree, size_t place, int dir, const char *name,
                   struct stat *status)
{
    const struct sighting *seen = stat_tree ? &stat_tree->sightings[place] : NULL;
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

const struct stat_tree *stat_tree_below(const struct stat_tree *stat_tree, const char *name)
{
    ssize_t place = stat_tree ? dir_names_find(&stat_tree->list, name) : -1;
    return place < 0 ? NULL : stat_tree->sightings[place].below;
}
