/* Opens and reads git's own files, such as its configuration and index. Hostile code may have put a
 * FIFO, a device or a huge file in the place of any of them, and each of those is refused at
 * once. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/units.h"

#define GIT_MAX_SETTINGS (4 * MIB) /* a configuration or ignore file */
#define GIT_MAX_LOG (256 * MIB)    /* a reflog, FETCH_HEAD and the like */
#define GIT_MAX_INDEX (512 * MIB)

/* Returns 1 with `file` set, or 0 if `path` is absent, a folder or /dev/null, all of which git
 * takes for an empty file. Links are followed. A link to a store's database also counts as
 * empty. */
int gitfile_open(int dir, const char *path, uint64_t limit, int *file, struct error *err);
/* Appends the content of a settings file, and appends nothing if gitfile_open returns 0. */
int gitfile_read(int dir, const char *path, struct buffer *text, struct error *err);
/* Appends the content of an open regular file, which errors call `name`. */
int gitfile_drain(int file, const char *name, uint64_t limit, struct buffer *text,
                  struct error *err);
