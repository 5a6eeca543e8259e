/* Scans a pack's tar to find its members. libarchive parses the headers, with no filter and no
 * format but tar. Every byte that it skips must be zero, so that nothing can be hidden between the
 * members or after them. */
#include <string.h>
#include <sys/stat.h>

#include "artifacts/pack/pack.h"
#include "artifacts/pack/pack_file.h"
#include "artifacts/tar/libarchive.h"

enum {
    BLOCK = 512,
    MAX_END = 64 * 1024, /* two blocks, and whatever a tar program rounds that up to */
    MAX_HEADERS = 8 * BLOCK,
};

struct pack_scan {
    struct pack *pack;
    struct archive *archive;
    uint64_t size;
    uint64_t end; /* the end of the last member's body */
    struct hasher members_digest;
    bool has_manifest; /* the manifest has been seen */
    bool needs_no_manifest;
};

static void scan_free(struct pack_scan *scan)
{
    libarchive_free(scan->archive);
}

static int cut_short(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "it is cut short; copy it again");
}

static int check_zeros(const struct pack_scan *scan, uint64_t until, struct error *err)
{
    OWNED_BUFFER gap = {0};
    if (until < scan->end || until - scan->end > MAX_END)
        return error_set(err, ERROR_DAMAGED, "it holds bytes that belong to no member");
    if (pack_read(scan->pack, scan->end, until - scan->end, &gap, err) < 0)
        return -1;
    for (size_t i = 0; i < gap.size; i++)
        if (gap.data[i])
            return error_set(err, ERROR_DAMAGED, "it holds bytes that belong to no member");
    return 0;
}

static int read_format(struct pack *pack, const struct buffer *body, struct error *err)
{
    size_t prefix = strlen(PACK_FORMAT_PREFIX);
    bool named = strncmp(buffer_text(body), PACK_FORMAT_PREFIX, prefix) == 0;
    long version = named ? strtol(body->data + prefix, NULL, 10) : 0;
    if (version > PACK_VERSION)
        return error_set(err, ERROR_REFUSED,
                         "it is from a newer version of Outseal; upgrade Outseal");
    if (version < 1 || body->size != prefix + 2 || body->data[prefix + 1] != '\n')
        return error_set(err, ERROR_DAMAGED, "its member 'format' was changed");
    pack->format = (unsigned)version;
    return 0;
}

static int hash_member(const struct pack_scan *scan, const char *key, struct pack_member *member,
                       struct error *err)
{
    if (member->kind == PACK_OBJECT) {
        digest_parse(key, &member->body.digest);
        return 0;
    }
    OWNED_BUFFER body = {0};
    if (pack_read(scan->pack, member->offset, member->body.size, &body, err) < 0)
        return -1;
    member->body.digest = digest_of(body.data, body.size);
    member->used = member->kind == PACK_FORMAT;
    return member->kind == PACK_FORMAT ? read_format(scan->pack, &body, err) : 0;
}

