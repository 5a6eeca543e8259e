#include "executor/volume.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

/* A volume at its quota would otherwise be counted for every byte that a neighbour writes. */
#define LEAST_DROP_WORTH_COUNTING MIB

enum {
    SLICE_MS = 5,
};

int volume_open(struct volume *volume, const struct job *job, struct error *err)
{
    uint64_t quota = job->limits.of[LIMIT_OUTBOX_SIZE];
    *volume = (struct volume){
        .dir = -1,
        .quota = quota,
        /* A run may start over its quota, as long as it does not grow. */
        .allowed = job->start.bytes > quota ? job->start.bytes : quota,
        .used = job->start,
    };
    OWNED_FD folder = dir_open(AT_FDCWD, job->folder);
    struct stat status;
    volume->dir = folder < 0 ? -1 : dir_open(folder, JOB_VOLUME);
    if (volume->dir < 0 || fstat(volume->dir, &status) < 0)
        return error_errno(err, errno, "cannot open the volume in %s", job->folder);
    volume->device = status.st_dev;
    return disk_require(volume->dir, 0, &volume->disk, err);
}

void volume_close(struct volume *volume)
{
    fd_close(&volume->dir);
}

static void PRINTF_LIKE(2, 3) exceed(struct volume *volume, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!volume->excess[0])
        vsnprintf(volume->excess, sizeof volume->excess, format, args);
    va_end(args);
}

/* Only drops add up, so that a neighbour who frees space does not hide what the job takes. */
static uint64_t drop(uint64_t before, uint64_t now)
{
    return before > now ? before - now : 0;
}

bool volume_poll(struct volume *volume)
{
    struct disk now;
    struct error ignored;
    if (disk_measure(volume->dir, &now, &ignored) < 0)
        return true;
    volume->lost.bytes += drop(volume->disk.free_bytes, now.free_bytes);
    volume->lost.entries += drop(volume->disk.free_inodes, now.free_inodes);
    volume->disk = now;
    /* Code can hide space from the count, but not from this. */
    if (now.free_bytes < now.reserve_bytes)
        exceed(volume, "the store's disk has less than %s free; free some disk space",
               units_size(now.reserve_bytes).text);
    if (now.free_inodes < now.reserve_inodes && (volume->lost.entries > 0 || now.free_inodes == 0))
        exceed(volume, "the store's disk is nearly out of inodes; delete some files");
    return (volume->lost.bytes >= LEAST_DROP_WORTH_COUNTING &&
            volume->used.bytes + volume->lost.bytes > volume->allowed) ||
           volume->used.entries + volume->lost.entries > DIR_MAX_ENTRIES;
}

struct count {
    struct volume *volume;
    struct dir_usage sum;
    uint64_t link_bytes;
    bool partial;
    bool (*meanwhile)(void *); /* set while the job runs */
    void *context;
    uint64_t slice_end;
};

static void add(struct count *count, uint64_t bytes, unsigned depth)
{
    struct volume *volume = count->volume;
    count->sum.bytes += bytes; /* stops at the first excess, so it cannot wrap */
    count->sum.entries += depth > 0;
    if (count->sum.bytes > volume->allowed)
        exceed(volume, "the outbox and scratch hold more than %s; raise --outbox-size",
               units_size(volume->quota).text);
    if (count->sum.entries > DIR_MAX_ENTRIES)
        exceed(volume, "the outbox and scratch hold more than %d entries", DIR_MAX_ENTRIES);
    if (count->link_bytes > DIR_MAX_LINK_BYTES)
        exceed(volume, "the targets of links add up to more than %s",
               units_size(DIR_MAX_LINK_BYTES).text);
    if (depth > DIR_MAX_DEPTH)
        exceed(volume, "folders are nested more than %d deep", DIR_MAX_DEPTH);
}

/* The entries of `dir` are at `depth`. At 0 they are the volume's own corners. */
static void count_folder(struct count *count, int dir, const struct survey *survey, unsigned depth);

static void count_subfolder(struct count *count, int parent, const char *name,
                            const struct stat *status, const struct survey *survey, unsigned depth)
{
    if (survey_is_whole(survey)) {
        count_folder(count, -1, survey, depth + 1);
        return;
    }
    mode_t needed = S_IRUSR | S_IXUSR;
    bool locked = (status->st_mode & needed) != needed && geteuid() != 0;
    if (locked && count->meanwhile)
        return;
    struct stat before;
    OWNED_FD dir = dir_open_forced(parent, name, locked ? needed : 0, &before);
    if (dir < 0) {
        count->partial |= errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
        return;
    }
    count_folder(count, dir, survey, depth + 1);
    if (locked)
        fchmod(dir, before.st_mode);
}

/* Returns whether the count goes on. */
static bool count_entry(struct count *count, int dir, const struct survey *survey, size_t place,
                        const char *name, unsigned depth)
{
    if (count->meanwhile && !count->partial && clock_ms() > count->slice_end) {
        count->partial = !count->meanwhile(count->context);
        count->slice_end = clock_ms() + SLICE_MS;
    }
    if (count->partial || count->volume->excess[0])
        return false;
    struct stat status;
    if (survey_stat(survey, place, dir, name, &status) < 0) {
        count->partial |= errno != ENOENT;
        return true;
    }
    count->link_bytes += S_ISLNK(status.st_mode) ? (uint64_t)status.st_size : 0;
    add(count, S_ISDIR(status.st_mode) ? 0 : (uint64_t)status.st_size, depth);
    if (S_ISDIR(status.st_mode) && !count->volume->excess[0])
        count_subfolder(count, dir, name, &status, survey_below(survey, name), depth);
    return true;
}

static void count_folder(struct count *count, int dir, const struct survey *survey, unsigned depth)
{
    const struct dir_names *list = survey_names(survey);
    if (list) {
        for (size_t i = 0;
             i < list->count && count_entry(count, dir, survey, i, list->names[i], depth);)
            i++;
        return;
    }
    OWNED_STREAM *stream = dir_stream(dir);
    count->partial |= !stream;
    for (const struct dirent *entry; stream && (entry = dir_next(stream));)
        if (!count_entry(count, dir, NULL, 0, entry->d_name, depth))
            return;
}

bool volume_count(struct volume *volume, const struct survey *survey, uint64_t unnamed)
{
    struct count count = {.volume = volume};
    volume_poll(volume);
    add(&count, unnamed, 0);
    count_folder(&count, volume->dir, survey, 0);
    if (count.partial)
        return false;
    volume->used = count.sum;
    volume->lost = (struct dir_usage){0};
    return true;
}

bool volume_seems_over(const struct volume *volume, uint64_t unnamed, bool (*meanwhile)(void *),
                       void *context)
{
    struct volume trial = *volume;
    struct count count = {&trial, .meanwhile = meanwhile, context, clock_ms() + SLICE_MS};
    add(&count, unnamed, 0);
    count_folder(&count, trial.dir, NULL, 0);
    return trial.excess[0];
}
