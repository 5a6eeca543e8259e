/* Records what came into the store when a bundle, which is a file of another store's signed log
 * entries, was imported. The import is itself an entry of this store's log, and signs two lists:
 * the entries that the bundle held, and the content that they refer to but that the bundle omitted.
 * This module writes, reads and caches the lists, so that a check can tell whether a foreign entry
 * belongs here, and whether missing content is damage. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Caches the lists of the imports that have been read. A zeroed cache is empty. `added` holds the
 * imports' digests, and the other sets hold each import's digest paired with each item of its
 * list. */
struct imports {
    struct digest_set added;
    struct digest_set brought;
    struct digest_set omitted;
};

void imports_free(struct imports *imports);

/* Adds both lists to the request of a new import. `links` is an array of struct entry_link, and
 * `omitted` is an array of digests. */
int imports_describe(struct store *store, struct entry *import, const struct buffer *links,
                     const struct buffer *omitted, struct error *err);
/* Appends a `struct entry_link` for each entry that the import brought. */
int imports_list(struct store *store, const struct entry *import, struct buffer *links,
                 struct error *err);

/* Checks both lists of an import, and adds the entries that it brought to `brought`. This serves a
 * bundle, where it does not matter which import brought an entry. Many imports may name the same
 * list, so the set `read` records the lists that can be skipped. */
int imports_collect(struct store *store, const struct entry *import, struct digest_set *read,
                    struct digest_set *brought, struct error *err);

/* Adds an import to the cache. The caller must have checked the import's signature. */
int imports_add(struct imports *imports, struct store *store, const struct entry *import,
                struct error *err);
bool imports_has(const struct imports *imports, const struct digest *import);
bool imports_brought(const struct imports *imports, const struct digest *import,
                     const struct digest *entry);
bool imports_omitted(const struct imports *imports, const struct digest *import,
                     const struct digest *content);
