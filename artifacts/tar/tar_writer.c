#include "artifacts/tar/tar_writer.h"

#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/tar/libarchive.h"
#include "base/text.h"

void tar_writer_start(struct tar_writer *writer)
{
    hasher_start(&writer->whole);
}

void tar_writer_free(struct tar_writer *writer)
{
    writer->failed = true; /* freeing a writer would end the tar again */
    libarchive_free(writer->text_writer);
    libarchive_free(writer->binary_writer);
    if (writer->utf8)
        freelocale(writer->utf8);
    buffer_free(&writer->literal);
}

static int add_record(struct tar_writer *writer, size_t length, const void *data, size_t size,
                      struct error *err)
{
    OWNED_BUFFER record = {0};
    buffer_append_number(&record, length, ARTIFACT_LENGTH_SIZE);
    buffer_append(&record, data, size);
    if (buffer_check(&record, err) < 0)
        return -1;
    return object_write(writer->records, record.data, record.size, err);
}

static int record_literal(struct tar_writer *writer, struct error *err)
{
    if (buffer_check(&writer->literal, err) < 0)
        return -1;
    for (size_t at = 0; at < writer->literal.size; at += ARTIFACT_MAX_LITERAL) {
        size_t left = writer->literal.size - at;
        size_t size = left < ARTIFACT_MAX_LITERAL ? left : ARTIFACT_MAX_LITERAL;
        if (add_record(writer, size, writer->literal.data + at, size, err) < 0)
            return -1;
    }
    buffer_truncate(&writer->literal, 0);
    return 0;
}

static int emit(struct tar_writer *writer, const void *data, size_t size, struct error *err)
{
    if (writer->records && !writer->in_body)
        buffer_append(&writer->literal, data, size);
    hasher_add(&writer->whole, data, size);
    writer->size += size;
    return sink_write(writer->to, data, size, err);
}

/* With blocking off, libarchive passes on each header, body and padding as soon as it is made. */
static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct tar_writer *writer = context;
    writer->failed = writer->failed || emit(writer, data, size, writer->err) < 0;
    return writer->failed ? -1 : (la_ssize_t)size;
}

static int archive_failure(const struct tar_writer *writer, struct error *err)
{
    const char *message = libarchive.error_string(writer->archive);
    if (writer->failed)
        return -1;
    if (!message || libarchive.error_number(writer->archive) == ENOMEM)
        return error_memory(err);
    return error_set(err, ERROR_SYSTEM, "cannot write a tar: %s", message);
}

static int open_writer(struct tar_writer *writer, bool binary, struct archive **archive,
                       struct error *err)
{
    writer->archive = *archive = libarchive_new_writer(err);
    if (!*archive)
        return -1;
    if (libarchive.write_set_format_pax_restricted(*archive) != ARCHIVE_OK ||
        (binary && libarchive.write_set_format_option(*archive, "pax", "hdrcharset", "BINARY") !=
                       ARCHIVE_OK) ||
        libarchive.write_set_bytes_per_block(*archive, 0) != ARCHIVE_OK ||
        libarchive.write_open(*archive, writer, NULL, on_output, NULL) != ARCHIVE_OK)
        return archive_failure(writer, err);
    return 0;
}

static int write_header(struct tar_writer *writer, const char *path, const struct tree_entry *entry,
                        struct error *err)
{
    if (!writer->archive && (open_writer(writer, true, &writer->binary_writer, err) < 0 ||
                             open_writer(writer, false, &writer->text_writer, err) < 0))
        return -1;
    bool is_text = text_is_utf8(path, strlen(path)) &&
                   (entry->type != NODE_LINK || text_is_utf8(entry->target, strlen(entry->target)));
    writer->archive = is_text ? writer->text_writer : writer->binary_writer;
    struct tree_entry without_time = *entry;
    without_time.mtime = (struct timespec){0};
    int written = libarchive_write_header(writer->archive, path, &without_time, err);
    if (written <= 0 || writer->failed)
        return written < 0 ? -1 : archive_failure(writer, err);
    return writer->records && writer->literal.size >= ARTIFACT_MAX_LITERAL
               ? record_literal(writer, err)
               : 0;
}

int tar_writer_add(struct tar_writer *writer, const char *path, const struct tree_entry *entry,
                   struct error *err)
{
    /* libarchive encodes names by the locale, so the caller's must not reach it. */
    if (!writer->utf8 && !(writer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return error_set(err, ERROR_REFUSED, /* errno does not tell the two apart */
                         "out of memory, or the C.UTF-8 locale is missing; install it if so");
    locale_t callers = uselocale(writer->utf8);
    writer->err = err;
    int result = write_header(writer, path, entry, err);
    uselocale(callers);
    writer->body_size = entry->size;
    writer->body_given = 0;
    writer->in_body = entry->size > 0;
    return result;
}

static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct tar_writer *writer = context;
    writer->err = err;
    writer->body_given += size;
    if (writer->body_given > writer->body_size)
        return 0;
    la_ssize_t taken = libarchive.write_data(writer->archive, data, size);
    return taken == (la_ssize_t)size ? 0 : archive_failure(writer, err);
}

struct sink tar_writer_body(struct tar_writer *writer)
{
    return (struct sink){write_body, writer};
}

int tar_writer_end_body(struct tar_writer *writer, const struct digest *body, struct error *err)
{
    if (writer->body_given != writer->body_size || !writer->in_body)
        return writer->body_given == writer->body_size;
    writer->in_body = false;
    writer->err = err;
    if (writer->records &&
        (record_literal(writer, err) < 0 || add_record(writer, 0, body, sizeof *body, err) < 0))
        return -1;
    /* This writes the padding, which must come before any header from the other libarchive
     * writer. */
    return libarchive.write_finish_entry(writer->archive) == ARCHIVE_OK
               ? 1
               : archive_failure(writer, err);
}

/* The end is written here, so that a tar with no members has no need of libarchive. */
int tar_writer_finish(struct tar_writer *writer, struct object *tar, struct error *err)
{
    static const char end[2 * 512];
    if (emit(writer, end, sizeof end, err) < 0)
        return -1;
    *tar = (struct object){.digest = hasher_finish(&writer->whole), .size = writer->size};
    if (!writer->records)
        return 0;
    struct object parts;
    if (record_literal(writer, err) < 0 || object_finish(writer->records, &parts, err) < 0)
        return -1;
    struct composite row = {.digest = tar->digest, .size = tar->size, .parts = parts.digest};
    return content_put_composite(writer->store, CONTENT_TARS, &row, artifact_read, err);
}
