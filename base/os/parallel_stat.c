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
    struct survey *below;
};

#define ENTRY_BYTES (sizeof(struct sighting) + sizeof(char *))

struct survey {
    struct dir_names list;
    struct sighting *sightings;
    bool whole;
};

struct visit {
    atomic_long *allowance; /* of bytes, for the whole survey */
    int dir;
    unsigned depth;
    struct survey *survey;
    size_t *folders; /* their places */
    atomic_size_t folder_count;
};

void survey_free(struct survey **survey)
{
    if (!*survey)
        return;
    for (size_t i = 0; (*survey)->sightings && i < (*survey)->list.count; i++)
        survey_free(&(*survey)->sightings[i].below);
    free((*survey)->sightings);
    dir_names_free(&(*survey)->list);
    free(TAKE(*survey));
}

static void stat_slice(void *context, size_t slice, size_t hand)
{
    struct visit *visit = context;
    const struct dir_names *list = &visit->survey->list;
    for (size_t i = slice * SLICE_ENTRIES; i < list->count && i / SLICE_ENTRIES == slice; i++) {
        struct stat s;
        if (fstatat(visit->dir, list->names[i], &s, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        visit->survey->sightings[i] = (struct sighting){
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

static struct survey *visit_folder(int dir, unsigned depth, atomic_long *allowance);

static void descend(void *context, size_t number, size_t hand)
{
    const struct visit *visit = context;
    size_t place = visit->folders[number];
    OWNED_FD dir =
        *visit->allowance > 0 ? dir_open(visit->dir, visit->survey->list.names[place]) : -1;
    if (dir >= 0)
        visit->survey->sightings[place].below =
            visit_folder(dir, visit->depth + 1, visit->allowance);
}

static struct survey *visit_folder(int dir, unsigned depth, atomic_long *allowance)
{
    struct error failure;
    OWNED_SURVEY *survey = calloc(1, sizeof *survey);
    long left = *allowance;
    if (!survey || left <= 0)
        return NULL;
    if (dir_list_within(dir, (size_t)left / ENTRY_BYTES, &survey->list, &failure) < 0) {
        if (failure.kind == ERROR_INVALID) /* no more time goes on folders like it */
            *allowance = 0;
        return NULL;
    }
    size_t count = survey->list.count;
    long bytes = (long)(count * ENTRY_BYTES + survey->list.storage.size);
    if (atomic_fetch_sub(allowance, bytes) < bytes)
        return NULL;
    OWNED_MEMORY size_t *folders = calloc(count + 1, sizeof *folders);
    survey->sightings = calloc(count + 1, sizeof *survey->sightings);
    if (!folders || !survey->sightings)
        return NULL;

    struct visit visit = {allowance, dir, depth, survey, .folders = folders};
    threads_share((count + SLICE_ENTRIES - 1) / SLICE_ENTRIES, stat_slice, &visit);
    if (depth < MOST_DEPTH)
        threads_share(visit.folder_count, descend, &visit);
    survey->whole = true;
    for (const struct sighting *each = survey->sightings; each < survey->sightings + count; each++)
        survey->whole &= S_ISDIR(each->mode) ? survey_is_whole(each->below) : each->mode != 0;
    return TAKE(survey);
}

struct survey *survey_take(int dir, uint64_t expected)
{
    atomic_long allowance = MOST_BYTES;
    return expected < LEAST_ENTRIES ? NULL : visit_folder(dir, 0, &allowance);
}

bool survey_is_whole(const struct survey *survey)
{
    return survey && survey->whole;
}

const struct dir_names *survey_names(const struct survey *survey)
{
    return survey ? &survey->list : NULL;
}

int survey_stat(const struct survey *survey, size_t place, int dir, const char *name,
                struct stat *status)
{
    const struct sighting *seen = survey ? &survey->sightings[place] : NULL;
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

const struct survey *survey_below(const struct survey *survey, const char *name)
{
    ssize_t place = survey ? dir_names_find(&survey->list, name) : -1;
    return place < 0 ? NULL : survey->sightings[place].below;
}
