#include "base/os/disk.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "base/units.h"

#define MAX_RESERVE_BYTES (512 * MIB)
#define MAX_RESERVE_INODES UINT64_C(10000)

static uint64_t reserve_of(uint64_t total, uint64_t most)
{
    return total / 20 < most ? total / 20 : most;
}

int disk_measure(int dir, struct disk *disk, struct error *err)
{
    struct statvfs system;
    if (fstatvfs(dir, &system) < 0)
        return error_errno(err, errno, "cannot read the disk's free space");
    /* A file system with no fixed size reports zero for both its size and its free space. */
    *disk = (struct disk){
        .free_bytes = system.f_blocks ? (uint64_t)system.f_bavail * system.f_frsize : INT64_MAX,
        .reserve_bytes = reserve_of((uint64_t)system.f_blocks * system.f_frsize, MAX_RESERVE_BYTES),
        .free_inodes = system.f_favail,
        .reserve_inodes = reserve_of(system.f_files, MAX_RESERVE_INODES),
    };
    return 0;
}

int disk_require(int dir, uint64_t wanted, struct disk *disk, struct error *err)
{
    if (disk_measure(dir, disk, err) < 0)
        return -1;
    if (disk->free_bytes < disk->reserve_bytes + wanted)
        return error_set(err, ERROR_REFUSED,
                         "the store's disk is full (%s free, of which %s is a reserve); free some "
                         "disk space and retry",
                         units_size(disk->free_bytes).text, units_size(disk->reserve_bytes).text);
    return 0;
}

static int write_within_reserve(void *file, const void *data, size_t size, struct error *err)
{
    struct disk disk;
    struct sink plain = sink_to_fd(file);
    return disk_require(*(int *)file, size, &disk, err) < 0 ? -1
                                                            : sink_write(&plain, data, size, err);
}

struct sink disk_sink(int *file)
{
    return (struct sink){write_within_reserve, file};
}
