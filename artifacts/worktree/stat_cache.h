/* Remembers which digest a file on disk had, so that an untouched file is not read again. The cache
 * only saves time, and an empty cache is always correct.
 *
 * Hostile code can forge a file's mtime, but not its ctime. So a record is valid only while the
 * inode, size and ctime are all the same, and only under these conditions:
 *  - The ctime was already in the past when stat_cache_finish was called, so that no later write
 *    could have been given the same ctime.
 *  - The file system is one on which every way of writing is known to change the ctime.
 *  - The host has not rebooted, since the files were never synced.
 *
 * A folder's record has the digest of the folder's tree node. It proves only that the same files
 * have the same names, and not that those files are unchanged. */
#pragma once

#include <sys/stat.h>

#include "artifacts/crypto/digest.h"

struct stat_cache {
    struct buffer records;
    uint32_t *slots; /* a hash table of record numbers, counted from 1, or NULL */
    size_t mask;
    size_t found; /* the number of the record that was found last */
};

#define OWNED_STAT_CACHE OWNED(stat_cache_free) struct stat_cache

void stat_cache_free(struct stat_cache *cache);
void stat_cache_add(struct stat_cache *cache, const struct stat *status,
                    const struct digest *digest);
void stat_cache_append(struct stat_cache *cache, const struct stat_cache *more);
/* Drops the added records that cannot be trusted, and makes the rest ready for look-up. Nothing may
 * be writing to their files. `dir` is a folder on the same file system, whose times are updated in
 * order to read that file system's clock. */
void stat_cache_finish(struct stat_cache *cache, int dir);
/* These two functions take the place of stat_cache_finish if the files may be in use. Read the
 * clock before the files, and add no record for a file that has a writer (see live_file.h). */
struct timespec stat_cache_clock(int dir);
void stat_cache_finish_at(struct stat_cache *cache, struct timespec clock);
bool stat_cache_find(struct stat_cache *cache, const struct stat *status, struct digest *digest);
/* Whether every file and folder beneath `dir` has a valid record, and so is unchanged. A link needs
 * no record, because it cannot be edited, and replacing it changes its folder. */
bool stat_cache_covers(struct stat_cache *cache, int dir);
/* The first function builds the hash table, and returns false if memory runs out. After that, each
 * thread may take its own view of the cache for stat_cache_find. A view is not freed. Both
 * functions accept NULL. */
bool stat_cache_build_table(struct stat_cache *cache);
struct stat_cache stat_cache_view(const struct stat_cache *cache);

/* If saving or loading fails, the loaded cache is simply empty. */
void stat_cache_save(const struct stat_cache *cache, int dir, const char *name);
void stat_cache_load(struct stat_cache *cache, int dir, const char *name);

/* Whether every write changes the ctime on the folder's file system. */
bool stat_cache_trusts(int dir);
