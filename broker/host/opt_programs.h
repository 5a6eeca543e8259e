/* Finds the programs that are installed in /opt for every user, which are those that have a link in
 * a folder of the standard PATH. The `host` image, which gives a container this machine's own
 * programs, includes the whole /opt/NAME folder of each such program. */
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
