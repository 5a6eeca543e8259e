#include "broker/remote/upload_tar.h"

#include "artifacts/tar/libarchive.h"
#include "artifacts/worktree/scan.h"
#include "base/os/temporary_file.h"
#include "broker/channel/upload_skipped.h"

static void close_archive(struct archive **archive)
{
    libarchive_free(*archive);
}

static int unwritable(struct archive *archive, struct error *err)
{
    return error_errno(err, libarchive.error_number(archive) ?: EIO, "cannot pack the upload");
}

static int add_header(struct archive *archive, const char *path, const struct tree_entry *entry,
                      struct error *err)
{
    struct archive_entry *header = libarchive.entry_new();
    if (!header)
        return error_memory(err);
    mode_t type = entry->type == NODE_FILE     ? S_IFREG
                  : entry->type == NODE_FOLDER ? S_IFDIR
                                               : S_IFLNK;
    libarchive.entry_copy_pathname(header, path);
    libarchive.entry_set_mode(header, type | entry->mode);
    libarchive.entry_set_size(header, (la_int64_t)entry->size);
    libarchive.entry_set_mtime(header, entry->mtime.tv_sec, entry->mtime.tv_nsec);
    libarchive.entry_copy_symlink(header, entry->target);
    int result = libarchive.write_header(archive, header);
    libarchive.entry_free(header);
    return result == ARCHIVE_OK ? 0 : unwritable(archive, err);
}

static int write_body(void *archive, const void *data, size_t size, struct error *err)
{
    return libarchive.write_data(archive, data, size) < 0 ? unwritable(archive, err) : 0;
}

static int add_member(void *archive, const char *path, const struct tree_entry *entry, int file,
                      struct error *err)
{
    struct sink body = {.write = write_body, .context = archive};
    if (add_header(archive, path, entry, err) < 0 ||
        (file >= 0 && io_drain(file, UINT64_MAX, &body, err) < 0))
        return -1;
    if (file >= 0 && lseek(file, 0, SEEK_CUR) != (off_t)entry->size)
        return error_set(err, ERROR_CONFLICT, "%s changed while it was read", path);
    return 0;
}

int upload_tar_pack(const struct buffer *items, bool takes_all, FILE **tar, struct error *err)
{
    OWNED_FD file = temporary_open(err);
    OWNED(close_archive) struct archive *archive = NULL;
    if (file < 0 || buffer_check(items, err) < 0 || !(archive = libarchive_new_writer(err)))
        return -1;
    if (libarchive.write_set_format_pax(archive) != ARCHIVE_OK ||
        libarchive.write_set_format_option(archive, "pax", "hdrcharset", "BINARY") != ARCHIVE_OK ||
        libarchive.write_open_fd(archive, file) != ARCHIVE_OK)
        return error_memory(err);

    OWNED_SKIPPED skipped = {0};
    struct scan scan = {.skipped = &skipped,
                        .takes_all = takes_all,
                        .visitor = {.visit = add_member, .context = archive}};
    for (const char *name, *path = NULL; (name = buffer_next_item(items, path));) {
        struct tree_item item;
        path = buffer_next_item(items, name);
        if (scan_host_path(&scan, path, name, &item, err) < 0)
            return -1;
    }
    if (libarchive.write_close(archive) != ARCHIVE_OK)
        return unwritable(archive, err);
    if (upload_skipped_write(&skipped, file, err) < 0)
        return -1;
    if (!(*tar = fdopen(file, "r")))
        return error_memory(err);
    fd_take(&file);
    return 0;
}
