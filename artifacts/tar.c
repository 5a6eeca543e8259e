#include "artifacts/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#include "artifacts/content.h"
#include "base/text.h"

/* Where a tar's bytes go, counted and hashed on the way. */
struct outlet {
    const struct sink *to;
    struct hasher whole;
    uint64_t size;
};

static int write_to_outlet(void *context, const void *data, size_t size, struct error *err)
{
    struct outlet *outlet = context;
    hasher_add(&outlet->whole, data, size);
    outlet->size += size;
    return sink_write(outlet->to, data, size, err);
}

struct packer {
    struct store *store;
    /* libarchive "repairs" some names that are not UTF-8, such as paired surrogates, and cannot be
     * told to stop for one entry. So those entries come from a second writer, in binary mode. */
    struct archive *text_writer;
    struct archive *binary_writer;
    struct archive *archive; /* the one in use */
    struct outlet outlet;
    struct object_writer *records; /* NULL when the tar is only streamed */
    struct buffer literal;
    bool in_body;
    struct buffer last; /* the path of the last entry written */
    bool failed;        /* `err` is set, and libarchive's own message would hide it */
    struct error *err;
};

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

/* With blocking off, libarchive hands over each header, body and padding as it is made. */
static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    if (packer->failed)
        return -1;
    if (packer->records && !packer->in_body)
        buffer_append(&packer->literal, data, size);
    packer->failed = write_to_outlet(&packer->outlet, data, size, packer->err) < 0;
    return packer->failed ? -1 : (la_ssize_t)size;
}

static int archive_failure(const struct packer *packer, struct error *err)
{
    const char *said = archive_error_string(packer->archive);
    if (packer->failed)
        return -1;
    if (!said || archive_errno(packer->archive) == ENOMEM)
        return error_memory(err);
    return error_set(err, ERROR_SYSTEM, "cannot write a tar: %s", said);
}

static int write_to_archive(void *context, const void *data, size_t size, struct error *err)
{
    struct packer *packer = context;
    la_ssize_t taken = archive_write_data(packer->archive, data, size);
    return taken == (la_ssize_t)size ? 0 : archive_failure(packer, err);
}

static int pack_body(struct packer *packer, const struct tree_entry *file, struct error *err)
{
    if (packer->records && (record_literal(packer, err) < 0 ||
                            add_record(packer, 0, &file->digest, sizeof file->digest, err) < 0))
        return -1;
    uint64_t start = packer->outlet.size;
    packer->in_body = true;
    if (object_read(packer->store, &file->digest, &(struct sink){write_to_archive, packer}, err) <
        0)
        return -1;
    packer->in_body = false;
    if (packer->outlet.size - start != file->size)
        return content_damaged(&file->digest, "its size is not the one in the state", err);
    /* The padding, which must come before any header of the other writer. */
    return archive_write_finish_entry(packer->archive) == ARCHIVE_OK ? 0
                                                                     : archive_failure(packer, err);
}

static int pack_header(struct packer *packer, const char *path, const struct tree_entry *entry,
                       struct error *err)
{
    struct archive_entry *header = archive_entry_new();
    if (!header)
        return error_memory(err);

    errno = 0;
    archive_entry_copy_pathname(header, path);
    archive_entry_set_mtime(header, 0, 0);
    archive_entry_set_size(header, (la_int64_t)entry->size);
    if (entry->type == NODE_LINK) {
        archive_entry_set_mode(header, AE_IFLNK | MODE_BITS);
        archive_entry_copy_symlink(header, entry->target);
    } else {
        archive_entry_set_mode(header,
                               (entry->type == NODE_FILE ? AE_IFREG : AE_IFDIR) | entry->mode);
    }
    bool is_text = text_is_utf8(path, strlen(path)) &&
                   (entry->type != NODE_LINK || text_is_utf8(entry->target, strlen(entry->target)));
    packer->archive = is_text ? packer->text_writer : packer->binary_writer;
    int result = archive_write_header(packer->archive, header);
    /* libarchive passes over some failed allocations, and writes another header. */
    bool ran_short = errno == ENOMEM;
    archive_entry_free(header);
    if (ran_short)
        return error_memory(err);
    if (result != ARCHIVE_OK || packer->failed)
        return archive_failure(packer, err);
    return packer->records && packer->literal.size >= TAR_MAX_LITERAL ? record_literal(packer, err)
                                                                      : 0;
}

