/* Provides one set of accessors for the three trees of files that an entry, the signed record of a
 * run or another operation, starts from and ends with. The trees are the outbox (the container's
 * working folder), the home (its home folder) and the root (the changes that runs have made to the
 * image). Together they are called a state.
 *
 * A bundle, which is a file of exported entries, may leave out a home or a root. A new entry that
 * builds on such a state still signs the missing tree's digest, so that the chain of entries is
 * unbroken. The entry also signs that the tree was omitted, so that its absence is not mistaken for
 * damage. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Returns "outbox", "home" or "root". */
const char *state_tree_name(enum state_tree tree);
/* Reverses state_tree_name. A NULL name means the outbox. */
int state_tree_parse(const char *name, enum state_tree *tree, struct error *err);
/* Returns what messages put before the path of a file of the tree. */
const char *state_tree_label(enum state_tree tree);

/* These return the tree that the entry ended with, and the tree that it started from. */
struct optional_digest state_tree_of(const struct entry *entry, enum state_tree tree);
struct optional_digest state_tree_before(const struct entry *entry, enum state_tree tree);
bool state_tree_equal(struct optional_digest a, struct optional_digest b);
bool state_tree_changed(const struct entry *entry, enum state_tree tree);
/* Returns whether `digest` names the entry's home or its root. */
bool state_tree_is_home_or_root(const struct entry *entry, const struct digest *digest);

/* Returns the digest from which the tree's files are read. An absent tree reads as an empty one. */
struct digest state_tree_files(const struct entry *entry, enum state_tree tree);
/* Returns the same for the files that the entry started with. */
struct digest state_tree_files_before(const struct entry *entry, enum state_tree tree);
/* Returns whether the results of those two functions differ. */
bool state_tree_was_written(const struct entry *entry, enum state_tree tree);

/* Returns whether the entry ends with the same omitted tree that it started from. */
bool state_tree_is_omitted(const struct entry *entry, enum state_tree tree);
/* Returns whether `digest` names a tree of the entry for which state_tree_is_omitted holds. */
bool state_tree_omits(const struct entry *entry, const struct digest *digest);
/* Returns whether the entry is a run that got an empty home in place of an omitted one. */
bool state_tree_replaced_home(const struct entry *entry);

/* Makes the entry start from, and end with, the home and the root that `from` ends with. The
 * entry, which must have no image yet, also gets the image that the root belongs to. */
void state_tree_inherit(struct entry *entry, const struct entry *from);
