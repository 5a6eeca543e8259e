#include "executor/supervise/disk_usage.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "executor/setup/standard_mounts.h"
#include "executor/supervise/amounts.h"

/* A smaller drop in free space starts no count. A volume at its quota would otherwise be counted
 * for every byte that another run writes. */
#define LEAST_DROP_WORTH_COUNTING MIB

/* Room is made this far above the reserve, because a fast writer could use up all of a small disk's
 * reserve between two polls. */
#define HEADROOM (64 * MIB)

enum {
    SLICE_MS = 5,
    WORK_ENTRIES = 5, /* The kernel makes this many in an overlay's work folder. */
};

/* The trees are counted first, so an excess in one part means that the trees before it were within
 * the limit. */
static const struct volume_part {
    const char *folder;
    const char *subject; /* how a message names this part */
} parts[] = {
    {.folder = WORKSPACE_OUTBOX_NAME, .subject = "the outbox"},
    {.folder = WORKSPACE_HOME_NAME, .subject = STANDARD_HOME},
    {.folder = WORKSPACE_ROOT_NAME, .subject = "the changes to the image"},
    {.folder = WORKSPACE_WORK_NAME, .subject = "the changes to the image"},
    {.folder = WORKSPACE_TMP_NAME, .subject = "/tmp"},
    {.folder = WORKSPACE_VAR_TMP_NAME, .subject = "/var/tmp"},
    {.folder = WORKSPACE_SHM_NAME, .subject = "/dev/shm"},
};

/* A tree that the code cannot write to is not charged for. */
static bool is_counted(const struct container_spec *spec, size_t part)
{
    const bool writable[] = {true, spec->home, spec->writable_root, spec->writable_root};
    return part >= COUNT_OF(writable) || writable[part];
}

static uint64_t limit_of(const struct disk_usage *quota)
{
    return quota->spec->limits.of[LIMIT_OUTBOX_SIZE];
}

/* The code did not make the volume's top folders, so it is charged only for their growth. */
static uint64_t growth_of_top(const struct stat *status)
{
    return dir_occupied(status) - DIR_BLOCK_BYTES;
}

/* A run may start over its quota, as long as it does not grow. */
static struct dir_usage allowance(const struct disk_usage *quota, struct dir_usage start)
{
    return (struct dir_usage){
        .bytes = larger(limit_of(quota), start.bytes),
        .entries = larger(DIR_MAX_ENTRIES, start.entries),
        .occupied = larger(dir_round_to_blocks(limit_of(quota)), start.occupied),
    };
}

/* A state can exceed the quota, by joining a new outbox to its parent's home. Without an allowance
 * for each tree, code could repeat that step and make the state grow without bound. */
