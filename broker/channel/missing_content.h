/* Decides whether content that the store lacks was left out on purpose, or was lost through damage,
 * and checks that files are present before they are read or built on.
 *
 * Content is missing on purpose if its entry, the signed record of one step, was pruned to free
 * space, or was imported from a bundle (another store's export) that omitted the content. If a
 * bundle omitted a home folder or the changes to an image, those files also count as omitted in the
 * later entries that inherit them.
 *
 * A remote client has no log in which to look up what was pruned or omitted. It reads from a
 * "partial store", which is a tar that the server sends with the objects that one request needs
 * (see broker/view/remote_read_pack.h). The client takes both facts from that tar, where they are
 * not signed. */
#pragma once

#include "artifacts/receipt/entry_content.h"
#include "broker/core/broker.h"

/* Returns 1 if the entry was pruned, and 0 if it was not. */
int missing_content_is_pruned(const struct broker *broker, const struct entry *entry,
                              struct error *err);

/* Returns 1 if the bundle that brought the entry omitted this content and no later bundle supplied
 * it. Returns 0 otherwise. */
int missing_content_is_omitted(const struct broker *broker, const struct entry *entry,
                               const struct digest *content, struct error *err);
/* Sets `parts` to the mask of the entry's parts that have omitted content. */
int missing_content_find_omitted(const struct broker *broker, const struct entry *entry,
                                 unsigned *parts, struct error *err);

/* Returns whether the state of the entry's parent is withheld from the caller. */
bool missing_content_hides_parent(const struct broker *broker, const struct entry *entry);

/* Call this after a failure to read the entry's `content`. Returns 0 if the content is missing on
 * purpose, and -1 otherwise. */
int missing_content_tolerate(const struct broker *broker, const struct entry *entry,
                             const struct digest *content, struct error *err);
/* Call this after the same kind of failure. It always returns -1, and if the content is missing on
 * purpose it replaces the error with the reason. */
int missing_content_explain(const struct broker *broker, const struct entry *entry,
                            const struct digest *content, struct error *err);
/* Works like missing_content_explain, after a failure to read a node of one of the entry's
 * trees. */
int missing_content_explain_node(const struct broker *broker, const struct entry *entry,
                                 enum state_tree tree, struct error *err);

/* Fails if `item` is a file that is missing on purpose, or is a folder that contains such a file.
 * The item belongs to the entry's state or inbox, and NULL means the whole state. Under a lease,
 * the item is also held. */
int missing_content_check_files(const struct broker *broker, const struct entry *entry,
                                const struct tree_entry *item, struct error *err);
/* Does the same for an item of any one of the entry's trees. */
int missing_content_check_in_tree(const struct broker *broker, const struct entry *entry,
                                  enum state_tree tree, const struct tree_entry *item,
                                  struct error *err);
/* Checks the entry's home or root before a new entry builds on it, and holds the tree under a
 * lease. Returns 1 if a bundle left out any of the tree, and 0 if the tree is whole or the entry
 * has none. Fails if the tree was pruned. Damage is left for whatever reads the tree to find. */
int missing_content_check_tree(const struct broker *broker, const struct entry *entry,
                               enum state_tree tree, struct error *err);
/* Gives a new entry its parent's home and root, and notes in the entry which of them a bundle left
 * out. Fails if either was pruned. */
int missing_content_inherit(const struct broker *broker, struct entry *entry,
                            const struct entry *parent, struct error *err);
