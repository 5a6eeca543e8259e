/* Carries the list of what a client left out of an upload to the server, which signs it as the
 * entry's `skipped`, just as a local put would.
 *
 * The list travels as one more file at the top of the tar. Its name ends in the digest of its own
 * content, so no file of the user's is taken for it by accident. The content is a series of strings
 * that each end in a NUL: how many paths were left out, and then a path and a reason for each one
 * that is listed. */
#pragma once

#include "artifacts/skipped.h"
#include "artifacts/tree.h"

void upload_list_encode(const struct skipped *skipped, struct buffer *name, struct buffer *content);
/* If an uploaded `tree` has a list, this reads it and changes `tree` to one without that file. */
int upload_list_extract(struct store *store, struct digest *tree, struct skipped *skipped,
                        struct error *err);
