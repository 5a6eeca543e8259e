/* Packs the host's files as a tar, to upload. They are chosen by the same walk as for a local put,
 * and the tar is followed by the list of what that walk left out. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

/* `items` lists a name and then its path, for each. An empty name means a folder's contents.
 * `takes_all` is as in `struct scan`. `tar` has no name, and is the caller's to close. */
int upload_tar_pack(const struct buffer *items, bool takes_all, FILE **tar, struct error *err);
