/* Reassembles a stored artifact from its records, checks its digest, and lists its members. */
#include <locale.h>
#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/tar/libarchive.h"

struct artifact_reader {
    struct store *store;
    struct composite row;
    struct object_reader *records;
    struct object_reader *body; /* or NULL */
    struct hasher whole;
    uint64_t size;
    bool failed; /* for libarchive's callback: `err` is set */
    struct error *err;
    char literal[ARTIFACT_MAX_LITERAL];
};

static void reader_close(struct artifact_reader *reader)
{
    object_reader_close(&reader->records);
    object_reader_close(&reader->body);
}

static int part_failed(const struct artifact_reader *reader, struct error *err)
{
    return content_part_failed(reader->store, CONTENT_TARS, &reader->row.digest, err);
}

static int reader_open(struct artifact_reader *reader, const struct digest *digest,
                       struct error *err)
{
    int found = content_get_composite(reader->store, CONTENT_TARS, digest, &reader->row, err);
    if (found <= 0)
        return found < 0 ? -1 : content_missing(digest, err);
    hasher_start(&reader->whole);
    return object_open(reader->store, &reader->row.parts, &reader->records, err) < 0
               ? part_failed(reader, err)
               : 0;
}

/* Returns 1 with a literal in `piece` or a body opened, or 0 after the last record. */
static int take_record(struct artifact_reader *reader, struct piece *piece, struct error *err)
{
    int found = object_take(reader->records, reader->literal, ARTIFACT_LENGTH_SIZE, err);
    if (found <= 0)
        return found;
    struct cursor field = {.at = reader->literal, .left = ARTIFACT_LENGTH_SIZE};
    *piece = (struct piece){.data = reader->literal,
                            .size = cursor_number(&field, ARTIFACT_LENGTH_SIZE)};

    struct digest body;
    if (piece->size == 0)
        found = object_take(reader->records, &body, sizeof body, err);
    else if (piece->size <= sizeof reader->literal)
        found = object_take(reader->records, reader->literal, piece->size, err);
    else
        found = 0;
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ERROR_DAMAGED, "a stored tar is malformed");
    return piece->size == 0 && object_open(reader->store, &body, &reader->body, err) < 0 ? -1 : 1;
}

/* Returns 1 with a piece, or 0 at the end if the whole tar matched its digest. */
static int reader_next(struct artifact_reader *reader, struct piece *piece, struct error *err)
{
    int more = 1;
    for (*piece = (struct piece){0}; more > 0 && piece->size == 0;) {
        more =
            reader->body ? object_next(reader->body, piece, err) : take_record(reader, piece, err);
        if (more == 0 && reader->body) {
            object_reader_close(&reader->body);
            more = 1;
        }
    }
    if (more < 0)
        return part_failed(reader, err);
    reader->size += piece->size;
    if (more > 0 && reader->size <= reader->row.size) {
        hasher_add(&reader->whole, piece->data, piece->size);
        return 1;
    }
    struct hasher whole = reader->whole;
    struct digest actual = hasher_finish(&whole);
    if (reader->size != reader->row.size || !digest_equal(&actual, &reader->row.digest))
        return content_damaged(&reader->row.digest, "its parts add up to another digest", err);
    return 0;
}

static int read_to_end(struct artifact_reader *reader, const struct sink *to, struct error *err)
{
    struct piece piece;
    int more;
    while ((more = reader_next(reader, &piece, err)) > 0)
        if (sink_write(to, piece.data, piece.size, err) < 0)
            return -1;
    return more;
}

int artifact_read(struct store *store, const struct digest *digest, const struct sink *to,
                  struct error *err)
{
    OWNED(reader_close) struct artifact_reader reader = {.store = store};
    return reader_open(&reader, digest, err) < 0 ? -1 : read_to_end(&reader, to, err);
}

