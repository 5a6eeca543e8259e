/* The canonical tar of what one state adds to another: the same files always give the same bytes.
 * It is stored as its headers and pointers to its file bodies, so that it costs almost no space
 * and the signed bytes come back whatever a later libarchive would write. */
#pragma once

#include "artifacts/object.h"

/* In both, `before` is NULL for the whole of `after`. */
int tar_store(struct store *store, const struct digest *before, const struct digest *after,
              struct object *tar, struct error *err);
int tar_stream(struct store *store, const struct digest *before, const struct digest *after,
               const struct sink *to, struct error *err);

/* A tar that is not there is damage, with the code ENOENT. */
int tar_read(struct store *store, const struct digest *digest, const struct sink *to,
             struct error *err);
