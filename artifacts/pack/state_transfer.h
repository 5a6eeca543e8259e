/* Content that is lent to another machine for one run, and the state that comes back.
 *
 * Both travel as packs of objects. What comes back may name only what was lent and what it brings,
 * so knowing a digest gives no one the content, and all that it brings is hashed again. */
#pragma once

#include "artifacts/pack/pack.h"
#include "base/os/dir.h"

/* Zeroed is empty. */
struct cargo {
    struct digest_set digests;
    struct buffer objects;  /* of struct object, in the order of the set */
    struct dir_usage usage; /* of its trees, once they are checked out */
};

#define OWNED_CARGO OWNED(cargo_free) struct cargo

void cargo_free(struct cargo *cargo);
int cargo_add_object(struct cargo *cargo, struct store *store, const struct digest *digest,
                     struct error *err);
int cargo_add_tree(struct cargo *cargo, struct store *store, const struct digest *root,
                   struct error *err);

/* Adds its objects to a pack, but for those that the optional `known` has. */
int cargo_pack(const struct cargo *cargo, struct store *store, const struct pack *known,
               struct pack_writer *writer, struct error *err);

/* Stages the objects of `brought` that the state needs. Fails as damage unless the state is then
 * whole, within a state's limits, and holds no more than `most_bytes`. */
int cargo_take_back(const struct cargo *lent, struct store *store, struct pack *brought,
                    const struct digest *state, uint64_t most_bytes, struct error *err);
