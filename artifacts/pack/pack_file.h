/* Turns what the user gave as a bundle into a plain tar file, whose members can be read in place.
 */
#pragma once

#include "base/error.h"

/* Returns a descriptor, or -1. `path` is "-" for stdin. A pipe is copied to a temporary file, and
 * so is what a compressed file holds: at most 1 GiB, or 100 times the file's size if that is more.
 */
int pack_open_tar(const char *path, struct error *err);
int pack_not_a_bundle(struct error *err); /* fails so */
