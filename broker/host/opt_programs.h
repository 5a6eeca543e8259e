/* Finds the programs that are installed in /opt for every user. Such a program has a link in a
 * folder of the standard PATH, and the `host` image has the whole of its folder, /opt/NAME. */
#pragma once

#include "artifacts/store/store.h"
#include "broker/host/file_stamps.h"
#include "executor/engine.h"

/* Appends one link for each such folder to the list `links`, and the folder to `folders`. */
int opt_programs_find(struct buffer *links, struct buffer *folders, struct file_stamps *stamps,
                      struct error *err);
/* Checks a link from that list again, since the list may come from a cache. Returns whether the
 * link's folder may be shown to a run of this store, and if so fills a zeroed mount. */
bool opt_programs_mount(const char *link, const struct store *store, struct host_mount *mount);
