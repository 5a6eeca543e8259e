/* Recognises Outseal stores among the host's files, so that a store's signing key and database are
 * never mounted or copied into a container. A folder is a store if it has store.db and signing.key,
 * or if its store.db is Outseal's.
 *
 * `own` is the store that this process has open, or NULL. Its database is never opened here, since
 * closing any descriptor of that file would release SQLite's locks on it. */
#pragma once

#include <sys/stat.h>

#include "artifacts/store/store.h"

bool store_detect(const struct store *own, int dir);
/* Whether an open file is a store's database under any name, such as a backup. */
bool store_detect_database(int file, const struct stat *status);
/* Fails if the canonical `path` is a store or a part of one. The error calls it `shown`. */
int store_detect_above(const struct store *own, const char *path, const char *shown,
                       struct error *err);

enum {
    STORE_SEARCH_MAX_NAMES = 5000000,
    STORE_SEARCH_ALL_LEVELS = 256,
};

/* Searches the folder at `path`, and `levels` of folders beneath it, following no link. Returns 1
 * and appends the path of the first store to `found`, or returns 0. It fails if it has read
 * STORE_SEARCH_MAX_NAMES, or if STORE_SEARCH_ALL_LEVELS were not enough. */
int store_detect_beneath(const struct store *own, const char *path, unsigned levels,
                         struct buffer *found, struct error *err);

/* Identifies the key and the database of a store by inode, since a hard link can give either file a
 * name outside the store's folder. */
struct store_files {
    struct stat status[2];
};

struct store_files store_files_of(const struct store *own);
bool store_files_include(const struct store_files *files, const struct stat *status);
