/* Content that is absent by agreement: a prune released its entry, or the bundle that brought the
 * entry left it out. Asking for it is a mistake with a cure, and not damage. */
#pragma once

#include "artifacts/receipt/entry_content.h"
#include "broker/core/broker.h"

/* Returns 1, or 0. Through a server this is the server's word. */
int missing_content_is_pruned(const struct broker *broker, const struct entry *entry,
                              struct error *err);

/* Returns 1 if the bundle that brought the entry left out this content, and no later one supplied
 * it, or 0. Through a server this too is the server's word. */
int missing_content_is_omitted(const struct broker *broker, const struct entry *entry,
                               const struct digest *content, struct error *err);
/* Sets `parts` to the mask of the entry's parts that have such content. */
int missing_content_find_omitted(const struct broker *broker, const struct entry *entry,
                                 unsigned *parts, struct error *err);

/* Returns whether the state of the entry's parent is withheld from the caller. */
bool missing_content_hides_parent(const struct broker *broker, const struct entry *entry);

/* Both follow a failure to read content of the entry's. If it is absent by agreement, the first
 * returns 0, and the second says why in `err`. Otherwise they yield -1. */
int missing_content_excuse(const struct broker *broker, const struct entry *entry,
                           const struct digest *content, struct error *err);
int missing_content_explain(const struct broker *broker, const struct entry *entry,
                            const struct digest *content, struct error *err);

/* Fails if `item`, of the entry's state or inbox, is or holds such a file. NULL is the whole state.
 * Under a lease, what passes is held. */
int missing_content_check_files(const struct broker *broker, const struct entry *entry,
                                const struct tree_entry *item, struct error *err);
