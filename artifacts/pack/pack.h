/* The tar that holds a bundle. Its members are plain files with names of a few fixed forms, and are
 * read where they lie: nothing is ever unpacked, so no name in it reaches the file system.
 *
 * The roll is a digest over every member but the manifest, which comes last and signs it. */
#pragma once

#include "artifacts/store/object.h"

#define PACK_FORMAT_PREFIX "outseal-bundle-"

enum {
    PACK_VERSION = 2, /* the format that is written; every earlier format is read too */
    /* A reader holds about 200 bytes for each. */
    PACK_MAX_MEMBERS = 4000000,
};

/* A member is named by its kind and a key: nothing, an entry's id, or a digest in hex. */
enum pack_kind {
    PACK_FORMAT,
    PACK_CHECKPOINT,
    PACK_CONSISTENCY,
    PACK_ROTATION,
    PACK_IMPORT,
    PACK_RECEIPT,
    PACK_PROOF,
    PACK_PRUNED,
    PACK_OMITTED, /* only in an excerpt */
    PACK_OBJECT,
    PACK_ARTIFACT,
    PACK_MANIFEST,
    PACK_KINDS,
};

struct pack_name {
    char text[96];
};

struct pack_name pack_name(enum pack_kind kind, const char *key);
/* Fails on any other name, or if a member of that kind cannot be so large. `key` gets the key. */
int pack_parse_name(const char *name, uint64_t size, enum pack_kind *kind, struct pack_name *key,
                    struct error *err);
void pack_add_to_roll(struct hasher *roll, const char *name, const struct object *body);
/* Whether a file begins as a bundle does. */
bool pack_is_at(const char *path);

struct pack_member {
    enum pack_kind kind;
    bool used;  /* by pack_use or pack_load */
    size_t key; /* where it begins, in `keys` */
    uint64_t offset;
    struct object body; /* for an object, the digest is still its name's claim */
};

struct pack {
    int file;
    unsigned format;
    struct buffer members;
    struct buffer keys;
    struct digest_set names;
    struct digest roll;
};

/* Reads all but the objects' bodies. Takes a pack that is zeroed, with a `file` of -1. A bundle
 * that is compressed or comes through a pipe is first copied to a temporary file. */
int pack_open(struct pack *pack, const char *path, struct error *err);
/* The same for an excerpt, which has no manifest, in a plain file that the pack now owns. */
int pack_open_excerpt(struct pack *pack, int file, struct error *err);
void pack_close(struct pack *pack);

const char *pack_key(const struct pack *pack, const struct pack_member *member);
bool pack_has(const struct pack *pack, enum pack_kind kind, const char *key);
const struct pack_member *pack_find_object(const struct pack *pack, const struct digest *digest);
/* For a caller that goes on to check the member, which is marked as used. NULL if there is none. */
const struct pack_member *pack_use(const struct pack *pack, enum pack_kind kind, const char *key);
/* Gives the very bytes that went into the roll. A member that is not there is damage. */
int pack_load(const struct pack *pack, enum pack_kind kind, const char *key, struct buffer *to,
              struct error *err);
/* Appends bytes of the file, unchecked. */
int pack_read(const struct pack *pack, uint64_t offset, size_t size, struct buffer *to,
              struct error *err);

/* An artifact's member holds the digest of its records and its own size, as a line of text. */
void pack_write_artifact(const struct digest *records, uint64_t size, struct buffer *to);
/* Returns 1, or 0 if it has none with that digest. */
int pack_read_artifact(const struct pack *pack, const struct digest *digest, struct digest *records,
                       uint64_t *size, struct error *err);

/* Makes a store handle through which the pack's objects, trees and artifacts can be read. Each
 * member that is read is marked as used. The pack must outlive the handle. */
int store_open_pack(struct pack *pack, struct store **store, struct error *err);
/* Makes the pack's objects readable as if they were stored, until this is called with NULL. */
void store_underlay(struct store *store, const struct pack *pack);

struct pack_writer {
    const struct sink *to;
    struct archive *archive;
    struct digest_set names;
    struct hasher roll;
    uint64_t size;
    bool failed;
    struct error *err;
};

/* Takes a zeroed writer. All of its calls must be given the same `err`. */
int pack_writer_open(struct pack_writer *writer, const struct sink *to, struct error *err);
void pack_writer_free(struct pack_writer *writer);
bool pack_writer_has(const struct pack_writer *writer, enum pack_kind kind, const char *key);
/* Both do nothing if the member is there already. */
int pack_add(struct pack_writer *writer, enum pack_kind kind, const char *key,
             const struct buffer *body, struct error *err);
int pack_add_object(struct pack_writer *writer, struct store *store, const struct digest *digest,
                    struct error *err);
int pack_writer_finish(struct pack_writer *writer, struct error *err);
