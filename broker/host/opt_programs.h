/* Finds the programs that are installed in /opt for every user, which are those that have a link in
 * a folder of the standard PATH. The `host` image, which gives a container this machine's own
 * programs, includes the whole /opt/NAME folder of such a program if a package installed it. Any
 * other folder may also hold an application's settings and data, so the image includes only the
 * program and the usual parts of an installation, such as bin and lib. */
#pragma once

#include "artifacts/store/store.h"
#include "broker/host/package_records.h"
#include "executor/engine.h"

/* Appends the files and folders that are to be mounted to the list `parts`. Appends to the list
 * `links` the paths around them that may be links to them. */
int opt_programs_find(const struct package_records *records, struct buffer *parts,
                      struct buffer *links, struct file_stamps *stamps, struct error *err);
/* Checks the parts again, since their list may come from a cache, and appends a struct host_mount
 * for each that may be shown to a run of this store. */
void opt_programs_mount(const struct buffer *parts, const struct store *store,
                        struct buffer *mounts);