static int pack_member(void *packer, const char *path, const struct tree_entry *entry,
                       struct error *err)
{
    if (pack_header(packer, path, entry, err) < 0)
        return -1;
    return entry->size > 0 && pack_body(packer, entry, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

static int name_member(struct buffer *last, const char *path, size_t size,
                       const struct tree_entry *entry, struct error *err)
{
    buffer_truncate(last, 0);
    buffer_append(last, path, size);
    if (entry->type == NODE_FOLDER)
        buffer_append(last, "/", 1);
    return buffer_check(last, err);
}

int tar_visit_members(const struct change *change, struct buffer *last, tar_member_visitor *visit,
                      void *context, struct error *err)
{
    if (change->kind == CHANGE_DELETED)
        return 0;
    /* Changes come sorted, so a parent is in the tar already just if it leads the last path. */
    size_t end = 0;
    for (size_t i = 0; i < change->depth; i++) {
        const struct tree_entry *parent = change->parents[i];
        end += strlen(parent->name) + 1;
        if (strncmp(buffer_text(last), change->path, end) != 0 &&
            (name_member(last, change->path, end - 1, parent, err) < 0 ||
             visit(context, last->data, parent, err) < 0))
            return -1;
    }
    if (name_member(last, change->path, strlen(change->path), change->entry, err) < 0)
        return -1;
    return visit(context, last->data, change->entry, err);
}

static int pack_change(void *context, const struct change *change, struct error *err)
{
    struct packer *packer = context;
    return tar_visit_members(change, &packer->last, pack_member, packer, err);
}

static int open_writer(struct packer *packer, bool binary, struct archive **writer,
                       struct error *err)
{
    packer->archive = *writer = archive_write_new();
    if (!*writer)
        return error_memory(err);
    if (archive_write_set_format_pax_restricted(*writer) != ARCHIVE_OK ||
        (binary &&
         archive_write_set_format_option(*writer, "pax", "hdrcharset", "BINARY") != ARCHIVE_OK) ||
        archive_write_set_bytes_per_block(*writer, 0) != ARCHIVE_OK ||
        archive_write_open(*writer, packer, NULL, on_output, NULL) != ARCHIVE_OK)
        return archive_failure(packer, err);
    return 0;
}

static int write_archive(struct packer *packer, const struct digest *before,
                         const struct digest *after, struct error *err)
{
    if (open_writer(packer, true, &packer->binary_writer, err) < 0 ||
        open_writer(packer, false, &packer->text_writer, err) < 0)
        return -1;
    if (diff_states(packer->store, before, after, pack_change, packer, err) < 0)
        return -1;
    if (archive_write_close(packer->archive) != ARCHIVE_OK)
        return archive_failure(packer, err);
    return packer->records ? record_literal(packer, err) : 0;
}

static int pack(struct packer *packer, const struct digest *before, const struct digest *after,
                struct error *err)
{
    /* libarchive encodes names by the locale, so the caller's must not reach it. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!utf8) /* errno does not tell the two apart */
        return error_set(err, ERROR_REFUSED,
                         "out of memory, or the C.UTF-8 locale is missing; install it if so");
    locale_t callers = uselocale(utf8);

    hasher_start(&packer->outlet.whole);
    packer->err = err;
    int result = write_archive(packer, before, after, err);
    /* Freeing a writer would end the tar again, or make a broken one look whole. */
    packer->failed = true;
    archive_write_free(packer->text_writer);
    archive_write_free(packer->binary_writer);
    buffer_free(&packer->literal);
    buffer_free(&packer->last);
    uselocale(callers);
    freelocale(utf8);
    return result;
}

int tar_stream(struct store *store, const struct digest *before, const struct digest *after,
               const struct sink *to, struct error *err)
{
    struct packer packer = {.store = store, .outlet.to = to};
    return pack(&packer, before, after, err);
}

int tar_store(struct store *store, const struct digest *before, const struct digest *after,
              struct object *tar, struct error *err)
{
    OWNED_WRITER records = {.store = store};
    struct packer packer = {.store = store, .records = &records};
    struct object parts;
    if (pack(&packer, before, after, err) < 0 || object_finish(&records, &parts, err) < 0)
        return -1;
    *tar = (struct object){hasher_finish(&packer.outlet.whole), packer.outlet.size};
    struct composite row = {tar->digest, tar->size, parts.digest};
    return content_put_composite(store, CONTENT_TARS, &row, tar_read, err);
}

struct archive *tar_new_reader(void)
{
    errno = 0;
    struct archive *archive = archive_read_new();
    /* Opening would otherwise make room for the callbacks' data, and not check that it got any. */
    if (archive && errno != ENOMEM && archive_read_set_callback_data(archive, NULL) == ARCHIVE_OK)
        return archive;
    archive_read_free(archive);
    return NULL;
}
