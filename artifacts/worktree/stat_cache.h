/* Remembers which digest a file on disk had, so that an untouched one is not read again.
 *
 * Code can forge a file's mtime, but not its ctime. A record holds only while inode, size and ctime
 * are all the same, and only if:
 *  - the ctime was already in the past when the index was settled, so that no later write could
 *    have been given the same one;
 *  - the file system is one where every way of writing is known to move ctime;
 *  - the host has not rebooted, since the files were never synced.
 * A folder's record has the digest of its node. It vouches for which file has which name, and no
 * more. An index is only a short cut. An empty one is always correct. */
#pragma once

#include <sys/stat.h>

#include "artifacts/crypto/digest.h"

struct stat_cache {
    struct buffer records;
    uint32_t *slots; /* a hash table of their numbers, from 1; or NULL */
    size_t mask;
    size_t found; /* the number of the last that was */
};

#define OWNED_STAT_CACHE OWNED(stat_cache_free) struct stat_cache

void stat_cache_free(struct stat_cache *index);
void stat_cache_add(struct stat_cache *index, const struct stat *status,
                    const struct digest *digest);
void stat_cache_append(struct stat_cache *index, const struct stat_cache *more);
/* Makes the added records ready for look-up. Nothing may be writing to their files. `dir` is a
 * folder on their file system, whose times are used to read its clock. */
void stat_cache_settle(struct stat_cache *index, int dir);
bool stat_cache_find(struct stat_cache *index, const struct stat *status, struct digest *digest);
/* Whether every file and folder beneath `dir` has a record, and so is as it was when that was
 * added. A link needs none: it cannot be changed, and replacing it changes its folder. */
bool stat_cache_covers(struct stat_cache *index, int dir);
/* Once an index has been lent, which fails for want of memory, each thread may borrow a view of it
 * for stat_cache_find. A view is not freed. Both take NULL. */
bool stat_cache_lend(struct stat_cache *index);
struct stat_cache stat_cache_borrow(const struct stat_cache *index);

/* A failure of either just leaves the next index empty. */
void stat_cache_save(const struct stat_cache *index, int dir, const char *name);
void stat_cache_load(struct stat_cache *index, int dir, const char *name);

bool stat_cache_trusts(int dir);