static int add_tree(struct disk_usage *quota, size_t tree)
{
    struct stat top;
    struct dir_usage start = quota->spec->usage[tree];
    if (fstatat(quota->dir, parts[tree].folder, &top, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    start.occupied += growth_of_top(&top);
    quota->device = top.st_dev;
    quota->allowed_in_tree[tree] = allowance(quota, start);
    quota->used.bytes += start.bytes;
    quota->used.entries += start.entries;
    quota->used.occupied += start.occupied;
    return 0;
}

int disk_usage_open(struct disk_usage *quota, const struct container_spec *spec, struct error *err)
{
    *quota = (struct disk_usage){.spec = spec, .dir = -1};
    OWNED_FD folder = dir_open(AT_FDCWD, spec->folder);
    quota->dir = folder < 0 ? -1 : dir_open(folder, WORKSPACE_VOLUME);
    for (size_t tree = 0; tree < WORKSPACE_TREE_COUNT; tree++)
        if (quota->dir < 0 || (is_counted(spec, tree) && add_tree(quota, tree) < 0))
            return error_errno(err, errno, "cannot open the volume in %s", spec->folder);
    if (spec->writable_root) {
        quota->used.entries += WORK_ENTRIES;
        quota->used.occupied += (uint64_t)WORK_ENTRIES * DIR_BLOCK_BYTES;
    }
    quota->allowed = allowance(quota, quota->used);
    quota->nothing_to_free = !spec->make_room || !disk_usage_make_room(quota);
    if (disk_require(quota->dir, 0, &quota->disk, err) < 0)
        return -1;
    quota->room_at_start = quota->disk.free_bytes - quota->disk.reserve_bytes;
    return 0;
}

void disk_usage_close(struct disk_usage *quota)
{
    fd_close(&quota->dir);
}

static void PRINTF_LIKE(2, 3) exceed(struct disk_usage *quota, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!quota->excess[0])
        vsnprintf(quota->excess, sizeof quota->excess, format, args);
    va_end(args);
}

bool disk_usage_poll(struct disk_usage *quota)
{
    struct disk now;
    struct error ignored;
    if (disk_measure(quota->dir, &now, &ignored) < 0)
        return true;
    /* Only drops in free space are added up, so that another run that frees space cannot hide what
     * this container takes. */
    quota->lost.occupied += excess(quota->disk.free_bytes, now.free_bytes);
    quota->lost.entries += excess(quota->disk.free_inodes, now.free_inodes);
    quota->disk = now;
    return (quota->lost.occupied >= LEAST_DROP_WORTH_COUNTING &&
            quota->used.occupied + quota->lost.occupied > quota->allowed.occupied) ||
           quota->used.entries + quota->lost.entries > quota->allowed.entries;
}

bool disk_usage_can_take(const struct disk_usage *quota, uint64_t bytes)
{
    /* The bytes may fill holes, which must not be charged twice. */
    uint64_t taken = quota->used.occupied - quota->holes + quota->lost.occupied;
    return bytes <= excess(quota->allowed.occupied, taken) &&
           bytes <= excess(quota->disk.free_bytes, quota->disk.reserve_bytes);
}

/* Returns how many bytes should be freed. A lack of inodes counts too, since removing files frees
 * both. */
static uint64_t room_lacking(const struct disk *disk)
{
    uint64_t bytes = excess(disk->reserve_bytes + HEADROOM, disk->free_bytes);
    return disk->free_inodes < disk->reserve_inodes ? larger(bytes, HEADROOM) : bytes;
}

bool disk_usage_wants_room(const struct disk_usage *quota)
{
    /* After an attempt that fell short, the next attempt waits until the disk is at its reserve. */
    return quota->spec->make_room && (quota->nothing_to_free ? disk_usage_is_at_reserve(quota)
                                                             : room_lacking(&quota->disk) > 0);
}

bool disk_usage_make_room(const struct disk_usage *quota)
{
    const struct container_spec *spec = quota->spec;
    for (struct disk disk; disk_measure(quota->dir, &disk, &(struct error){0}) == 0;) {
        if (room_lacking(&disk) == 0)
            return true;
        if (!spec->make_room(spec->make_room_context, room_lacking(&disk)))
            break;
    }
    return false;
}

bool disk_usage_is_at_reserve(const struct disk_usage *quota)
{
    const struct disk *disk = &quota->disk;
    return disk->free_bytes < disk->reserve_bytes ||
           (disk->free_inodes < disk->reserve_inodes &&
            (quota->lost.entries > 0 || disk->free_inodes == 0));
}

/* Code can hide space from a count, but not from the file system's own figures. */
void disk_usage_check_reserve(struct disk_usage *quota)
{
    if (quota->disk.free_bytes < quota->disk.reserve_bytes)
        exceed(quota, "the store's disk has less than %s free; free some disk space",
               units_size(quota->disk.reserve_bytes).text);
    else if (disk_usage_is_at_reserve(quota))
        exceed(quota, "the store's disk is nearly out of inodes; delete some files");
}

struct volume_count {
    struct disk_usage *quota;
    const char *subject; /* names the part that is being counted */
    bool in_scratch;
    struct dir_usage sum;
    uint64_t holes;
    struct dir_usage allowed; /* what the sum may reach by the end of that part */
    uint64_t link_bytes;      /* in that part */
    bool partial;
    bool (*keep_going)(void *); /* set only while the command runs */
    void *context;
    uint64_t slice_end;
};

static void add(struct volume_count *count, uint64_t bytes, uint64_t occupied, unsigned depth)
{
    struct disk_usage *quota = count->quota;
    /* A count stops at the first excess, so these sums cannot overflow. */
    count->sum.bytes += bytes;
    count->sum.occupied += occupied;
    count->sum.entries += depth > 0;
    if (count->sum.bytes > count->allowed.bytes)
        exceed(quota, "%s took the volume to more than %s; raise --outbox-size", count->subject,
               units_size(limit_of(quota)).text);
    if (count->sum.occupied > count->allowed.occupied)
        exceed(quota,
               "%s took the volume to more than %s of disk, in blocks of %s; raise --outbox-size",
               count->subject, units_size(limit_of(quota)).text, units_size(DIR_BLOCK_BYTES).text);
    if (count->sum.entries > count->allowed.entries)
        exceed(quota, "%s took the volume to more than %d entries", count->subject,
               DIR_MAX_ENTRIES);
    if (count->link_bytes > DIR_MAX_LINK_BYTES)
        exceed(quota, "with %s, the targets of links add up to more than %s", count->subject,
               units_size(DIR_MAX_LINK_BYTES).text);
    if (depth > DIR_MAX_DEPTH)
        exceed(quota, "in %s, folders are nested more than %d deep", count->subject, DIR_MAX_DEPTH);
}

/* The entries of `dir` are at `depth`. */
static void count_folder(struct volume_count *count, int dir, const struct stat_tree *stat_tree,
                         unsigned depth);

static void count_subfolder(struct volume_count *count, int parent, const char *name,
                            const struct stat *status, const struct stat_tree *stat_tree,
                            unsigned depth)
{
    if (stat_tree_is_complete(stat_tree)) {
        count_folder(count, -1, stat_tree, depth + 1);
        return;
    }
    mode_t needed = S_IRUSR | S_IXUSR;
    bool locked = (status->st_mode & needed) != needed && geteuid() != 0;
    if (locked && count->keep_going)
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

/* Returns whether the count should continue. */
static bool count_entry(struct volume_count *count, int dir, const struct stat_tree *stat_tree,
                        size_t place, const char *name, unsigned depth)
{
    if (count->keep_going && !count->partial && clock_ms() > count->slice_end) {
        count->partial = !count->keep_going(count->context);
        count->slice_end = clock_ms() + SLICE_MS;
    }
    if (count->partial || count->quota->excess[0])
        return false;
    struct stat status;
    if (stat_tree_stat(stat_tree, place, dir, name, &status) < 0) {
        count->partial |= errno != ENOENT;
        return true;
    }
    count->link_bytes += S_ISLNK(status.st_mode) ? (uint64_t)status.st_size : 0;
    uint64_t bytes = S_ISDIR(status.st_mode) ? 0 : (uint64_t)status.st_size;
    uint64_t occupied = count->in_scratch ? occupied_without_holes(&status) : dir_occupied(&status);
    count->holes += occupied - occupied_without_holes(&status);
    add(count, count->in_scratch ? smaller(bytes, occupied) : bytes, occupied, depth);
    if (S_ISDIR(status.st_mode) && !count->quota->excess[0])
        count_subfolder(count, dir, name, &status, stat_tree_child(stat_tree, name), depth);
    return true;
}

static void count_folder(struct volume_count *count, int dir, const struct stat_tree *stat_tree,
                         unsigned depth)
{
    const struct dir_names *list = stat_tree_names(stat_tree);
    if (list) {
        for (size_t i = 0;
             i < list->count && count_entry(count, dir, stat_tree, i, list->names[i], depth);)
            i++;
        return;
    }
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    count->partial |= !stream;
    for (const struct dirent *entry; stream && (entry = dir_next(stream));)
        if (!count_entry(count, dir, NULL, 0, entry->d_name, depth))
            return;
}

static void set_allowance(struct volume_count *count, size_t index)
{
    struct dir_usage *allowed = &count->allowed;
    *allowed = count->quota->allowed;
    count->link_bytes = 0;
    if (index >= WORKSPACE_TREE_COUNT)
        return;
    const struct dir_usage *own = &count->quota->allowed_in_tree[index];
    allowed->bytes = smaller(allowed->bytes, count->sum.bytes + own->bytes);
    allowed->entries = smaller(allowed->entries, count->sum.entries + own->entries);
    allowed->occupied = smaller(allowed->occupied, count->sum.occupied + own->occupied);
}

static void count_part(struct volume_count *count, size_t index, const struct stat_tree *stat_tree)
{
    struct disk_usage *quota = count->quota;
    const struct volume_part *part = &parts[index];
    if (!is_counted(quota->spec, index))
        return;
    set_allowance(count, index);
    struct stat status;
    count->partial |= fstatat(quota->dir, part->folder, &status, AT_SYMLINK_NOFOLLOW) < 0;
    if (count->partial || quota->excess[0])
        return;
    count->subject = part->subject;
    count->in_scratch = index >= WORKSPACE_TREE_COUNT;
    add(count, 0, growth_of_top(&status), 0);
    count_subfolder(count, quota->dir, part->folder, &status,
                    stat_tree_child(stat_tree, part->folder), 0);
}

static void count_all(struct volume_count *count, const struct stat_tree *stat_tree,
                      uint64_t deleted_bytes)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        count_part(count, i, stat_tree);
    count->subject = "deleted files that were held open";
    if (!count->quota->excess[0])
        add(count, deleted_bytes, deleted_bytes, 0);
}

bool disk_usage_count(struct disk_usage *quota, const struct stat_tree *stat_tree,
                      uint64_t deleted_bytes)
{
    struct volume_count count = {.quota = quota};
    disk_usage_poll(quota);
    count_all(&count, stat_tree, deleted_bytes);
    if (count.partial)
        return false;
    quota->used = count.sum;
    quota->holes = count.holes;
    quota->lost = (struct dir_usage){0};
    return true;
}

bool disk_usage_seems_over(const struct disk_usage *quota, uint64_t deleted_bytes,
                           bool (*keep_going)(void *), void *context)
{
    struct disk_usage trial = *quota;
    struct volume_count count = {.quota = &trial,
                                 .keep_going = keep_going,
                                 .context = context,
                                 .slice_end = clock_ms() + SLICE_MS};
    count_all(&count, NULL, deleted_bytes);
    return trial.excess[0];
}

unsigned disk_usage_trees_that_fit(struct disk_usage *quota, const struct stat_tree *stat_tree)
{
    struct disk_usage alone = *quota;
    struct volume_count count = {.quota = &alone};
    alone.excess[0] = '\0';
    for (unsigned tree = 0; tree < WORKSPACE_TREE_COUNT; tree++) {
        count_part(&count, tree, stat_tree);
        if (alone.excess[0])
            *quota = alone;
        if (alone.excess[0] || count.partial)
            return tree;
    }
    /* On a full disk, whatever space is left goes to the outbox. */
    return quota->excess[0] && disk_usage_is_at_reserve(quota) ? 1 : WORKSPACE_TREE_COUNT;
}

bool disk_usage_has_filled_disk(const struct disk_usage *quota, const struct stat_tree *stat_tree)
{
    struct disk_usage alone = *quota;
    struct volume_count count = {.quota = &alone};
    alone.excess[0] = '\0';
    alone.allowed.occupied = quota->spec->usage[0].occupied + quota->room_at_start;
    count_part(&count, 0, stat_tree);
    return alone.excess[0] || count.partial;
}
