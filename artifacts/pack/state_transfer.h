/* Content that is lent to another machine for one run, and the state that comes back.
 *
 * Both travel as packs of objects. What comes back may name only what was lent and what it brings,
 * so knowing a digest gives no one the content, and all that it brings is hashed again. */
#pragma once

#include "artifacts/pack/pack.h"
#include "base/os/dir.h"

/* Zeroed is empty. */
struct transfer_set {
    struct digest_set digests;
    struct buffer objects;  /* of struct object, in the order of the set */
    struct dir_usage usage; /* of its trees, once they are checked out */
};

#define OWNED_TRANSFER_SET OWNED(transfer_set_free) struct transfer_set

void transfer_set_free(struct transfer_set *transfer_set);
int transfer_set_add_object(struct transfer_set *transfer_set, struct store *store,
                            const struct digest *digest, struct error *err);
int transfer_set_add_tree(struct transfer_set *transfer_set, struct store *store,
                          const struct digest *root, struct error *err);

/* Adds its objects to a pack, but for those that the optional `known` has. */
int transfer_set_pack(const struct transfer_set *transfer_set, struct store *store,
                      const struct pack *known, struct pack_writer *writer, struct error *err);

/* Stages the objects of `brought` that the state needs. Fails as damage unless the state is then
 * whole, within a state's limits, and holds no more than `most_bytes`. */
int transfer_set_take_back(const struct transfer_set *lent, struct store *store,
                           struct pack *brought, const struct digest *state, uint64_t most_bytes,
                           struct error *err);
