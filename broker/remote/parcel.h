/* The host's files as a tar, to upload. It has what a put keeps: modes, mtimes and links. Any store
 * that turns up is left out, since it holds a key. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

typedef void skip_listener(const char *path, const char *reason);

/* `items` lists a name and then its path, for each. An empty name means a folder's contents, and
 * `follow` applies to those paths alone. `tar` has no name, and is the caller's to close. */
int parcel_pack(const struct buffer *items, bool follow, skip_listener *on_skip, FILE **tar,
                struct error *err);
