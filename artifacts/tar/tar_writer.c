#include "artifacts/tar/tar_writer.h"

#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/tar/libarchive.h"
#include "base/text.h"

void packer_start(struct packer *packer)
{
    hasher_start(&packer->whole);
}

void packer_free(struct packer *packer)
{
    packer->failed = true; /* freeing a writer would end the tar again */
    libarchive_free(packer->text_writer);
    libarchive_free(packer->binary_writer);
    if (packer->utf8)
        freelocale(packer->utf8);
    buffer_free(&packer->literal);
}

static int add_record(struct packer *packer, size_t length, const void *data, size_t size,
                      struct error *err)
{
    OWNED_BUFFER record = {0};
    buffer_append_number(&record, length, TAR_LENGTH_SIZE);
    buffer_append(&record, data, size);
    if (buffer_check(&record, err) < 0)
        return -1;
    return object_write(packer->records, record.data, record.size, err);
}

static int record_literal(struct packer *packer, struct error *err)
{
    if (buffer_check(&packer->literal, err) < 0)
        return -1;
    for (size_t at = 0; at < packer->literal.size; at += TAR_MAX_LITERAL) {
        size_t left = packer->literal.size - at;
        size_t size = left < TAR_MAX_LITERAL ? left : TAR_MAX_LITERAL;
        if (add_record(packer, size, packer->literal.data + at, size, err) < 0)
            return -1;
    }
    buffer_truncate(&packer->literal, 0);
    return 0;
}

static int emit(struct packer *packer, const void *data, size_t size, struct error *err)
{
    if (packer->records && !packer->in_body)
        buffer_append(&packer->literal, data, size);
    hasher_add(&packer->whole, data, size);
    packer->size += size;
    return sink_write(packer->to, data, size, err);
}

/* With blocking off, libarchive hands over each header, body and padding as it is made. */
static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    packer->failed = packer->failed || emit(packer, data, size, packer->err) < 0;
    return packer->failed ? -1 : (la_ssize_t)size;
}

static int archive_failure(const struct packer *packer, struct error *err)
{
    const char *said = libarchive.error_string(packer->archive);
    if (packer->failed)
        return -1;
    if (!said || libarchive.error_number(packer->archive) == ENOMEM)
        return error_memory(err);
    return error_set(err, ERROR_SYSTEM, "cannot write a tar: %s", said);
}

static int open_writer(struct packer *packer, bool binary, struct archive **writer,
                       struct error *err)
{
    packer->archive = *writer = libarchive_new_writer(err);
    if (!*writer)
        return -1;
    if (libarchive.write_set_format_pax_restricted(*writer) != ARCHIVE_OK ||
        (binary && libarchive.write_set_format_option(*writer, "pax", "hdrcharset", "BINARY") !=
                       ARCHIVE_OK) ||
        libarchive.write_set_bytes_per_block(*writer, 0) != ARCHIVE_OK ||
        libarchive.write_open(*writer, packer, NULL, on_output, NULL) != ARCHIVE_OK)
        return archive_failure(packer, err);
    return 0;
}

static int write_header(struct packer *packer, const char *path, const struct tree_entry *entry,
                        struct error *err)
{
    if (!packer->archive && (open_writer(packer, true, &packer->binary_writer, err) < 0 ||
                             open_writer(packer, false, &packer->text_writer, err) < 0))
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
    packer->archive = is_text ? packer->text_writer : packer->binary_writer;
    int result = libarchive.write_header(packer->archive, header);
    /* libarchive passes over some failed allocations, and writes another header. */
    bool ran_short = errno == ENOMEM;
    libarchive.entry_free(header);
    if (ran_short)
        return error_memory(err);
    if (result != ARCHIVE_OK || packer->failed)
        return archive_failure(packer, err);
    return packer->records && packer->literal.size >= TAR_MAX_LITERAL ? record_literal(packer, err)
                                                                      : 0;
}

int packer_add(struct packer *packer, const char *path, const struct tree_entry *entry,
               struct error *err)
{
    /* libarchive encodes names by the locale, so the caller's must not reach it. */
    if (!packer->utf8 && !(packer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return error_set(err, ERROR_REFUSED, /* errno does not tell the two apart */
                         "out of memory, or the C.UTF-8 locale is missing; install it if so");
    locale_t callers = uselocale(packer->utf8);
    packer->err = err;
    int result = write_header(packer, path, entry, err);
    uselocale(callers);
    packer->body_size = entry->size;
    packer->body_given = 0;
    packer->in_body = entry->size > 0;
    return result;
}

static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct packer *packer = context;
    packer->err = err;
    packer->body_given += size;
    if (packer->body_given > packer->body_size)
        return 0;
    la_ssize_t taken = libarchive.write_data(packer->archive, data, size);
    return taken == (la_ssize_t)size ? 0 : archive_failure(packer, err);
}

struct sink packer_body(struct packer *packer)
{
    return (struct sink){write_body, packer};
}

int packer_end_body(struct packer *packer, const struct digest *body, struct error *err)
{
    if (packer->body_given != packer->body_size || !packer->in_body)
        return packer->body_given == packer->body_size;
    packer->in_body = false;
    packer->err = err;
    if (packer->records &&
        (record_literal(packer, err) < 0 || add_record(packer, 0, body, sizeof *body, err) < 0))
        return -1;
    /* The padding, which must come before any header of the other writer. */
    return libarchive.write_finish_entry(packer->archive) == ARCHIVE_OK
               ? 1
               : archive_failure(packer, err);
}

/* The end is written here, so that a tar with no members has no need of libarchive. */
int packer_finish(struct packer *packer, struct object *tar, struct error *err)
{
    static const char end[2 * 512];
    if (emit(packer, end, sizeof end, err) < 0)
        return -1;
    *tar = (struct object){hasher_finish(&packer->whole), packer->size};
    if (!packer->records)
        return 0;
    struct object parts;
    if (record_literal(packer, err) < 0 || object_finish(packer->records, &parts, err) < 0)
        return -1;
    struct composite row = {tar->digest, tar->size, parts.digest};
    return content_put_composite(packer->store, CONTENT_TARS, &row, tar_read, err);
}
