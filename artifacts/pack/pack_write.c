/* Writes a pack's tar through libarchive. */

#include "artifacts/pack/pack.h"

#include "artifacts/tar/libarchive.h"

static la_ssize_t on_output(struct archive *archive, void *context, const void *data, size_t size)
{
    struct pack_writer *writer = context;
    writer->size += size;
    writer->failed = writer->failed || sink_write(writer->to, data, size, writer->err) < 0;
    return writer->failed ? -1 : (la_ssize_t)size;
}

/* libarchive fails only if memory runs out, or if the sink fails, in which case the sink has set
 * the error. */
static int outcome(const struct pack_writer *writer, bool done, struct error *err)
{
    return writer->failed ? -1 : done ? 0 : error_memory(err);
}

int pack_writer_open(struct pack_writer *writer, const struct sink *to, struct error *err)
{
    *writer = (struct pack_writer){.to = to, .archive = libarchive_new_writer(err), .err = err};
    if (!writer->archive)
        return -1;
    hasher_start(&writer->members_digest);
    bool opened =
        libarchive.write_set_format_pax_restricted(writer->archive) == ARCHIVE_OK &&
        libarchive.write_set_bytes_per_block(writer->archive, 64 * 1024) == ARCHIVE_OK &&
        libarchive.write_set_bytes_in_last_block(writer->archive, 1) == ARCHIVE_OK &&
        libarchive.write_open(writer->archive, writer, NULL, on_output, NULL) == ARCHIVE_OK;
    OWNED_BUFFER format = {0};
    buffer_printf(&format, PACK_FORMAT_PREFIX "%d\n", PACK_VERSION);
    return outcome(writer, opened, err) < 0 ? -1 : pack_add(writer, PACK_FORMAT, "", &format, err);
}

void pack_writer_free(struct pack_writer *writer)
{
    /* This stops libarchive from writing the end of an unfinished tar when it is freed. */
    writer->failed = true;
    libarchive_free(writer->archive);
    digest_set_free(&writer->names);
}

bool pack_writer_has(const struct pack_writer *writer, enum pack_kind kind, const char *key)
{
    struct digest name = digest_of_text(pack_name(kind, key).text);
    return digest_set_has(&writer->names, &name);
}

static int start_member(struct pack_writer *writer, enum pack_kind kind, const char *key,
                        const struct object *body, struct error *err)
{
    struct pack_name name = pack_name(kind, key);
    struct digest named = digest_of_text(name.text);
    if (writer->names.count == PACK_MAX_MEMBERS)
        return error_set(err, ERROR_INVALID,
                         "a bundle has at most %d members; export an earlier entry",
                         PACK_MAX_MEMBERS);
    if (digest_set_add(&writer->names, &named, err) < 0)
        return -1;
    pack_hash_member(&writer->members_digest, name.text, body);

    struct tree_entry file = {.type = NODE_FILE, .mode = 0644, .size = body->size};
    int written = libarchive_write_header(writer->archive, name.text, &file, err);
    return written < 0 ? -1 : outcome(writer, written, err);
}

static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct pack_writer *writer = context;
    return outcome(writer, libarchive.write_data(writer->archive, data, size) == (la_ssize_t)size,
                   err);
}

int pack_add(struct pack_writer *writer, enum pack_kind kind, const char *key,
             const struct buffer *body, struct error *err)
{
    if (pack_writer_has(writer, kind, key))
        return 0;
    struct object whole = {.digest = digest_of(buffer_text(body), body->size), .size = body->size};
    if (buffer_check(body, err) < 0 || start_member(writer, kind, key, &whole, err) < 0)
        return -1;
    return write_body(writer, body->data, body->size, err);
}

int pack_add_object(struct pack_writer *writer, struct store *store, const struct digest *digest,
                    struct error *err)
{
    OWNED_READER *reader = NULL;
    struct digest_text key = digest_hex(digest);
    if (pack_writer_has(writer, PACK_OBJECT, key.text))
        return 0;
    if (object_open(store, digest, &reader, err) < 0 ||
        start_member(writer, PACK_OBJECT, key.text,
                     &(struct object){.digest = *digest, .size = object_left(reader)}, err) < 0)
        return -1;
    return object_drain(reader, &(struct sink){write_body, writer}, err);
}

int pack_writer_finish(struct pack_writer *writer, struct error *err)
{
    return outcome(writer, libarchive.write_close(writer->archive) == ARCHIVE_OK, err);
}
