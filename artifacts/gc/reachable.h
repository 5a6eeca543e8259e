/* Carries out the mark phase of garbage collection. Starting from the digests of the files, tars
 * and folders that must be kept, it collects the digests of all the stored content that they are
 * made of. sweep.h then deletes the rest. The result takes about 100 bytes of memory for each chunk
 * and folder. */
#pragma once

#include "artifacts/store/content.h"

/* Set `store` and zero the rest. */
struct reachable {
    struct store *store;
    struct digest_set objects; /* includes chunks */
    struct digest_set tars;
    struct digest_set folders;  /* the folders that were added with their files */
    struct digest_set outlines; /* the folders of which only the nodes were added */
    struct digest_set damaged;  /* the folders and objects in or beneath which damage was found */
};

#define OWNED_REACHABLE OWNED(reachable_free) struct reachable

void reachable_free(struct reachable *reach);

/* Adds an object, a tar or a tree. An object or a tar need not exist. If a folder's node or a list
 * of chunks is damaged, what it names is unknown, so the function adds everything else and then
 * fails. A tar's files are not added, because a state holds them. */
int reachable_add(struct reachable *reach, enum hold kind, const struct digest *digest,
                  struct error *err);
/* Works like reachable_add, but does not fail because of damage. */
int reachable_add_tolerant(struct reachable *reach, enum hold kind, const struct digest *digest,
                           struct error *err);
/* Adds a tree's nodes without its files, and does not fail because of damage. */
int reachable_add_nodes(struct reachable *reach, const struct digest *root, struct error *err);

bool reachable_has(const struct reachable *reach, enum content_table table,
                   const struct digest *digest);
