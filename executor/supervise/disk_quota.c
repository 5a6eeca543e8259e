#include "executor/supervise/disk_quota.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

/* A volume at its quota would otherwise be counted for every byte that a neighbour writes. */
#define LEAST_DROP_WORTH_COUNTING MIB

/* Room is made this far above the reserve, because a fast writer could use up all of a small disk's
 * reserve between two polls. */
#define HEADROOM (64 * MIB)

enum {
    SLICE_MS = 5,
};

/* The outbox is counted first, so an excess in a later part means that the outbox was within the
 * limit by itself. */
static const struct part {
    const char *folder;
    const char *subject; /* of a message */
} parts[] = {
    {.folder = JOB_OUTBOX_NAME, .subject = "the outbox"},
    {.folder = JOB_TMP_NAME, .subject = "/tmp"},
    {.folder = JOB_SHM_NAME, .subject = "/dev/shm"},
};

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t quota_of(const struct volume *volume)
{
    return volume->job->limits.of[LIMIT_OUTBOX_SIZE];
}

/* The job did not make the volume's top folders, so it is charged only for their growth. */
static uint64_t growth_of_top(const struct stat *status)
{
    return dir_occupied(status) - DIR_BLOCK_BYTES;
}

int volume_open(struct volume *volume, const struct job *job, struct error *err)
{
    *volume = (struct volume){.job = job, .dir = -1, .used = job->start};
    OWNED_FD folder = dir_open(AT_FDCWD, job->folder);
    struct stat outbox;
    volume->dir = folder < 0 ? -1 : dir_open(folder, JOB_VOLUME);
    if (volume->dir < 0 || fstatat(volume->dir, JOB_OUTBOX_NAME, &outbox, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, errno, "cannot open the volume in %s", job->folder);
    volume->device = outbox.st_dev;
    volume->used.occupied += growth_of_top(&outbox);
    /* A run may start over its quota, as long as it does not grow. */
    volume->allowed = (struct dir_usage){
        .bytes = larger(quota_of(volume), volume->used.bytes),
        .entries = DIR_MAX_ENTRIES,
        .occupied = larger(dir_round_to_blocks(quota_of(volume)), volume->used.occupied),
    };
    volume->nothing_to_free = !job->make_room || !volume_make_room(volume);
    if (disk_require(volume->dir, 0, &volume->disk, err) < 0)
        return -1;
    volume->room_at_start = volume->disk.free_bytes - volume->disk.reserve_bytes;
    return 0;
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
    volume->lost.occupied += drop(volume->disk.free_bytes, now.free_bytes);
    volume->lost.entries += drop(volume->disk.free_inodes, now.free_inodes);
    volume->disk = now;
    return (volume->lost.occupied >= LEAST_DROP_WORTH_COUNTING &&
            volume->used.occupied + volume->lost.occupied > volume->allowed.occupied) ||
           volume->used.entries + volume->lost.entries > volume->allowed.entries;
}

/* How much should be freed, or 0. Removing files frees inodes too. */
static uint64_t room_lacking(const struct disk *disk)
{
    uint64_t bytes = drop(disk->reserve_bytes + HEADROOM, disk->free_bytes);
    return disk->free_inodes < disk->reserve_inodes ? larger(bytes, HEADROOM) : bytes;
}

bool volume_wants_room(const struct volume *volume)
{
    /* After an attempt that fell short, the next waits for the reserve itself. */
    return volume->job->make_room && (volume->nothing_to_free ? volume_is_at_reserve(volume)
                                                              : room_lacking(&volume->disk) > 0);
}

bool volume_make_room(const struct volume *volume)
{
    const struct job *job = volume->job;
    for (struct disk disk; disk_measure(volume->dir, &disk, &(struct error){0}) == 0;) {
        if (room_lacking(&disk) == 0)
            return true;
        if (!job->make_room(job->make_room_context, room_lacking(&disk)))
            break;
    }
    return false;
}

bool volume_is_at_reserve(const struct volume *volume)
{
    const struct disk *disk = &volume->disk;
    return disk->free_bytes < disk->reserve_bytes ||
           (disk->free_inodes < disk->reserve_inodes &&
            (volume->lost.entries > 0 || disk->free_inodes == 0));
}

/* Code can hide space from a count, but not from this. */
void volume_check_reserve(struct volume *volume)
{
    if (volume->disk.free_bytes < volume->disk.reserve_bytes)
        exceed(volume, "the store's disk has less than %s free; free some disk space",
               units_size(volume->disk.reserve_bytes).text);
    else if (volume_is_at_reserve(volume))
        exceed(volume, "the store's disk is nearly out of inodes; delete some files");
}

struct count {
    struct volume *volume;
    const char *subject; /* for the part that is being counted */
    struct dir_usage sum;
    uint64_t link_bytes;
    bool partial;
    bool (*meanwhile)(void *); /* set while the job runs */
    void *context;
    uint64_t slice_end;
};

static void add(struct count *count, uint64_t bytes, uint64_t occupied, unsigned depth)
{
    struct volume *volume = count->volume;
    /* A count stops at the first excess, so these cannot wrap. */
    count->sum.bytes += bytes;
    count->sum.occupied += occupied;
    count->sum.entries += depth > 0;
    if (count->sum.bytes > volume->allowed.bytes)
        exceed(volume, "%s took the volume to more than %s; raise --outbox-size", count->subject,
               units_size(quota_of(volume)).text);
    if (count->sum.occupied > volume->allowed.occupied)
        exceed(volume,
               "%s took the volume to more than %s of disk, in blocks of %s; raise --outbox-size",
               count->subject, units_size(quota_of(volume)).text, units_size(DIR_BLOCK_BYTES).text);
    if (count->sum.entries > volume->allowed.entries)
        exceed(volume, "%s took the volume to more than %d entries", count->subject,
               DIR_MAX_ENTRIES);
    if (count->link_bytes > DIR_MAX_LINK_BYTES)
        exceed(volume, "with %s, the targets of links add up to more than %s", count->subject,
               units_size(DIR_MAX_LINK_BYTES).text);
    if (depth > DIR_MAX_DEPTH)
        exceed(volume, "in %s, folders are nested more than %d deep", count->subject,
               DIR_MAX_DEPTH);
}

/* The entries of `dir` are at `depth`. */
static void count_folder(struct count *count, int dir, const struct stat_tree *stat_tree,
                         unsigned depth);

static void count_subfolder(struct count *count, int parent, const char *name,
                            const struct stat *status, const struct stat_tree *stat_tree,
                            unsigned depth)
{
    if (stat_tree_is_whole(stat_tree)) {
        count_folder(count, -1, stat_tree, depth + 1);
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
    count_folder(count, dir, stat_tree, depth + 1);
    if (locked)
        fchmod(dir, before.st_mode);
}

/* Returns whether the count goes on. */
static bool count_entry(struct count *count, int dir, const struct stat_tree *stat_tree,
                        size_t place, const char *name, unsigned depth)
{
    if (count->meanwhile && !count->partial && clock_ms() > count->slice_end) {
        count->partial = !count->meanwhile(count->context);
        count->slice_end = clock_ms() + SLICE_MS;
    }
    if (count->partial || count->volume->excess[0])
        return false;
    struct stat status;
    if (stat_tree_stat(stat_tree, place, dir, name, &status) < 0) {
        count->partial |= errno != ENOENT;
        return true;
    }
    count->link_bytes += S_ISLNK(status.st_mode) ? (uint64_t)status.st_size : 0;
    add(count, S_ISDIR(status.st_mode) ? 0 : (uint64_t)status.st_size, dir_occupied(&status),
        depth);
    if (S_ISDIR(status.st_mode) && !count->volume->excess[0])
        count_subfolder(count, dir, name, &status, stat_tree_below(stat_tree, name), depth);
    return true;
}

static void count_folder(struct count *count, int dir, const struct stat_tree *stat_tree,
                         unsigned depth)
{
    const struct dir_names *list = stat_tree_names(stat_tree);
    if (list) {
        for (size_t i = 0;
             i < list->count && count_entry(count, dir, stat_tree, i, list->names[i], depth);)
            i++;
        return;
    }
    OWNED_STREAM *stream = dir_stream(dir);
    count->partial |= !stream;
    for (const struct dirent *entry; stream && (entry = dir_next(stream));)
        if (!count_entry(count, dir, NULL, 0, entry->d_name, depth))
            return;
}

static void count_part(struct count *count, const struct part *part,
                       const struct stat_tree *stat_tree)
{
    struct volume *volume = count->volume;
    struct stat status;
    count->partial |= fstatat(volume->dir, part->folder, &status, AT_SYMLINK_NOFOLLOW) < 0;
    if (count->partial || volume->excess[0])
        return;
    count->subject = part->subject;
    add(count, 0, growth_of_top(&status), 0);
    count_subfolder(count, volume->dir, part->folder, &status,
                    stat_tree_below(stat_tree, part->folder), 0);
}

static void count_all(struct count *count, const struct stat_tree *stat_tree, uint64_t unnamed)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        count_part(count, &parts[i], stat_tree);
    count->subject = "deleted files that were held open";
    if (!count->volume->excess[0])
        add(count, unnamed, unnamed, 0);
}

bool volume_count(struct volume *volume, const struct stat_tree *stat_tree, uint64_t unnamed)
{
    struct count count = {.volume = volume};
    volume_poll(volume);
    count_all(&count, stat_tree, unnamed);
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
    struct count count = {.volume = &trial,
                          .meanwhile = meanwhile,
                          .context = context,
                          .slice_end = clock_ms() + SLICE_MS};
    count_all(&count, NULL, unnamed);
    return trial.excess[0];
}

bool volume_outbox_fits(struct volume *volume, const struct stat_tree *stat_tree)
{
    struct volume alone = *volume;
    struct count count = {.volume = &alone};
    alone.excess[0] = '\0';
    count_part(&count, &parts[0], stat_tree);
    if (alone.excess[0])
        *volume = alone;
    return !alone.excess[0] && !count.partial;
}

bool volume_has_filled_disk(const struct volume *volume, const struct stat_tree *stat_tree)
{
    struct volume alone = *volume;
    alone.allowed.occupied = volume->job->start.occupied + volume->room_at_start;
    return !volume_outbox_fits(&alone, stat_tree);
}
