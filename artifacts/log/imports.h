/* What import entries have signed: which foreign entries each brought, and which content of theirs
 * its bundle left out. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Zeroed is empty. Each set holds pairs of an import's digest and another. */
struct imports {
    struct digest_set added;
    struct digest_set brought;
    struct digest_set omitted;
};

void imports_free(struct imports *imports);

/* Adds both lists to the request of a new import. `links` and `omitted` are arrays. */
int imports_describe(struct store *store, struct entry *import, const struct buffer *links,
                     const struct buffer *omitted, struct error *err);
/* Appends a `struct entry_link` for each entry that the import brought. */
int imports_list(struct store *store, const struct entry *import, struct buffer *links,
                 struct error *err);

/* For a bundle, where it does not matter which import brought an entry. Checks both lists, and adds
 * the entries to `brought`. Many imports may name one list, so those in `read` are passed over. */
int imports_pool(struct store *store, const struct entry *import, struct digest_set *read,
                 struct digest_set *brought, struct error *err);

/* Takes in an import whose signature has been checked. */
int imports_add(struct imports *imports, struct store *store, const struct entry *import,
                struct error *err);
bool imports_has(const struct imports *imports, const struct digest *import);
bool imports_brought(const struct imports *imports, const struct digest *import,
                     const struct digest *entry);
bool imports_omitted(const struct imports *imports, const struct digest *import,
                     const struct digest *content);
