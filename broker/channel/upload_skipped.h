/* Carries the list of what a client left out of an upload to the server, which signs it as the
 * entry's `skipped`, just as a local put would.
 *
 * The list follows the end of a plain tar, where no file of the user's can be taken for it and
 * where other readers of tars do not look. It is a series of strings that each end in a NUL: how
 * many paths were left out, and then a path and a reason for each one that is listed. After it come
 * its size, in four bytes with the highest first, and the text "outseal-skipped". */
#pragma once

#include "artifacts/tar/blob.h"
#include "artifacts/tree/skipped.h"

/* Appends the list to a finished tar, unless nothing was left out. */
int upload_skipped_write(const struct skipped *skipped, int tar, struct error *err);
/* Fills an empty `skipped`, if the upload ends in a list. */
int upload_skipped_read(const struct blob *upload, struct skipped *skipped, struct error *err);
