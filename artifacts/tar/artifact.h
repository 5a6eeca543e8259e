/* The canonical tar of what one state adds to another: the same files always give the same bytes.
 * It is stored as its headers and pointers to its file bodies, so that it costs almost no space
 * and the signed bytes come back whatever a later libarchive would write. */
#pragma once

#include "artifacts/tree/diff.h"

/* A stored tar is a series of records: a length and that many literal bytes, or a zero length and
 * the digest of a file body. */
enum {
    TAR_LENGTH_SIZE = 4,
    TAR_MAX_LITERAL = 64 * 1024,
};

/* In both, `before` is NULL for the whole of `after`. */
int tar_store(struct store *store, const struct digest *before, const struct digest *after,
              struct object *tar, struct error *err);
int tar_stream(struct store *store, const struct digest *before, const struct digest *after,
               const struct sink *to, struct error *err);

/* A tar that is not there is damage, with the code ENOENT. */
int tar_read(struct store *store, const struct digest *digest, const struct sink *to,
             struct error *err);

/* Visits the members that a change adds to a tar. A folder's path ends in a slash. `last` carries
 * the latest path from one change to the next, and starts empty. */
typedef int tar_member_visitor(void *context, const char *path, const struct tree_entry *entry,
                               struct error *err);
int tar_visit_members(const struct change *change, struct buffer *last, tar_member_visitor *visit,
                      void *context, struct error *err);
int tar_visit_all(struct store *store, const struct digest *before, const struct digest *after,
                  tar_member_visitor *visit, void *context, struct error *err);

/* A tar's listing is a digest of what its members are, whatever bytes spell their headers. This
 * visitor adds one to a `struct hasher`. */
tar_member_visitor tar_list_member;
/* Reads a stored tar, as tar_read does, and gives its listing. */
int tar_list(struct store *store, const struct digest *digest, struct digest *listing,
             struct error *err);
