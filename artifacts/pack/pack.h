/* Reads and writes packs, the format in which content moves between machines. A pack is a tar of
 * signed log entries, Merkle proofs and stored objects. A bundle, which is the file that exports an
 * entry with its history, is a pack. So is the content that is sent to a remote client, or to the
 * worker that carries out a run in a cluster. An open pack can be read as if it were a store.
 *
 * A pack's members are plain files with names of a few fixed forms. They are read in place and
 * never unpacked, so no name in a pack reaches the file system.
 *
 * A bundle ends with a manifest, which signs one digest over all the other members. The code calls
 * that digest the members digest, and the manifest gives it on the line named `roll`. */
#pragma once

#include "artifacts/store/object.h"

#define PACK_FORMAT_PREFIX "outseal-bundle-"

enum {
    /* This format is written, and every earlier format can still be read. */
    PACK_VERSION = 2,
    /* A reader needs about 200 bytes of memory for each member. */
    PACK_MAX_MEMBERS = 4000000,
};

/* A member is named by its kind and a key. The key is empty, an entry's id, or a digest in hex. */
enum pack_kind {
    PACK_FORMAT,
    PACK_CHECKPOINT,
    PACK_CONSISTENCY,
    PACK_ROTATION,
    PACK_IMPORT,
    PACK_RECEIPT,
    PACK_PROOF,
    PACK_PRUNED,
    PACK_OMITTED, /* only in a pack for a remote read */
    PACK_OBJECT,
    PACK_ARTIFACT,
    PACK_MANIFEST,
    PACK_KINDS,
};

struct pack_name {
    char text[96];
};

struct pack_name pack_name(enum pack_kind kind, const char *key);
/* Splits a member's name into its kind and key. Fails if the name has none of the fixed forms, or
 * if a member of that kind cannot be so large. */
int pack_parse_name(const char *name, uint64_t size, enum pack_kind *kind, struct pack_name *key,
                    struct error *err);
/* Adds a member to the hash that becomes the members digest. */
void pack_hash_member(struct hasher *members_digest, const char *name, const struct object *body);
/* Tells whether the file at `path` begins as a bundle does. */
bool pack_is_at(const char *path);

struct pack_member {
    enum pack_kind kind;
    bool used;  /* set by pack_use and pack_load */
    size_t key; /* the offset of the member's key in the pack's `keys` */
    uint64_t offset;
    /* An object's digest is taken from its name, and is checked only when the object is read. */
    struct object body;
};

struct pack {
    int file;
    unsigned format;
    struct buffer members;
    struct buffer keys;
    struct digest_set names;
    struct digest members_digest;
};

/* Opens a bundle's pack, and reads everything but the bodies of its objects. `pack` must be zeroed,
 * with a `file` of -1. A bundle that is compressed or comes through a pipe is first copied to a
 * temporary file. */
int pack_open(struct pack *pack, const char *path, struct error *err);
/* Opens a pack that needs no manifest, from a plain file. The pack takes ownership of the
 * descriptor. */
int pack_open_unsigned(struct pack *pack, int file, struct error *err);
void pack_close(struct pack *pack);

const char *pack_key(const struct pack *pack, const struct pack_member *member);
bool pack_has(const struct pack *pack, enum pack_kind kind, const char *key);
const struct pack_member *pack_find_object(const struct pack *pack, const struct digest *digest);
/* Finds a member and marks it as used, so the caller must go on to check it. Returns NULL if there
 * is no such member. */
const struct pack_member *pack_use(const struct pack *pack, enum pack_kind kind, const char *key);
/* Gets a member's body, and checks that these are the bytes that went into the members digest. A
 * missing member is reported as damage. */
int pack_load(const struct pack *pack, enum pack_kind kind, const char *key, struct buffer *to,
              struct error *err);
/* Appends bytes of the pack's file without checking them. */
int pack_read(const struct pack *pack, uint64_t offset, size_t size, struct buffer *to,
              struct error *err);

/* An artifact's member holds the digest of its records and its own size, as a line of text. */
void pack_write_artifact(const struct digest *records, uint64_t size, struct buffer *to);

/* Makes a store handle through which the pack's objects, trees and artifacts can be read. Each
 * member that is read is marked as used. The pack must outlive the handle. */
int pack_open_store(struct pack *pack, struct store **store, struct error *err);
/* Makes the pack's objects readable as if they were stored, until this is called with NULL. */
void pack_attach_to_store(struct store *store, const struct pack *pack);

struct pack_writer {
    const struct sink *to;
    struct archive *archive;
    struct digest_set names;
    struct hasher members_digest;
    uint64_t size;
    bool failed;
    struct error *err;
};

/* Takes a zeroed writer. Every later call on the writer must be given the same `err`. */
int pack_writer_open(struct pack_writer *writer, const struct sink *to, struct error *err);
void pack_writer_free(struct pack_writer *writer);
bool pack_writer_has(const struct pack_writer *writer, enum pack_kind kind, const char *key);
/* The next two functions do nothing if the pack already has the member. */
int pack_add(struct pack_writer *writer, enum pack_kind kind, const char *key,
             const struct buffer *body, struct error *err);
int pack_add_object(struct pack_writer *writer, struct store *store, const struct digest *digest,
                    struct error *err);
int pack_writer_finish(struct pack_writer *writer, struct error *err);
