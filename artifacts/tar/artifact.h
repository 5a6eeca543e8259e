/* Stores, streams and reads artifacts. An artifact is a tar of the files that were added or changed
 * between two stored trees, such as a run's working folder before and after the run. The tar is
 * canonical, which means that the same files always give the same bytes. The module also lists the
 * members that an artifact should have, so that it can be checked against the two trees.
 *
 * An artifact is stored as its tar headers and pointers to its file bodies, so it takes almost no
 * space. Because the headers are stored, reading an artifact returns exactly the bytes that were
 * signed, even if a later version of libarchive would write the headers differently. */
#pragma once

#include "artifacts/tree/diff.h"

/* A stored artifact is a series of records. Each record is a length followed by that many literal
 * bytes, or a zero length followed by the digest of a file body. */
enum {
    ARTIFACT_LENGTH_SIZE = 4,
    ARTIFACT_MAX_LITERAL = 64 * 1024,
};

/* In the next two functions, `before` may be NULL, which gives a tar of all of `after`. */
int artifact_store(struct store *store, const struct digest *before, const struct digest *after,
                   struct object *tar, struct error *err);
int artifact_stream(struct store *store, const struct digest *before, const struct digest *after,
                    const struct sink *to, struct error *err);

/* Writes a stored artifact to `to`, and checks its digest. A missing artifact is damage, with the
 * code ENOENT. */
int artifact_read(struct store *store, const struct digest *digest, const struct sink *to,
                  struct error *err);

/* Visits the members that one change adds to an artifact, including folders above it that are not
 * yet there. A folder's path ends in a slash. `last` carries the latest path from one change to the
 * next, and starts empty. */
typedef int artifact_member_visitor(void *context, const char *path, const struct tree_entry *entry,
                                    struct error *err);
int artifact_visit_members(const struct change *change, struct buffer *last,
                           artifact_member_visitor *visit, void *context, struct error *err);
/* Visits every member of the artifact between two states. */
int artifact_visit_all(struct store *store, const struct digest *before, const struct digest *after,
                       artifact_member_visitor *visit, void *context, struct error *err);

/* An artifact's listing is a digest of its members' names, modes and contents, which does not
 * depend on how the headers are encoded. This visitor adds one member to the `struct hasher` that
 * is its context. */
artifact_member_visitor artifact_hash_member;
/* Reads and checks a stored artifact, and gives its listing. */
int artifact_hash_listing(struct store *store, const struct digest *digest, struct digest *listing,
                          struct error *err);
