/* What prune entries have signed: which entries each released. A released entry keeps its receipt,
 * its lists, its network log and the nodes of its trees. Its files, artifact, inputs, logs and
 * the values of its variables go, unless something that is kept has the same content. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Adds the list to the request of a new prune. `released` is an array of entries' digests. */
int prunes_describe(struct store *store, struct entry *prune, const struct buffer *released,
                    struct error *err);
typedef int pruned_entry_visitor(void *context, const struct digest *entry, struct error *err);
/* Visits the digest of each entry that the prune released. */
int prunes_visit(struct store *store, const struct entry *prune, pruned_entry_visitor *visit,
                 void *context, struct error *err);

/* Within the transaction that logs a prune: adds it to the index. */
int prunes_file(struct store *store, const struct entry *prune, struct error *err);
/* Asks the index, which proves nothing. Returns 1, or 0 if it has no prune of that entry. */
int prunes_look_up(struct store *store, const struct digest *entry, struct digest *prune,
                   struct error *err);

/* Zeroed is empty. */
struct prunes {
    struct digest_set added;
    struct digest_set released;
};

void prunes_free(struct prunes *prunes);
/* Takes in a prune of the store's own log, whose signature has been checked. */
int prunes_add(struct prunes *prunes, struct store *store, const struct entry *prune,
               struct error *err);
