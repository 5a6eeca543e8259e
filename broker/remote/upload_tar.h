/* Packs the host's files as a tar, to upload to a server. The files are chosen by the same rules as
 * when `outseal put` copies files into a local store. A list of the paths that those rules left out
 * is appended after the end of the tar. */
#pragma once

#include <stdio.h>

#include "broker/channel/put.h"

/* `items` is a list of strings, in which each name is followed by its path. An empty name stands
 * for the contents of a folder. Of the options, only `takes_all` and `excluded` count. `tar` gets a
 * temporary file, which the caller closes. */
int upload_tar_pack(const struct buffer *items, const struct put_options *options, FILE **tar,
                    struct error *err);
