/* Getting things out of the store. Each starts from a checked signature, or from a digest that the
 * caller holds, and checks every byte on the way. */
#pragma once

#include "artifacts/tree/diff.h"
#include "artifacts/tree/skipped.h"
#include "broker/channel/ref.h"

/* Returns 0 to go on. Anything else ends the listing, which returns it. */
typedef int listing_visitor(void *context, const char *path, const struct tree_entry *entry,
                            struct error *err);

/* What is in the folder at REF[:PATH], or the one file or link that is there. */
int retrieve_listing(const struct broker *broker, const char *where, listing_visitor *visit,
                     void *context, struct error *err);
/* Fails unless REF:PATH is a plain file, and one that was not pruned or omitted. */
int retrieve_find_file(const struct broker *broker, const char *where, struct location *found,
                       struct error *err);
/* `where` is REF:PATH, or sha256:HEX for a file, log or artifact. */
int retrieve_bytes(const struct broker *broker, const char *where, const struct sink *to,
                   struct error *err);
/* Into an absent or empty folder, which is left so on failure. If `unsafe` is set, links that may
 * lead outside are listed there and not made. */
int retrieve_files(const struct broker *broker, const char *where, const char *folder,
                   struct skipped *unsafe, struct error *err);
int retrieve_tar(const struct broker *broker, const char *ref, bool whole_state,
                 const struct sink *to, struct error *err);
int retrieve_changes(const struct broker *broker, const char *before, const char *after,
                     change_visitor *visit, void *context, struct error *err);
int retrieve_receipt(const struct broker *broker, const char *ref, struct buffer *to,
                     struct error *err);
