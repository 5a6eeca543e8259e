/* Decompresses xz within a limit of memory. A stream states the size of its own dictionary, up to
 * 4 GiB, and libarchive's filter would allocate any such size for a few bytes of hostile input. */
#pragma once

#include <stdbool.h>

#include "artifacts/tar/blob.h"

struct xz_reader;

bool xz_is_compressed(const struct blob *blob);
/* Reading shortens `input`, which must outlive the reader. `reader` starts as NULL. Call
 * xz_close even if this fails. */
int xz_open(struct blob *input, struct xz_reader **reader, struct error *err);
/* Returns how many bytes it wrote, which is 0 only at the end, or -1. */
ssize_t xz_read(struct xz_reader *reader, void *to, size_t room, struct error *err);
void xz_close(struct xz_reader *reader);
