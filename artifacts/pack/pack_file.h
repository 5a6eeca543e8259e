/* Opens a bundle, which is a tar of history and files that was exported from a store. The bundle
 * may be compressed or come through a pipe, so this module turns it into a plain, seekable file
 * whose members can be read in place. */
#pragma once

#include "base/error.h"

/* Returns a descriptor, or -1. `path` is "-" for stdin. A pipe is copied to a temporary file, and a
 * compressed file is decompressed into one. Decompression stops at 1 GiB, or at 100 times the
 * file's size if that is more. */
int pack_open_tar(const char *path, struct error *err);
/* Sets the error for a file that is not a bundle, and returns -1. */
int pack_not_a_bundle(struct error *err);
