#include "broker/remote/upload_tar.h"

#include "artifacts/tar/libarchive.h"
#include "artifacts/worktree/put_filter.h"
#include "artifacts/worktree/scan.h"
#include "base/os/temporary_file.h"
#include "broker/channel/upload_skipped.h"

static int unwritable(struct archive *archive, struct error *err)
{
    return error_errno(err, libarchive.error_number(archive) ?: EIO, "cannot pack the upload");
}

static int write_body(void *archive, const void *data, size_t size, struct error *err)
{
    return libarchive.write_data(archive, data, size) < 0 ? unwritable(archive, err) : 0;
}

struct upload_tar {
    struct archive *archive;
    struct digest_set paths;
    struct buffer types; /* This array has the latest type of each of the paths. */
};

static void upload_tar_free(struct upload_tar *upload)
{
    libarchive_free(upload->archive);
    digest_set_free(&upload->paths);
    buffer_free(&upload->types);
}

/* A later member of a tar replaces an earlier member, whatever their types are. A local put refuses
 * a file and a folder of the same name, so the client has to refuse them before it uploads. */
static int check_type(struct upload_tar *upload, const char *path, enum node_type type,
                      struct error *err)
{
    struct digest key = digest_of_text(path);
    bool repeated = digest_set_has(&upload->paths, &key);
    ssize_t position =
        digest_set_find_or_add(&upload->paths, &key, &upload->types, sizeof type, err);
    if (position < 0)
        return -1;
    enum node_type *earlier = (enum node_type *)upload->types.data + position;
    if (repeated && (*earlier == NODE_FOLDER) != (type == NODE_FOLDER))
        return error_set(err, ERROR_CONFLICT,
                         "%s is a %s, and a %s cannot replace it; remove it first", path,
                         tree_type_name(*earlier), tree_type_name(type));
    *earlier = type;
    return 0;
}

static int add_member(void *context, const char *path, const struct tree_entry *entry, int file,
                      struct error *err)
{
    struct upload_tar *upload = context;
    struct archive *archive = upload->archive;
    struct sink body = {.write = write_body, .context = archive};
    if (check_type(upload, path, entry->type, err) < 0)
        return -1;
    int written = libarchive_write_header(archive, path, entry, err);
    if (written <= 0)
        return written < 0 ? -1 : unwritable(archive, err);
    if (file >= 0 && io_drain(file, UINT64_MAX, &body, err) < 0)
        return -1;
    if (file >= 0 && lseek(file, 0, SEEK_CUR) != (off_t)entry->size)
        return error_set(err, ERROR_CONFLICT, "%s changed while it was read", path);
    return 0;
}

int upload_tar_pack(const struct buffer *items, const struct put_options *options, FILE **tar,
                    struct error *err)
{
    OWNED_FD file = temporary_file_open(err);
    OWNED(upload_tar_free) struct upload_tar upload = {0};
    if (file < 0 || buffer_check(items, err) < 0 || !(upload.archive = libarchive_new_writer(err)))
        return -1;
    struct archive *archive = upload.archive;
    if (libarchive.write_set_format_pax(archive) != ARCHIVE_OK ||
        libarchive.write_set_format_option(archive, "pax", "hdrcharset", "BINARY") != ARCHIVE_OK ||
        libarchive.write_open_fd(archive, file) != ARCHIVE_OK)
        return error_memory(err);

    OWNED_SKIPPED skipped = {0};
    OWNED(gitignore_free) struct gitignore excluded = {0};
    if (put_filter_read_excluded(options->excluded, &excluded, err) < 0)
        return -1;
    bool has_any = false;
    struct scan scan = {.skipped = &skipped,
                        .excluded = &excluded,
                        .takes_all = options->takes_all,
                        .visitor = {.visit = add_member, .context = &upload}};
    for (const char *name, *path = NULL; (name = buffer_next_item(items, path));) {
        struct tree_item item;
        path = buffer_next_item(items, name);
        int taken = scan_host_path(&scan, path, name, &item, err);
        if (taken < 0)
            return -1;
        has_any |= taken > 0;
    }
    if (!has_any)
        return put_refuse_all_excluded(err);
    if (libarchive.write_close(archive) != ARCHIVE_OK)
        return unwritable(archive, err);
    if (upload_skipped_write(&skipped, file, err) < 0)
        return -1;
    if (!(*tar = fdopen(file, "r")))
        return error_memory(err);
    fd_take(&file);
    return 0;
}
