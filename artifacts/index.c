#include "artifacts/index.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/dir.h"

struct record {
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

static struct record record_of(const struct stat *status)
{
    return (struct record){.device = status->st_dev,
                           .inode = status->st_ino,
                           .size = (uint64_t)status->st_size,
                           .ctime_ns = nanoseconds(status->st_ctim)};
}

static int compare_records(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct record, digest));
}

void index_free(struct index *index)
{
    buffer_free(&index->records);
}

void index_add(struct index *index, const struct stat *status, const struct digest *digest)
{
    struct record record = record_of(status);
    record.digest = *digest;
    buffer_append(&index->records, &record, sizeof record);
}

/* tmpfs, for one, does not move ctime on a write through mmap. */
bool index_trusts(int dir)
{
    struct statfs system;
    if (fstatfs(dir, &system) < 0)
        return false;
    uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

void index_settle(struct index *index, int dir)
{
    struct stat clock;
    if (index->records.size == 0 || !index_trusts(dir) || futimens(dir, NULL) < 0 ||
        fstat(dir, &clock) < 0) {
        index_free(index);
        return;
    }
    struct record *records = (struct record *)index->records.data;
    size_t kept = 0;
    for (size_t i = 0; i < index->records.size / sizeof *records; i++)
        if (records[i].ctime_ns < nanoseconds(clock.st_ctim))
            records[kept++] = records[i];
    buffer_truncate(&index->records, kept * sizeof *records);
    qsort(records, kept, sizeof *records, compare_records);
}

bool index_find(const struct index *index, const struct stat *status, struct digest *digest)
{
    struct record wanted = record_of(status);
    size_t count = index->records.size / sizeof wanted;
    const struct record *found =
        count ? bsearch(&wanted, index->records.data, count, sizeof wanted, compare_records) : NULL;
    if (found)
        *digest = found->digest;
    return found;
}

/* Ends the file, and ties the records to this format and this boot. */
static bool checksum(const void *records, size_t size, struct digest *sum)
{
    char boot[64];
    if (io_read_setting(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot) < 0)
        return false;
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, "outseal-index-1", sizeof "outseal-index-1");
    hasher_add(&hasher, boot, strlen(boot));
    hasher_add(&hasher, records, size);
    *sum = hasher_finish(&hasher);
    return true;
}

void index_save(const struct index *index, int dir, const char *name)
{
    const struct buffer *records = &index->records;
    struct digest sum;
    if (records->size == 0 || !checksum(records->data, records->size, &sum))
        return;
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && io_write(file, records->data, records->size) == 0)
        io_write(file, &sum, sizeof sum);
}

void index_load(struct index *index, int dir, const char *name)
{
    struct buffer *records = &index->records;
    struct stat status;
    struct digest sum;
    struct error ignored;
    size_t limit = DIR_MAX_ENTRIES * sizeof(struct record) + sizeof sum;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
        io_read_file(dir, name, limit, records, &ignored) == 0 && records->size > sizeof sum) {
        size_t size = records->size - sizeof sum;
        if (checksum(records->data, size, &sum) &&
            memcmp(records->data + size, &sum, sizeof sum) == 0) {
            buffer_truncate(records, size);
            return;
        }
    }
    index_free(index);
}
