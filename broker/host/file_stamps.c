#include "broker/host/file_stamps.h"

#include <fcntl.h>

enum {
    MAX_SAVED_BYTES = 16 * 1024 * 1024,
};

void file_stamps_free(struct file_stamps *stamps)
{
    buffer_free(&stamps->paths);
}

static bool hash_stamp(struct hasher *hasher, int dir, const char *path, struct stat *status)
{
    bool exists = fstatat(dir, path, status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists)
        *status = (struct stat){0};
    uint64_t stamp[] = {status->st_dev,
                        status->st_ino,
                        status->st_mode,
                        (uint64_t)status->st_size,
                        (uint64_t)status->st_ctim.tv_sec,
                        (uint64_t)status->st_ctim.tv_nsec};
    hasher_add(hasher, stamp, sizeof stamp);
    return exists;
}

bool file_stamps_add(struct file_stamps *stamps, int dir, const char *path, struct stat *status)
{
    if (stamps->paths.size == 0)
        hasher_start(&stamps->hasher);
    buffer_append_item(&stamps->paths, path);
    return hash_stamp(&stamps->hasher, dir, path, status ?: &(struct stat){0});
}

void file_stamps_invalidate(struct file_stamps *stamps)
{
    file_stamps_add(stamps, AT_FDCWD, "/", NULL);
    hasher_add(&stamps->hasher, "", 1);
}

/* The saved form is the digest of all the stamps, followed by the paths. */
int file_stamps_save(struct file_stamps *stamps, int dir, const char *name, struct error *err)
{
    if (buffer_check(&stamps->paths, err) < 0)
        return -1;
    struct digest digest = hasher_finish(&stamps->hasher);
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || io_write(file, &digest, sizeof digest) < 0 ||
        io_write(file, stamps->paths.data, stamps->paths.size) < 0)
        return error_errno(err, errno, "cannot write %s", name);
    return 0;
}

bool file_stamps_match(int dir, const char *name)
{
    OWNED_BUFFER saved = {0};
    if (io_read_file(dir, name, MAX_SAVED_BYTES, &saved, &(struct error){0}) < 0)
        return false;
    struct cursor cursor = {.at = saved.data, .left = saved.size};
    struct digest expected;
    cursor_copy(&cursor, &expected, sizeof expected);
    struct hasher hasher;
    hasher_start(&hasher);
    while (cursor.left > 0 && !cursor.failed)
        hash_stamp(&hasher, dir, cursor_item(&cursor), &(struct stat){0});
    struct digest found = hasher_finish(&hasher);
    return !cursor.failed && digest_equal(&found, &expected);
}
