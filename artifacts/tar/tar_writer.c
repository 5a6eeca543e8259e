#include "artifacts/tar/tar_writer.h"

#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/tar/libarchive.h"
#include "base/text.h"

void tar_writer_start(struct tar_writer *tar_writer)
{
    hasher_start(&tar_writer->whole);
}

void tar_writer_free(struct tar_writer *tar_writer)
{
    tar_writer->failed = true; /* freeing a writer would end the tar again */
    libarchive_free(tar_writer->text_writer);
    libarchive_free(tar_writer->binary_writer);
    if (tar_writer->utf8)
        freelocale(tar_writer->utf8);
    buffer_free(&tar_writer->literal);
}

static int add_record(struct tar_writer *tar_writer, size_t length, const void *data, size_t size,
                      struct error *err)
{
    OWNED_BUFFER record = {0};
    buffer_append_number(&record, length, TAR_LENGTH_SIZE);
    buffer_append(&record, data, size);
    if (buffer_check(&record, err) < 0)
        return -1;
    return object_write(tar_writer->records, record.data, record.size, err);
}

static int record_literal(struct tar_writer *tar_writer, struct error *err)
{
    if (buffer_check(&tar_writer->literal, err) < 0)
        return -1;
    for (size_t at = 0; at < tar_writer->literal.size; at += TAR_MAX_LITERAL) {
        size_t left = tar_writer->literal.size - at;
        size_t size = left < TAR_MAX_LITERAL ? left : TAR_MAX_LITERAL;
        if (add_record(tar_writer, size, tar_writer->literal.data + at, size, err) < 0)
            return -1;
    }
    buffer_truncate(&tar_writer->literal, 0);
    return 0;
}

static int emit(struct tar_writer *tar_writer, const void *data, size_t size, struct error *err)
{
    if (tar_writer->records && !tar_writer->in_body)
        buffer_append(&tar_writer->literal, data, size);
    hasher_add(&tar_writer->whole, data, size);
    tar_writer->size += size;
    return sink_write(tar_writer->to, data, size, err);
}

/* With blocking off, libarchive hands over each header, body and padding as it is made. */
static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct tar_writer *tar_writer = context;
    tar_writer->failed = tar_writer->failed || emit(tar_writer, data, size, tar_writer->err) < 0;
    return tar_writer->failed ? -1 : (la_ssize_t)size;
}

static int archive_failure(const struct tar_writer *tar_writer, struct error *err)
{
    const char *said = libarchive.error_string(tar_writer->archive);
    if (tar_writer->failed)
        return -1;
    if (!said || libarchive.error_number(tar_writer->archive) == ENOMEM)
        return error_memory(err);
    return error_set(err, ERROR_SYSTEM, "cannot write a tar: %s", said);
}

static int open_writer(struct tar_writer *tar_writer, bool binary, struct archive **writer,
                       struct error *err)
{
    tar_writer->archive = *writer = libarchive_new_writer(err);
    if (!*writer)
        return -1;
    if (libarchive.write_set_format_pax_restricted(*writer) != ARCHIVE_OK ||
        (binary && libarchive.write_set_format_option(*writer, "pax", "hdrcharset", "BINARY") !=
                       ARCHIVE_OK) ||
        libarchive.write_set_bytes_per_block(*writer, 0) != ARCHIVE_OK ||
        libarchive.write_open(*writer, tar_writer, NULL, on_output, NULL) != ARCHIVE_OK)
        return archive_failure(tar_writer, err);
    return 0;
}

