#include "artifacts/tar/tar_reader.h"

#include <string.h>

#include "artifacts/tar/artifact.h"
#include "artifacts/tar/libarchive.h"
#include "base/units.h"

/* libarchive holds the map of a sparse file in memory, at twelve times its size. */
#define MAX_HEADER (4 * MIB)

enum {
    TAR_BLOCK = 512,
};

static const char zeros[64 * 1024];

static int take(struct tar_reader *members, struct piece *piece, struct error *err)
{
    if (members->header_from != UINT64_MAX && members->given - members->header_from > MAX_HEADER)
        return error_set(err, ERROR_INVALID, "it has a header of more than %s",
                         units_size(MAX_HEADER).text);
    int more = members->padded ? 0 : members->next(members->context, piece, err);
    members->given += more > 0 ? piece->size : 0;
    /* `umoci insert` stops at the last byte of the last file. */
    if (more == 0 && !members->padded) {
        members->padded = true;
        *piece = (struct piece){zeros, -members->given % TAR_BLOCK};
    }
    return more;
}

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    struct tar_reader *members = context;
    struct piece piece = {0};
    members->failed = members->failed || take(members, &piece, &members->cause) < 0;
    *data = piece.data;
    return members->failed ? -1 : (la_ssize_t)piece.size;
}

static la_int64_t on_skip(struct archive *archive, void *context, la_int64_t wanted)
{
    struct tar_reader *members = context;
    uint64_t skipped = members->skip ? members->skip(members->context, (uint64_t)wanted) : 0;
    members->given += skipped;
    return (la_int64_t)skipped;
}

static int unreadable(const struct tar_reader *members, struct error *err)
{
    *err = members->cause;
    return members->failed ? -1 : blob_unreadable(members->tar, err);
}

int tar_reader_open(struct tar_reader *members, struct error *err)
{
    members->tar = libarchive_new_reader(err);
    if (!members->tar)
        return -1;
    if (libarchive.read_support_format_tar(members->tar) != ARCHIVE_OK ||
        libarchive.read_support_format_empty(members->tar) != ARCHIVE_OK)
        return error_memory(err);
    if (libarchive.read_open2(members->tar, members, NULL, on_input, on_skip, NULL) != ARCHIVE_OK)
        return unreadable(members, err);
    members->header_from = UINT64_MAX;
    return 0;
}

void tar_reader_close(struct tar_reader *members)
{
    libarchive_free(TAKE(members->tar));
}

/* The program sets no locale. In this one libarchive leaves a name's bytes alone, and warns of each
 * that is not ASCII. Any other warning is of a header that it could not read whole. */
int tar_reader_next(struct tar_reader *members, struct archive_entry **header, struct error *err)
{
    struct archive *tar = members->tar;
    if (libarchive.file_count(tar) > 0 && libarchive.read_data_skip(tar) != ARCHIVE_OK)
        return unreadable(members, err);
    members->header_from = members->given;
    int result = libarchive.read_next_header(tar, header);
    members->header_from = UINT64_MAX;
    if (result == ARCHIVE_EOF && !members->failed)
        return 0;
    bool of_name = result == ARCHIVE_WARN && strstr(libarchive.error_string(tar) ?: "", "locale");
    if ((result != ARCHIVE_OK && !of_name) || !libarchive.entry_pathname(*header))
        return unreadable(members, err);
    return 1;
}

uint64_t tar_reader_offset(const struct tar_reader *members)
{
    return (uint64_t)libarchive.filter_bytes(members->tar, 0);
}

int tar_reader_pour(struct tar_reader *members, struct archive_entry *header, const struct sink *to,
                    struct error *err)
{
    uint64_t left = (uint64_t)libarchive.entry_size(header);
    uint64_t end = tar_reader_offset(members) + left;
    char block[sizeof zeros];
    for (la_ssize_t got; (got = libarchive.read_data(members->tar, block, sizeof block)) != 0;) {
        if (got < 0 || (uint64_t)got > left)
            return unreadable(members, err);
        if (sink_write(to, block, (size_t)got, err) < 0)
            return -1;
        left -= (uint64_t)got;
    }
    if (libarchive.entry_sparse_count(header) == 0 && end > members->given)
        return error_set(err, ERROR_DAMAGED, "it is cut short");
    /* A sparse file may end in a hole, which libarchive does not give. */
    for (size_t size; (size = left < sizeof zeros ? left : sizeof zeros) > 0; left -= size)
        if (sink_write(to, zeros, size, err) < 0)
            return -1;
    return 0;
}

bool tar_reader_ended_well(const struct tar_reader *members)
{
    return (uint64_t)libarchive.read_header_position(members->tar) + TAR_BLOCK <= members->given;
}
