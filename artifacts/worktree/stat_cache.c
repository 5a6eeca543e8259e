#include "artifacts/worktree/stat_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sodium.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/os/parallel_stat.h"

struct stat_record {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t ctime_ns;
    struct digest digest;
};

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static struct stat_record record_of(const struct stat *status)
{
    return (struct stat_record){.device = status->st_dev,
                                .inode = status->st_ino,
                                .size = (uint64_t)status->st_size,
                                .ctime_ns = nanoseconds(status->st_ctim)};
}

void stat_cache_free(struct stat_cache *cache)
{
    buffer_free(&cache->records);
    free(cache->slots);
    *cache = (struct stat_cache){0};
}

static size_t record_count(const struct stat_cache *cache)
{
    return cache->records.size / sizeof(struct stat_record);
}

static const struct stat_record *record_at(const struct stat_cache *cache, size_t position)
{
    return (const struct stat_record *)cache->records.data + position;
}

static bool is_same_file(const struct stat_record *a, const struct stat_record *b)
{
    return memcmp(a, b, offsetof(struct stat_record, digest)) == 0;
}

/* Returns the slot that has the record, or else the free slot where it belongs. */
static uint32_t *find_slot(const struct stat_cache *cache, const struct stat_record *wanted)
{
    for (uint64_t at = (wanted->inode * UINT64_C(0x9e3779b97f4a7c15)) >> 32;; at++) {
        uint32_t *slot = &cache->slots[at & cache->mask];
        if (!*slot || is_same_file(record_at(cache, *slot - 1), wanted))
            return slot;
    }
}

void stat_cache_add(struct stat_cache *cache, const struct stat *status,
                    const struct digest *digest)
{
    struct stat_record record = record_of(status);
    record.digest = *digest;
    buffer_append(&cache->records, &record, sizeof record);
}

void stat_cache_append(struct stat_cache *cache, const struct stat_cache *more)
{
    buffer_append(&cache->records, more->records.data, more->records.size);
}

/* tmpfs, for one, does not move ctime on a write through mmap. */
bool stat_cache_trusts(int dir)
{
    struct statfs system;
    if (fstatfs(dir, &system) < 0)
        return false;
    uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

struct timespec stat_cache_clock(int dir)
{
    struct stat clock;
    bool is_usable = stat_cache_trusts(dir) && futimens(dir, NULL) == 0 && fstat(dir, &clock) == 0;
    return is_usable ? clock.st_ctim : (struct timespec){0};
}

void stat_cache_finish(struct stat_cache *cache, int dir)
{
    stat_cache_finish_at(cache,
                         cache->records.size > 0 ? stat_cache_clock(dir) : (struct timespec){0});
}

void stat_cache_finish_at(struct stat_cache *cache, struct timespec clock)
{
    if (clock.tv_sec == 0)
        stat_cache_free(cache);
    struct stat_record *records = (struct stat_record *)cache->records.data;
    size_t kept = 0;
    for (size_t i = 0; i < record_count(cache); i++)
        if (records[i].ctime_ns < nanoseconds(clock))
            records[kept++] = records[i];
    buffer_truncate(&cache->records, kept * sizeof *records);
}

/* Each walk meets the files in nearly the same order as the previous walk, so the next record is
 * tried before the hash table. */
bool stat_cache_find(struct stat_cache *cache, const struct stat *status, struct digest *digest)
{
    struct stat_record wanted = record_of(status);
    size_t number = cache->found + 1;
    if (number > record_count(cache) || !is_same_file(record_at(cache, number - 1), &wanted))
        number = stat_cache_build_table(cache) && cache->slots ? *find_slot(cache, &wanted) : 0;
    if (number == 0)
        return false;
    cache->found = number;
    *digest = record_at(cache, number - 1)->digest;
    return true;
}

/* `dir` is not used where the stat tree is whole. */
static bool covers_folder(struct stat_cache *cache, int dir, const struct stat_tree *stat_tree,
                          unsigned depth)
{
    OWNED(dir_names_free) struct dir_names own = {0};
    const struct dir_names *list = stat_tree_names(stat_tree) ?: &own;
    if (depth > DIR_MAX_DEPTH || (list == &own && dir_list(dir, &own, &(struct error){0}) < 0))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const char *name = list->names[i];
        struct stat status;
        if (stat_tree_stat(stat_tree, i, dir, name, &status) < 0 ||
            (!S_ISLNK(status.st_mode) && !stat_cache_find(cache, &status, &(struct digest){0})))
            return false;
        if (!S_ISDIR(status.st_mode))
            continue;
        const struct stat_tree *below = stat_tree_child(stat_tree, name);
        OWNED_FD folder = stat_tree_is_complete(below) ? -1 : dir_open(dir, name);
        if (!covers_folder(cache, folder, below, depth + 1))
            return false;
    }
    return true;
}

bool stat_cache_covers(struct stat_cache *cache, int dir)
{
    OWNED_STAT_TREE *stat_tree = stat_tree_gather(dir, record_count(cache));
    return covers_folder(cache, dir, stat_tree, 0);
}

bool stat_cache_build_table(struct stat_cache *cache)
{
    if (!cache || cache->records.size == 0 || cache->slots)
        return true;
    size_t capacity = 64;
    while (capacity < 2 * record_count(cache))
        capacity *= 2;
    cache->slots = calloc(capacity, sizeof *cache->slots);
    cache->mask = capacity - 1;
    uint32_t number = 0;
    if (cache->slots)
        BUFFER_EACH (const struct stat_record, record, &cache->records)
            *find_slot(cache, record) = ++number;
    return cache->slots;
}

struct stat_cache stat_cache_view(const struct stat_cache *cache)
{
    return cache ? *cache : (struct stat_cache){0};
}

struct checksum {
    uint8_t bytes[crypto_onetimeauth_BYTES];
};

/* The checksum ends the saved file, and ties the records to this format and this boot. It guards
 * only against accidents, so the fastest function available is used, with no secret key. */
static bool checksum(const void *records, size_t size, struct checksum *sum)
{
    char text[80] = "outseal-index-2 ";
    size_t used = strlen(text);
    if (io_read_setting(AT_FDCWD, "/proc/sys/kernel/random/boot_id", text + used,
                        sizeof text - used) < 0)
        return false;
    return crypto_onetimeauth(sum->bytes, records, size, digest_of_text(text).bytes) == 0;
}

void stat_cache_save(const struct stat_cache *cache, int dir, const char *name)
{
    const struct buffer *records = &cache->records;
    struct checksum sum;
    if (records->size == 0 || !checksum(records->data, records->size, &sum))
        return;
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && io_write(file, records->data, records->size) == 0)
        io_write(file, &sum, sizeof sum);
}

void stat_cache_load(struct stat_cache *cache, int dir, const char *name)
{
    struct buffer *records = &cache->records;
    struct stat status;
    struct checksum sum;
    struct error ignored;
    size_t limit = (DIR_MAX_ENTRIES + 1) * sizeof(struct stat_record) + sizeof sum;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
        io_read_file(dir, name, limit, records, &ignored) == 0 && records->size > sizeof sum) {
        size_t size = records->size - sizeof sum;
        if (checksum(records->data, size, &sum) &&
            memcmp(records->data + size, &sum, sizeof sum) == 0) {
            buffer_truncate(records, size);
            return;
        }
    }
    stat_cache_free(cache);
}