static int add_member(struct pack_scan *scan, struct archive_entry *header, struct error *err)
{
    struct pack *pack = scan->pack;
    const char *name = libarchive.entry_pathname(header) ?: "";
    uint64_t start = (uint64_t)libarchive.read_header_position(scan->archive);
    struct pack_name key;
    struct pack_member member = {.key = pack->keys.size,
                                 .offset = (uint64_t)libarchive.filter_bytes(scan->archive, 0),
                                 .body.size = (uint64_t)libarchive.entry_size(header)};
    if (pack_parse_name(name, member.body.size, &member.kind, &key, err) < 0)
        return error_advise(err, "give the tar just as 'outseal export' made it");
    if (start == 0 && member.kind != PACK_FORMAT)
        return error_set(err, ERROR_DAMAGED, "it does not begin with its member 'format'");
    if (libarchive.entry_filetype(header) != AE_IFREG || libarchive.entry_hardlink(header) ||
        libarchive.entry_sparse_count(header) > 0 || member.offset - start > MAX_HEADERS)
        return error_set(err, ERROR_DAMAGED, "its member %s is not a plain file", name);
    if (member.body.size > scan->size - member.offset)
        return cut_short(err);
    if (scan->has_manifest)
        return error_set(err, ERROR_DAMAGED, "its member %s comes after the manifest", name);
    if (pack->names.count == PACK_MAX_MEMBERS)
        return error_set(err, ERROR_DAMAGED, "it has more than %d members", PACK_MAX_MEMBERS);

    struct digest named = digest_of_text(name);
    int fresh = digest_set_add(&pack->names, &named, err);
    if (fresh == 0)
        return error_set(err, ERROR_DAMAGED, "it holds %s twice", name);
    if (fresh < 0 || check_zeros(scan, start, err) < 0 ||
        hash_member(scan, key.text, &member, err) < 0)
        return -1;
    scan->end = member.offset + member.body.size;
    scan->has_manifest = member.kind == PACK_MANIFEST;
    if (!scan->has_manifest)
        pack_hash_member(&scan->members_digest, name, &member.body);
    buffer_append_item(&pack->keys, key.text);
    buffer_append(&pack->members, &member, sizeof member);
    return buffer_check(&pack->keys, err) < 0 ? -1 : buffer_check(&pack->members, err);
}

static int add_members(struct pack_scan *scan, struct error *err)
{
    struct archive_entry *header;
    int result = ARCHIVE_FATAL;
    /* libarchive often reports a failed allocation with another cause, or with none, so errno is
     * consulted. */
    errno = 0;
    if (libarchive.read_support_format_tar(scan->archive) == ARCHIVE_OK &&
        libarchive.read_open_fd(scan->archive, scan->pack->file, 8 * BLOCK) == ARCHIVE_OK)
        while ((result = libarchive.read_next_header(scan->archive, &header)) == ARCHIVE_OK ||
               result == ARCHIVE_WARN)
            if (add_member(scan, header, err) < 0)
                return errno == ENOMEM ? error_memory(err) : -1;
    if (result != ARCHIVE_EOF && errno == ENOMEM)
        return error_memory(err);

    uint64_t next = (scan->end + BLOCK - 1) / BLOCK * BLOCK;
    if (scan->pack->names.count == 0)
        return pack_not_a_bundle(err);
    if (scan->size < next + 2 * BLOCK || scan->size % BLOCK != 0)
        return scan->has_manifest && scan->size > next + 2 * BLOCK
                   ? error_set(err, ERROR_DAMAGED, "it has bytes after its end")
                   : cut_short(err);
    if (result != ARCHIVE_EOF)
        return error_set(err, ERROR_DAMAGED, "a header of its tar is damaged");
    if (!scan->has_manifest && !scan->needs_no_manifest)
        return error_set(err, ERROR_DAMAGED, "it ends without its manifest");
    return check_zeros(scan, scan->size, err);
}

static int scan_file(struct pack *pack, bool needs_no_manifest, struct error *err)
{
    struct stat status;
    if (pack->file < 0 || fstat(pack->file, &status) < 0)
        return error_errno(err, errno, "cannot read it");

    OWNED(scan_free)
    struct pack_scan scan = {.pack = pack,
                             .archive = libarchive_new_reader(err),
                             .size = (uint64_t)status.st_size,
                             .needs_no_manifest = needs_no_manifest};
    if (!scan.archive)
        return -1;
    hasher_start(&scan.members_digest);
    if (add_members(&scan, err) < 0)
        return -1;
    pack->members_digest = hasher_finish(&scan.members_digest);
    return 0;
}

int pack_open(struct pack *pack, const char *path, struct error *err)
{
    pack->file = pack_open_tar(path, err);
    return pack->file < 0 ? -1 : scan_file(pack, false, err);
}

int pack_open_unsigned(struct pack *pack, int file, struct error *err)
{
    pack->file = file;
    return scan_file(pack, true, err);
}
