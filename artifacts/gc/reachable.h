/* The rows of content that can be reached from some digests, and so must stay. It costs about 100
 * bytes for each chunk and folder. */
#pragma once

#include "artifacts/store/content.h"

/* Set `store` and zero the rest. */
struct reachable {
    struct store *store;
    struct digest_set objects; /* and chunks */
    struct digest_set tars;
    struct digest_set folders;  /* that are in, with their files */
    struct digest_set outlines; /* and those whose nodes are */
    struct digest_set damaged;  /* the folders and objects in or beneath which damage was found */
};

#define OWNED_REACHABLE OWNED(reachable_free) struct reachable

void reachable_free(struct reachable *reach);

/* An object or a tar need not be there. But if a folder's node or a list of chunks is damaged,
 * there is no telling what it names: all else is added, and then this fails. A tar's files are not
 * added, since a state has them. */
int reachable_add(struct reachable *reach, enum hold kind, const struct digest *digest,
                  struct error *err);
/* The same, but damage is no failure. */
int reachable_add_remains(struct reachable *reach, enum hold kind, const struct digest *digest,
                          struct error *err);
/* Likewise, for a tree's nodes without its files. */
int reachable_add_outline(struct reachable *reach, const struct digest *root, struct error *err);

bool reachable_has(const struct reachable *reach, enum content_table table,
                   const struct digest *digest);
