#include "artifacts/pack/pack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "artifacts/receipt/receipt.h"
#include "base/units.h"

enum key_form {
    KEY_NONE,
    KEY_ID,
    KEY_DIGEST,
};

static const struct {
    const char *prefix;
    enum key_form key;
    const char *suffix;
    uint64_t max_size;
} forms[PACK_KINDS] = {
    [PACK_FORMAT] = {"format", KEY_NONE, "", 64},
    [PACK_CHECKPOINT] = {"checkpoint", KEY_NONE, "", KIB},
    [PACK_CONSISTENCY] = {"consistency", KEY_NONE, "", 4 * KIB},
    [PACK_ROTATION] = {"rotations/", KEY_ID, ".json", 16 * KIB},
    [PACK_IMPORT] = {"imports/", KEY_ID, ".json", RECEIPT_MAX},
    [PACK_RECEIPT] = {"receipts/", KEY_ID, ".json", RECEIPT_MAX},
    [PACK_PROOF] = {"proofs/", KEY_ID, ".tlog-proof", 4 * KIB},
    [PACK_PRUNED] = {"pruned/", KEY_ID, "", 0},
    [PACK_OMITTED] = {"omitted/", KEY_DIGEST, "", 0},
    [PACK_OBJECT] = {"objects/", KEY_DIGEST, "", INT64_MAX},
    [PACK_ARTIFACT] = {"artifacts/", KEY_DIGEST, "", 128},
    [PACK_MANIFEST] = {"manifest", KEY_NONE, "", KIB},
};

struct pack_name pack_name(enum pack_kind kind, const char *key)
{
    struct pack_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", forms[kind].prefix, key, forms[kind].suffix);
    return name;
}

static bool is_key(enum key_form form, const char *key)
{
    if (form == KEY_ID)
        return entry_id_is_valid(key);
    size_t digits = form == KEY_DIGEST ? 2 * sizeof(struct digest) : 0;
    return strspn(key, "0123456789abcdef") == digits && !key[digits];
}

int pack_parse_name(const char *name, uint64_t size, enum pack_kind *kind, struct pack_name *key,
                    struct error *err)
{
    const char *slash = strchr(name, '/');
    const char *start = slash ? slash + 1 : "";
    snprintf(key->text, sizeof key->text, "%.*s", (int)strcspn(start, "."), start);
    for (*kind = 0; *kind < PACK_KINDS; ++*kind) {
        if (!is_key(forms[*kind].key, key->text) ||
            strcmp(pack_name(*kind, key->text).text, name) != 0)
            continue;
        if (size > forms[*kind].max_size)
            return error_set(err, ERROR_DAMAGED, "its member %s is larger than the limit of %s",
                             name, units_size(forms[*kind].max_size).text);
        return 0;
    }
    return error_set(err, ERROR_DAMAGED, "it holds '%s', which is no part of a bundle", name);
}

void pack_hash_member(struct hasher *members_digest, const char *name, const struct object *body)
{
    char line[sizeof(struct pack_name) + 96];
    int size = snprintf(line, sizeof line, "%s %" PRIu64 " %s\n", digest_hex(&body->digest).text,
                        body->size, name);
    hasher_add(members_digest, line, (size_t)size);
}

