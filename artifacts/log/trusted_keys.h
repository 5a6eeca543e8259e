/* The keys that the store's owner trusts, and those that they no longer do: two folders of PEM
 * files in the store, beside its database and never in it. */
#pragma once

#include "artifacts/store/store.h"

enum keydir {
    TRUSTED_KEYS_TRUSTED,
    TRUSTED_KEYS_DISTRUSTED,
};

/* Appends a `struct public_key` for each. */
int trusted_keys_load(const struct store *store, enum keydir which, struct buffer *keys,
                      struct error *err);
/* Puts the key in one folder and takes it out of the other. Durable on return. */
int trusted_keys_move(const struct store *store, enum keydir to, const struct public_key *key,
                      struct error *err);
