/* Reads what a step left in the store: its files, listings of them, their differences from another
 * step's, tars, and its signed record. Each read starts from a checked signature or from a digest
 * that the caller gave, and checks every byte that it returns. The `tree` argument says whether to
 * read the step's working folder (the outbox), its home folder or its changes to the image. */
#pragma once

#include "artifacts/tree/diff.h"
#include "artifacts/tree/skipped.h"
#include "broker/channel/ref.h"

/* Returns 0 to continue. Any other value ends the listing, and becomes its result. */
typedef int listing_visitor(void *context, const char *path, const struct tree_entry *entry,
                            struct error *err);

/* Visits the entries of the folder at REF[:PATH], or the one file or link at that path. */
int retrieve_listing(const struct broker *broker, const char *where, enum state_tree tree,
                     listing_visitor *visit, void *context, struct error *err);
/* Fails unless REF:PATH is a plain file that was not pruned or omitted. */
int retrieve_find_file(const struct broker *broker, const char *where, enum state_tree tree,
                       struct location *found, struct error *err);
/* Fails if the location has a file that was pruned or omitted. */
int retrieve_check_kept(const struct broker *broker, const struct location *found,
                        struct error *err);
/* `where` is REF:PATH, or sha256:HEX for a file, log or artifact. */
int retrieve_bytes(const struct broker *broker, const char *where, enum state_tree tree,
                   const struct sink *to, struct error *err);
/* Writes the files at REF[:PATH] into an absent or empty folder, and restores the folder on
 * failure. If `unsafe` is set, links that may lead outside the folder are listed there instead of
 * being made. */
int retrieve_files(const struct broker *broker, const char *where, enum state_tree tree,
                   const char *folder, struct skipped *unsafe, struct error *err);
/* Refuses a request for the artifact of a home or a root, which have none. */
int retrieve_check_tar(bool whole_state, enum state_tree tree, struct error *err);
/* Writes the entry's artifact, or with `whole_state` a tar of all the files of the tree. */
int retrieve_tar(const struct broker *broker, const char *ref, bool whole_state,
                 enum state_tree tree, const struct sink *to, struct error *err);
/* Visits what differs between two REFs. If `before` is NULL, visits what `after` itself changed. */
int retrieve_changes(const struct broker *broker, const char *before, const char *after,
                     enum state_tree tree, change_visitor *visit, void *context, struct error *err);
int retrieve_receipt(const struct broker *broker, const char *ref, struct buffer *to,
                     struct error *err);
