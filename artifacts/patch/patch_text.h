/* Writes the change between two stored trees of files as a patch that `git apply` accepts,
 * including binary files, links and executable bits. */
#pragma once

#include "artifacts/patch/selection.h"
#include "base/units.h"

/* Both versions of a file are in memory while they are compared. */
#define PATCH_MAX_FILE_BYTES (256 * MIB)

/* Writes nothing if any file is too large. */
int patch_text_write(const struct patch *patch, const struct sink *to, struct error *err);
/* Appends the part of a patch that is about one path. */
int patch_text_append(struct store *store, const struct patch_change *change, struct buffer *to,
                      struct error *err);