bool pack_is_at(const char *path)
{
    char start[1024];
    OWNED_FD file = open(path, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
           io_read(file, start, sizeof start) == sizeof start &&
           strncmp(start, forms[PACK_FORMAT].prefix, sizeof start) == 0 &&
           memmem(start, sizeof start, PACK_FORMAT_PREFIX, strlen(PACK_FORMAT_PREFIX));
}

void pack_close(struct pack *pack)
{
    fd_close(&pack->file);
    buffer_free(&pack->members);
    buffer_free(&pack->keys);
    digest_set_free(&pack->names);
}

const char *pack_key(const struct pack *pack, const struct pack_member *member)
{
    return pack->keys.data + member->key;
}

static struct pack_member *find(const struct pack *pack, enum pack_kind kind, const char *key)
{
    struct digest name = digest_of_text(pack_name(kind, key).text);
    ssize_t number = digest_set_find(&pack->names, &name);
    return number < 0 ? NULL : (struct pack_member *)pack->members.data + number;
}

bool pack_has(const struct pack *pack, enum pack_kind kind, const char *key)
{
    return find(pack, kind, key);
}

const struct pack_member *pack_find_object(const struct pack *pack, const struct digest *digest)
{
    return find(pack, PACK_OBJECT, digest_hex(digest).text);
}

const struct pack_member *pack_use(const struct pack *pack, enum pack_kind kind, const char *key)
{
    struct pack_member *member = find(pack, kind, key);
    if (member)
        member->used = true;
    return member;
}

int pack_read(const struct pack *pack, uint64_t offset, size_t size, struct buffer *to,
              struct error *err)
{
    char *room = buffer_extend(to, size);
    if (!room)
        return error_memory(err);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(pack->file, room + done, size - done, (off_t)(offset + done));
        if (got < 0)
            return error_errno(err, errno, "cannot read it");
        if (got == 0)
            return error_set(err, ERROR_DAMAGED, "it is cut short; copy it again");
        done += (size_t)got;
    }
    return 0;
}

int pack_load(const struct pack *pack, enum pack_kind kind, const char *key, struct buffer *to,
              struct error *err)
{
    const struct pack_member *member = pack_use(pack, kind, key);
    if (!member)
        return error_set(err, ERROR_DAMAGED, "the bundle lacks %s", pack_name(kind, key).text);
    if (pack_read(pack, member->offset, member->body.size, to, err) < 0)
        return -1;
    struct digest actual = digest_of(to->data, to->size);
    if (!digest_equal(&actual, &member->body.digest))
        return error_set(err, ERROR_DAMAGED, "the bundle changed while it was being read");
    return 0;
}

void pack_write_artifact(const struct digest *records, uint64_t size, struct buffer *to)
{
    buffer_printf(to, "%s %" PRIu64 "\n", digest_hex(records).text, size);
}

/* Returns 1, or 0 if the pack has no artifact with that digest. */
static int source_find_artifact(const void *pack, const struct digest *digest,
                                struct digest *records, uint64_t *size, struct error *err)
{
    OWNED_BUFFER line = {0};
    struct digest_text key = digest_hex(digest);
    if (!pack_has(pack, PACK_ARTIFACT, key.text))
        return 0;
    if (pack_load(pack, PACK_ARTIFACT, key.text, &line, err) < 0)
        return -1;
    OWNED_BUFFER again = {0};
    struct digest_text hex;
    char digits[20];
    if (sscanf(buffer_text(&line), "%64s %19[0-9]", hex.text, digits) == 2 &&
        digest_parse(hex.text, records)) {
        *size = strtoull(digits, NULL, 10);
        pack_write_artifact(records, *size, &again);
    }
    if (again.size == 0 || again.size != line.size || strcmp(again.data, line.data) != 0)
        return error_set(err, ERROR_DAMAGED, "%s is malformed",
                         pack_name(PACK_ARTIFACT, key.text).text);
    return 1;
}

static bool locate(const struct pack_member *member, struct object_extent *extent)
{
    if (member)
        *extent = (struct object_extent){.offset = member->offset, .size = member->body.size};
    return member;
}

static bool source_use(const void *pack, const struct digest *digest, struct object_extent *extent)
{
    return locate(pack_use(pack, PACK_OBJECT, digest_hex(digest).text), extent);
}

static bool source_find(const void *pack, const struct digest *digest, struct object_extent *extent)
{
    return locate(pack_find_object(pack, digest), extent);
}

static int source_read(const void *pack, uint64_t offset, size_t size, struct buffer *to,
                       struct error *err)
{
    return pack_read(pack, offset, size, to, err);
}

int pack_open_store(struct pack *pack, struct store **store, struct error *err)
{
    struct object_source source = {.find = source_use,
                                   .read = source_read,
                                   .find_artifact = source_find_artifact,
                                   .context = pack};
    return store_open_source(source, store, err);
}

/* Several threads may read through the store, so members are not marked as used. */
void pack_attach_to_store(struct store *store, const struct pack *pack)
{
    struct object_source source = {.find = source_find, .read = source_read, .context = pack};
    store_set_source(store, pack ? source : (struct object_source){0});
}
