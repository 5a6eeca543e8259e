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

struct index {
    struct buffer records;
    uint32_t *slots; /* a hash table of their numbers, from 1; or NULL */
    size_t mask;
    size_t found; /* the number of the last that was */
};

#define OWNED_INDEX OWNED(index_free) struct index

void index_free(struct index *index);
void index_add(struct index *index, const struct stat *status, const struct digest *digest);
void index_append(struct index *index, const struct index *more);
/* Makes the added records ready for look-up. Nothing may be writing to their files. `dir` is a
 * folder on their file system, whose times are used to read its clock. */
void index_settle(struct index *index, int dir);
bool index_find(struct index *index, const struct stat *status, struct digest *digest);
/* Whether every file and folder beneath `dir` has a record, and so is as it was when that was
 * added. A link needs none: it cannot be changed, and replacing it changes its folder. */
bool index_covers(struct index *index, int dir);
/* Once an index has been lent, which fails for want of memory, each thread may borrow a view of it
 * for index_find. A view is not freed. Both take NULL. */
bool index_lend(struct index *index);
struct index index_borrow(const struct index *index);

/* A failure of either just leaves the next index empty. */
void index_save(const struct index *index, int dir, const char *name);
void index_load(struct index *index, int dir, const char *name);

bool index_trusts(int dir);
