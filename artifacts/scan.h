/* From files on disk to a stored tree. Links are recorded and never followed, and what has no place
 * in a state (FIFOs, sockets, devices, attributes, setuid bits) is listed as skipped. */
#pragma once

#include "artifacts/screen.h"
#include "artifacts/skipped.h"
#include "base/dir.h"

/* Stores an outbox that no process is using, making readable whatever its code locked away. Files
 * in `known` are not read; `seen` gets a record of every file that is now as the state says.
 * What `screen` finds a secret in is skipped, and the parent's file or link stays in its place.
 * `usage` gets what the state holds. */
int scan_outbox(struct store *store, int dir, const struct index *known, struct index *seen,
                const struct screen *screen, struct skipped *skipped, struct digest *state,
                struct dir_usage *usage, struct error *err);

/* Stores a file or folder of the caller's, changing nothing in it. The store itself is left out
 * wherever it turns up, since it holds the key. The item is called `name`, and an empty name means
 * a folder's contents; `follow` applies to `path` alone. */
int scan_host_path(struct store *store, const char *path, const char *name, bool follow,
                   struct skipped *skipped, struct tree_item *item, struct error *err);
