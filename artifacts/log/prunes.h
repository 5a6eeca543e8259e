/* Records which log entries a prune has released. An entry is the signed record of one operation,
 * such as a run, and a prune frees disk space by releasing old entries, which allows most of their
 * content to be deleted. The prune is itself an entry, and signs the list that this module writes,
 * reads and indexes, so that the deleted content is not mistaken for damage.
 *
 * A released entry keeps its signed record, its network log, the folder listings of its trees, and
 * any list that was too long for the record, such as a list of arguments. Its files, its tar of
 * changed files, inputs, stdout, stderr and variable values are deleted, unless something that is
 * kept has the same content. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Adds the list to the request of a new prune. `released` is an array of entries' digests. */
int prunes_describe(struct store *store, struct entry *prune, const struct buffer *released,
                    struct error *err);
typedef int pruned_entry_visitor(void *context, const struct digest *entry, struct error *err);
/* Visits the digest of each entry that the prune released. */
int prunes_visit(struct store *store, const struct entry *prune, pruned_entry_visitor *visit,
                 void *context, struct error *err);

/* Adds the released entries to the database's index. Call this within the transaction that logs the
 * prune. */
int prunes_index(struct store *store, const struct entry *prune, struct error *err);
/* Finds the prune that released an entry, according to the unsigned index. Returns 1, or 0 if the
 * index has none. */
int prunes_look_up(struct store *store, const struct digest *entry, struct digest *prune,
                   struct error *err);