static int write_header(struct tar_writer *tar_writer, const char *path,
                        const struct tree_entry *entry, struct error *err)
{
    if (!tar_writer->archive &&
        (open_writer(tar_writer, true, &tar_writer->binary_writer, err) < 0 ||
         open_writer(tar_writer, false, &tar_writer->text_writer, err) < 0))
        return -1;
    struct archive_entry *header = libarchive.entry_new();
    if (!header)
        return error_memory(err);

    errno = 0;
    libarchive.entry_copy_pathname(header, path);
    libarchive.entry_set_mtime(header, 0, 0);
    libarchive.entry_set_size(header, (la_int64_t)entry->size);
    if (entry->type == NODE_LINK) {
        libarchive.entry_set_mode(header, AE_IFLNK | MODE_BITS);
        libarchive.entry_copy_symlink(header, entry->target);
    } else {
        libarchive.entry_set_mode(header,
                                  (entry->type == NODE_FILE ? AE_IFREG : AE_IFDIR) | entry->mode);
    }
    bool is_text = text_is_utf8(path, strlen(path)) &&
                   (entry->type != NODE_LINK || text_is_utf8(entry->target, strlen(entry->target)));
    tar_writer->archive = is_text ? tar_writer->text_writer : tar_writer->binary_writer;
    int result = libarchive.write_header(tar_writer->archive, header);
    /* libarchive passes over some failed allocations, and writes another header. */
    bool ran_short = errno == ENOMEM;
    libarchive.entry_free(header);
    if (ran_short)
        return error_memory(err);
    if (result != ARCHIVE_OK || tar_writer->failed)
        return archive_failure(tar_writer, err);
    return tar_writer->records && tar_writer->literal.size >= TAR_MAX_LITERAL
               ? record_literal(tar_writer, err)
               : 0;
}

int tar_writer_add(struct tar_writer *tar_writer, const char *path, const struct tree_entry *entry,
                   struct error *err)
{
    /* libarchive encodes names by the locale, so the caller's must not reach it. */
    if (!tar_writer->utf8 && !(tar_writer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return error_set(err, ERROR_REFUSED, /* errno does not tell the two apart */
                         "out of memory, or the C.UTF-8 locale is missing; install it if so");
    locale_t callers = uselocale(tar_writer->utf8);
    tar_writer->err = err;
    int result = write_header(tar_writer, path, entry, err);
    uselocale(callers);
    tar_writer->body_size = entry->size;
    tar_writer->body_given = 0;
    tar_writer->in_body = entry->size > 0;
    return result;
}

static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct tar_writer *tar_writer = context;
    tar_writer->err = err;
    tar_writer->body_given += size;
    if (tar_writer->body_given > tar_writer->body_size)
        return 0;
    la_ssize_t taken = libarchive.write_data(tar_writer->archive, data, size);
    return taken == (la_ssize_t)size ? 0 : archive_failure(tar_writer, err);
}

struct sink tar_writer_body(struct tar_writer *tar_writer)
{
    return (struct sink){write_body, tar_writer};
}

int tar_writer_end_body(struct tar_writer *tar_writer, const struct digest *body, struct error *err)
{
    if (tar_writer->body_given != tar_writer->body_size || !tar_writer->in_body)
        return tar_writer->body_given == tar_writer->body_size;
    tar_writer->in_body = false;
    tar_writer->err = err;
    if (tar_writer->records && (record_literal(tar_writer, err) < 0 ||
                                add_record(tar_writer, 0, body, sizeof *body, err) < 0))
        return -1;
    /* The padding, which must come before any header of the other writer. */
    return libarchive.write_finish_entry(tar_writer->archive) == ARCHIVE_OK
               ? 1
               : archive_failure(tar_writer, err);
}

/* The end is written here, so that a tar with no members has no need of libarchive. */
int tar_writer_finish(struct tar_writer *tar_writer, struct object *tar, struct error *err)
{
    static const char end[2 * 512];
    if (emit(tar_writer, end, sizeof end, err) < 0)
        return -1;
    *tar = (struct object){hasher_finish(&tar_writer->whole), tar_writer->size};
    if (!tar_writer->records)
        return 0;
    struct object parts;
    if (record_literal(tar_writer, err) < 0 || object_finish(tar_writer->records, &parts, err) < 0)
        return -1;
    struct composite row = {tar->digest, tar->size, parts.digest};
    return content_put_composite(tar_writer->store, CONTENT_TARS, &row, tar_read, err);
}
