#include "artifacts/tar/tar_reader.h"

#include <string.h>
#include <sys/stat.h>

#include "artifacts/tar/libarchive.h"
#include "base/units.h"

/* libarchive holds the map of a sparse file in memory, at twelve times its size. */
#define MAX_HEADER (4 * MIB)

/* These are offsets in a header. */
enum {
    MODE_AT = 100,
    MODE_SIZE = 8,
    MAGIC_AT = 257,
};

static const char zeros[64 * 1024];

/* Copies the block that ends `end` bytes into the last piece. `to` may be the reader's `before`. */
static void copy_block(const struct tar_reader *reader, size_t end, char to[static TAR_BLOCK])
{
    size_t newer = end < TAR_BLOCK ? end : TAR_BLOCK;
    memmove(to, reader->before + newer, TAR_BLOCK - newer);
    if (newer > 0)
        memcpy(to + TAR_BLOCK - newer, (const char *)reader->piece.data + end - newer, newer);
}

static int take(struct tar_reader *reader, struct piece *piece, struct error *err)
{
    if (reader->header_from != UINT64_MAX && reader->given - reader->header_from > MAX_HEADER)
        return error_set(err, ERROR_INVALID, "it has a header of more than %s",
                         units_size(MAX_HEADER).text);
    copy_block(reader, reader->piece.size, reader->before);
    int more = reader->padded ? 0 : reader->next(reader->context, piece, err);
    reader->piece = more > 0 ? *piece : (struct piece){0};
    reader->given += reader->piece.size;
    /* `umoci insert` stops at the last byte of the last file. */
    if (more == 0 && !reader->padded) {
        reader->padded = true;
        *piece = (struct piece){.data = zeros, .size = -reader->given % TAR_BLOCK};
    }
    return more;
}

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    struct tar_reader *reader = context;
    struct piece piece = {0};
    reader->failed = reader->failed || take(reader, &piece, &reader->cause) < 0;
    *data = piece.data;
    return reader->failed ? -1 : (la_ssize_t)piece.size;
}

static la_int64_t on_skip(struct archive *archive, void *context, la_int64_t wanted)
{
    struct tar_reader *reader = context;
    uint64_t skipped = reader->skip ? reader->skip(reader->context, (uint64_t)wanted) : 0;
    reader->given += skipped;
    if (skipped > 0)
        reader->piece = (struct piece){0};
    return (la_int64_t)skipped;
}

static int unreadable(const struct tar_reader *reader, struct error *err)
{
    *err = reader->cause;
    return reader->failed ? -1 : blob_unreadable(reader->tar, err);
}

int tar_reader_open(struct tar_reader *reader, struct error *err)
{
    reader->tar = libarchive_new_reader(err);
    if (!reader->tar)
        return -1;
    if (libarchive.read_support_format_tar(reader->tar) != ARCHIVE_OK ||
        libarchive.read_support_format_empty(reader->tar) != ARCHIVE_OK)
        return error_memory(err);
    if (libarchive.read_open2(reader->tar, reader, NULL, on_input, on_skip, NULL) != ARCHIVE_OK)
        return unreadable(reader, err);
    reader->header_from = UINT64_MAX;
    return 0;
}

void tar_reader_close(struct tar_reader *reader)
{
    libarchive_free(TAKE(reader->tar));
}

/* libarchive derives the mode of a member that has an ACL from that ACL, and its versions differ in
 * how. From 3.7.5, a member with only a default or an NFSv4 ACL gets mode 000. So the mode is read
 * again from the header, which is the block before the body unless the member is sparse. */
static void restore_mode(const struct tar_reader *reader, struct archive_entry *header)
{
    uint64_t unread = reader->given - tar_reader_offset(reader);
    char block[TAR_BLOCK];
    if (unread > reader->piece.size || libarchive.entry_sparse_count(header) > 0)
        return;
    copy_block(reader, reader->piece.size - unread, block);
    block[MODE_AT + MODE_SIZE] = '\0';
    char *end;
    unsigned long mode = strtoul(block + MODE_AT, &end, 8);
    if (end > block + MODE_AT && memcmp(block + MAGIC_AT, "ustar", strlen("ustar")) == 0)
        libarchive.entry_set_mode(header, libarchive.entry_filetype(header) | (mode & ALLPERMS));
}

/* The program sets no locale. In the C locale libarchive leaves a name's bytes alone, and warns of
 * each name that is not ASCII. Any other warning means that a header could not be read whole. */
int tar_reader_next(struct tar_reader *reader, struct archive_entry **header, struct error *err)
{
    struct archive *tar = reader->tar;
    if (libarchive.file_count(tar) > 0 && libarchive.read_data_skip(tar) != ARCHIVE_OK)
        return unreadable(reader, err);
    reader->header_from = reader->given;
    int result = libarchive.read_next_header(tar, header);
    reader->header_from = UINT64_MAX;
    if (result == ARCHIVE_EOF && !reader->failed)
        return 0;
    bool of_name = result == ARCHIVE_WARN && strstr(libarchive.error_string(tar) ?: "", "locale");
    if ((result != ARCHIVE_OK && !of_name) || !libarchive.entry_pathname(*header))
        return unreadable(reader, err);
    restore_mode(reader, *header);
    return 1;
}

uint64_t tar_reader_offset(const struct tar_reader *reader)
{
    return (uint64_t)libarchive.filter_bytes(reader->tar, 0);
}

int tar_reader_read_body(struct tar_reader *reader, struct archive_entry *header,
                         const struct sink *to, struct error *err)
{
    uint64_t left = (uint64_t)libarchive.entry_size(header);
    uint64_t end = tar_reader_offset(reader) + left;
    char block[sizeof zeros];
    for (la_ssize_t got; (got = libarchive.read_data(reader->tar, block, sizeof block)) != 0;) {
        if (got < 0 || (uint64_t)got > left)
            return unreadable(reader, err);
        if (sink_write(to, block, (size_t)got, err) < 0)
            return -1;
        left -= (uint64_t)got;
    }
    if (libarchive.entry_sparse_count(header) == 0 && end > reader->given)
        return error_set(err, ERROR_DAMAGED, "it is cut short");
    /* A sparse file may end in a hole, which libarchive does not give. */
    for (size_t size; (size = left < sizeof zeros ? left : sizeof zeros) > 0; left -= size)
        if (sink_write(to, zeros, size, err) < 0)
            return -1;
    return 0;
}

bool tar_reader_ended_well(const struct tar_reader *reader)
{
    return (uint64_t)libarchive.read_header_position(reader->tar) + TAR_BLOCK <= reader->given;
}
