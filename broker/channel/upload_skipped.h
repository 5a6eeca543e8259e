/* Writes and reads the list of paths that a client left out of an upload, such as git-ignored
 * files. The server signs the list in its record of the upload, as the `skipped` field, so that
 * record has the same list as after a local `outseal put`.
 *
 * The list is appended after the end of the uncompressed tar. There it cannot be confused with one
 * of the user's files, and other programs that read tars ignore it. The list is a series of strings
 * that each end in a NUL. The first string is the number of paths that were left out, and the rest
 * are pairs of a path and a reason. The list is followed by its size in bytes, as a four-byte
 * big-endian number, and then by the text "outseal-skipped". */
#pragma once

#include "artifacts/tar/blob.h"
#include "artifacts/tree/skipped.h"

/* Appends the list to a finished tar, unless nothing was left out. */
int upload_skipped_write(const struct skipped *skipped, int tar, struct error *err);
/* Fills an empty `skipped`, if the upload ends in a list. */
int upload_skipped_read(const struct blob *upload, struct skipped *skipped, struct error *err);