int artifact_hash_member(void *context, const char *path, const struct tree_entry *entry,
                         struct error *err)
{
    struct hasher *listing = context;
    uint64_t facts[] = {entry->type, entry->type == NODE_LINK ? MODE_BITS : entry->mode,
                        entry->size};
    hasher_add(listing, path, strlen(path) + 1);
    hasher_add(listing, facts, sizeof facts);
    if (entry->type == NODE_FILE)
        hasher_add(listing, &entry->digest, sizeof entry->digest);
    if (entry->type == NODE_LINK)
        hasher_add(listing, entry->target, strlen(entry->target) + 1);
    return 0;
}

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    struct artifact_reader *reader = context;
    struct piece piece = {0};
    reader->failed = reader->failed || reader_next(reader, &piece, reader->err) < 0;
    *data = piece.data;
    return reader->failed ? -1 : (la_ssize_t)piece.size;
}

static bool hash_body(struct archive *archive, struct digest *digest)
{
    struct hasher hasher;
    hasher_start(&hasher);
    const void *data;
    size_t size;
    la_int64_t offset;
    int result;
    while ((result = libarchive.read_data_block(archive, &data, &size, &offset)) == ARCHIVE_OK)
        hasher_add(&hasher, data, size);
    *digest = hasher_finish(&hasher);
    return result == ARCHIVE_EOF;
}

/* Fails on anything that a state cannot hold. */
static bool read_member(struct archive *archive, struct archive_entry *header,
                        struct tree_entry *entry)
{
    mode_t type = libarchive.entry_filetype(header);
    *entry = (struct tree_entry){
        .name = libarchive.entry_pathname(header),
        .type = type == AE_IFREG   ? NODE_FILE
                : type == AE_IFDIR ? NODE_FOLDER
                                   : NODE_LINK,
        .mode = libarchive.entry_perm(header),
        .size = (uint64_t)libarchive.entry_size(header),
        .target = libarchive.entry_symlink(header),
    };
    return entry->name && (entry->type != NODE_LINK || (type == AE_IFLNK && entry->target)) &&
           !libarchive.entry_hardlink(header) && libarchive.entry_xattr_count(header) == 0 &&
           libarchive.entry_sparse_count(header) == 0 && hash_body(archive, &entry->digest);
}

static bool list_members(struct artifact_reader *reader, struct archive *archive,
                         struct hasher *listing)
{
    if (libarchive.read_support_format_tar(archive) != ARCHIVE_OK ||
        libarchive.read_open(archive, reader, NULL, on_input, NULL) != ARCHIVE_OK)
        return false;
    struct archive_entry *header;
    int result;
    /* libarchive warns of each name that is not ASCII. */
    while ((result = libarchive.read_next_header(archive, &header)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        struct tree_entry entry;
        if (!read_member(archive, header, &entry))
            return false;
        artifact_hash_member(listing, entry.name, &entry, NULL);
    }
    return result == ARCHIVE_EOF &&
           (uint64_t)libarchive.filter_bytes(archive, 0) == reader->row.size;
}

int artifact_hash_listing(struct store *store, const struct digest *digest, struct digest *listing,
                          struct error *err)
{
    OWNED(reader_close) struct artifact_reader reader = {.store = store, .err = err};
    if (reader_open(&reader, digest, err) < 0)
        return -1;
    /* In a UTF-8 locale libarchive normalises names. In the C locale it leaves their bytes
     * alone. */
    locale_t plain = newlocale(LC_CTYPE_MASK, "C", NULL);
    if (!plain)
        return error_memory(err);
    struct archive *archive = libarchive_new_reader(err);
    if (!archive) {
        freelocale(plain);
        return -1;
    }
    locale_t callers = uselocale(plain);
    struct hasher hasher;
    hasher_start(&hasher);
    errno = 0; /* libarchive gives many a failed allocation another cause, or none */
    bool whole = list_members(&reader, archive, &hasher);
    bool out_of_memory = errno == ENOMEM;
    *listing = hasher_finish(&hasher);
    libarchive_free(archive);
    uselocale(callers);
    freelocale(plain);

    if (reader.failed)
        return -1;
    if (out_of_memory)
        return error_memory(err);
    /* A few records can stand for a huge number of bytes, so reading stops once the tar is known to
     * be wrong. */
    return whole ? read_to_end(&reader, NULL, err)
                 : error_set(err, ERROR_DAMAGED, "it is not a tar of files, folders and links");
}
