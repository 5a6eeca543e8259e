/* Sends the content that a run needs to another machine, and checks the state that comes back. A
 * state is made of the trees of files that the run left. In both directions the content
 * travels as a tar of stored objects (see pack.h).
 *
 * The returned state may name only objects that were sent or that come back with it. So the other
 * machine cannot gain access to other content of the store by naming its digest. Every object that
 * comes back is hashed again. */
#pragma once

#include "artifacts/pack/pack.h"
#include "base/os/dir.h"

/* Holds the objects to be sent. A zeroed set is empty. */
struct transfer_set {
    struct digest_set digests;
    struct buffer objects;  /* a struct object for each digest, in the same order */
    struct dir_usage usage; /* what the set's trees take once they are checked out */
};

#define OWNED_TRANSFER_SET OWNED(transfer_set_free) struct transfer_set

void transfer_set_free(struct transfer_set *transfer_set);
int transfer_set_add_object(struct transfer_set *transfer_set, struct store *store,
                            const struct digest *digest, struct error *err);
int transfer_set_add_tree(struct transfer_set *transfer_set, struct store *store,
                          const struct digest *root, struct error *err);

/* Adds the set's objects to a pack, except for those in `known`, which may be NULL. */
int transfer_set_pack(const struct transfer_set *transfer_set, struct store *store,
                      const struct pack *known, struct pack_writer *writer, struct error *err);

/* Copies into the store the objects of `returned` that one tree of a state needs, and takes the
 * tree's size from `bytes_left`. Reports damage unless the tree is then complete, is within the
 * limits of a tree, and is no larger than `bytes_left` was. */
int transfer_set_receive_state(const struct transfer_set *sent, struct store *store,
                               struct pack *returned, const struct digest *state,
                               uint64_t *bytes_left, struct error *err);
