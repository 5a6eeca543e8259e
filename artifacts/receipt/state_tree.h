/* Gives one way to reach any of the three trees of files that an entry starts from and ends with:
 * its outbox, its home and its root.
 *
 * A bundle may leave out a home or a root. An entry that builds on such a state still signs the
 * tree's digest, so that the lineage stays whole. The entry also signs that the tree was omitted,
 * which is what tells the tree's absence from damage. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Returns "outbox", "home" or "root". */
const char *state_tree_name(enum state_tree tree);
/* Reverses state_tree_name. A NULL or empty name means the outbox. */
int state_tree_parse(const char *name, enum state_tree *tree, struct error *err);
/* Returns what messages put before the path of a file of the tree. */
const char *state_tree_label(enum state_tree tree);

/* These return the tree that the entry ended with, and the tree that it started from. */
struct optional_digest state_tree_of(const struct entry *entry, enum state_tree tree);
struct optional_digest state_tree_before(const struct entry *entry, enum state_tree tree);
bool state_tree_equal(struct optional_digest a, struct optional_digest b);
bool state_tree_changed(const struct entry *entry, enum state_tree tree);

/* Returns whether the entry ends with the same omitted tree that it started from. */
bool state_tree_is_omitted(const struct entry *entry, enum state_tree tree);
/* Returns whether `digest` names a tree of the entry for which state_tree_is_omitted holds. */
bool state_tree_omits(const struct entry *entry, const struct digest *digest);

/* Makes the entry start from, and end with, the home and the root that `from` ends with. */
void state_tree_inherit(struct entry *entry, const struct entry *from);
