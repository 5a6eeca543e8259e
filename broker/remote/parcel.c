#include "broker/remote/parcel.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/libarchive.h"
#include "broker/remote/link.h"

struct packer {
    struct archive *archive;
    skip_listener *on_skip;
    struct buffer path;
};

static void packer_free(struct packer *packer)
{
    libarchive_free(packer->archive);
    buffer_free(&packer->path);
}

static int unreadable(const struct packer *packer, struct error *err)
{
    return error_errno(err, errno, "cannot read %s", packer->path.size ? packer->path.data : ".");
}

static int unwritable(const struct packer *packer, struct error *err)
{
    return error_errno(err, libarchive.error_number(packer->archive) ?: EIO,
                       "cannot pack the upload");
}

static int add_header(struct packer *packer, const struct stat *status, const char *target,
                      struct error *err)
{
    struct archive_entry *header = libarchive.entry_new();
    if (!header)
        return error_memory(err);
    libarchive.entry_copy_pathname(header, packer->path.data);
    libarchive.entry_set_mode(header, status->st_mode & (S_IFMT | MODE_BITS));
    libarchive.entry_set_size(header, S_ISREG(status->st_mode) ? status->st_size : 0);
    libarchive.entry_set_mtime(header, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    libarchive.entry_copy_symlink(header, target);
    int result = libarchive.write_header(packer->archive, header);
    libarchive.entry_free(header);
    return result == ARCHIVE_OK ? 0 : unwritable(packer, err);
}

static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct packer *packer = context;
    return libarchive.write_data(packer->archive, data, size) < 0 ? unwritable(packer, err) : 0;
}

static int add_file(struct packer *packer, int dir, const char *name, struct error *err)
{
    struct stat status;
    OWNED_FD file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        return unreadable(packer, err);
    if (S_ISREG(status.st_mode) &&
        (add_header(packer, &status, NULL, err) < 0 ||
         io_drain(file, UINT64_MAX, &(struct sink){write_body, packer}, err) < 0))
        return -1;
    if (!S_ISREG(status.st_mode) || lseek(file, 0, SEEK_CUR) != status.st_size)
        return error_set(err, ERROR_CONFLICT, "%s changed while it was read", packer->path.data);
    return 0;
}

static bool is_store(int folder)
{
    return faccessat(folder, "store.db", F_OK, 0) == 0 &&
           faccessat(folder, "signing.key", F_OK, 0) == 0;
}

static int add(struct packer *packer, int dir, const char *name, unsigned depth, struct error *err);

static int add_folder(struct packer *packer, int dir, const char *name, const struct stat *status,
                      unsigned depth, struct error *err)
{
    OWNED_FD folder = dir_open(dir, name);
    OWNED(dir_names_free) struct dir_names list = {0};
    if (folder < 0)
        return unreadable(packer, err);
    if (is_store(folder)) {
        packer->on_skip(packer->path.size ? packer->path.data : ".", "a store");
        return 0;
    }
    if (depth > DIR_MAX_DEPTH)
        return dir_too_large(err);
    if ((packer->path.size > 0 && add_header(packer, status, NULL, err) < 0) ||
        dir_list(folder, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++) {
        size_t mark = buffer_push_name(&packer->path, list.names[i]);
        if (add(packer, folder, list.names[i], depth + 1, err) < 0)
            return -1;
        buffer_truncate(&packer->path, mark);
    }
    return 0;
}

static int add(struct packer *packer, int dir, const char *name, unsigned depth, struct error *err)
{
    struct stat status;
    char target[PATH_MAX] = "";
    if (buffer_check(&packer->path, err) < 0)
        return -1;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(status.st_mode) && readlinkat(dir, name, target, sizeof target - 1) < 0))
        return unreadable(packer, err);
    if (S_ISDIR(status.st_mode))
        return add_folder(packer, dir, name, &status, depth, err);
    if (S_ISREG(status.st_mode))
        return add_file(packer, dir, name, err);
    if (S_ISLNK(status.st_mode))
        return add_header(packer, &status, target, err);
    packer->on_skip(packer->path.data, "not a file, a folder or a link");
    return 0;
}

static bool lies_in_store(const char *real)
{
    OWNED_MEMORY char *path = strdup(real);
    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0') {
        OWNED_FD folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (is_store(folder))
            return true;
    }
    return !path;
}

static int add_operand(struct packer *packer, const char *path, bool follow, struct error *err)
{
    struct stat status;
    if ((follow ? stat : lstat)(path, &status) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (S_ISLNK(status.st_mode))
        return add(packer, AT_FDCWD, path, 0, err);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file or a folder; save it to one", path);
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        return error_errno(err, errno, "cannot read %s", path);
    if (lies_in_store(real))
        return error_set(err, ERROR_REFUSED, "%s is part of a store, which no run may see", path);
    return add(packer, AT_FDCWD, real, 0, err);
}

int parcel_pack(const struct buffer *items, bool follow, skip_listener *on_skip, FILE **tar,
                struct error *err)
{
    OWNED_FD file = link_open_spare(err);
    OWNED(packer_free) struct packer packer = {.on_skip = on_skip};
    if (file < 0 || buffer_check(items, err) < 0 || !(packer.archive = libarchive_new_writer(err)))
        return -1;
    if (libarchive.write_set_format_pax(packer.archive) != ARCHIVE_OK ||
        libarchive.write_set_format_option(packer.archive, "pax", "hdrcharset", "BINARY") !=
            ARCHIVE_OK ||
        libarchive.write_open_fd(packer.archive, file) != ARCHIVE_OK)
        return error_memory(err);
    for (const char *name, *path = NULL; (name = buffer_next_item(items, path));) {
        path = buffer_next_item(items, name);
        buffer_truncate(&packer.path, 0);
        buffer_printf(&packer.path, "%s", name);
        if (add_operand(&packer, path, follow, err) < 0)
            return -1;
    }
    if (libarchive.write_close(packer.archive) != ARCHIVE_OK)
        return unwritable(&packer, err);
    if (!(*tar = fdopen(file, "r")))
        return error_memory(err);
    fd_take(&file);
    return 0;
}
