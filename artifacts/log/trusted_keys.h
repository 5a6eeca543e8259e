/* Keeps the public keys that a store's owner has trusted or distrusted. They are PEM files in two
 * folders of the store, so that someone who can edit only the database cannot add one. */
#pragma once

#include "artifacts/store/store.h"

enum trusted_keys_folder {
    TRUSTED_KEYS_TRUSTED,
    TRUSTED_KEYS_DISTRUSTED,
};

/* Appends a `struct public_key` for each key in the folder. */
int trusted_keys_load(const struct store *store, enum trusted_keys_folder which,
                      struct buffer *keys, struct error *err);
/* Puts the key in the folder `to`, and removes it from the other folder. The change is durable on
 * return. */
int trusted_keys_move(const struct store *store, enum trusted_keys_folder to,
                      const struct public_key *key, struct error *err);
