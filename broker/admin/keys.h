/* Lists, prints and rotates the key with which a store signs its log. It also trusts and distrusts
 * the public keys of other stores, which decides whose exported records this store accepts. */
#pragma once

#include "broker/core/broker.h"

enum key_role {
    KEY_OWN,
    KEY_RETIRED,
    KEY_TRUSTED,
    KEY_DISTRUSTED,
};

struct known_key {
    struct public_key key;
    enum key_role role;
};

const char *keys_role_name(enum key_role role);
/* Appends a `struct known_key` for every key. The store's own keys come first, starting with the
 * newest. */
int keys_list(const struct broker *broker, struct buffer *known, struct error *err);

/* Passes the log to a new key, and deletes the old secret key. Fills two zeroed entries with the
 * halves of the rotation. */
int keys_rotate(const struct broker *broker, struct entry halves[static 2], struct error *err);

/* Trusts or distrusts keys. `which` is the path of a PEM file, or the id of a known key. Appends to
 * `changed` a `struct known_key` with the new role of each key. */
int keys_set_trust(const struct broker *broker, const char *which, bool trusted,
                   struct buffer *changed, struct error *err);

json_t *keys_describe(const struct known_key *known);
/* Describes the current key of the log of `origin`, including the form of the key that verifies
 * checkpoints. */
json_t *keys_describe_log_key(const struct public_key *key, const char *origin);
/* Describes the store's current key, and appends it to `pem`. With `all`, appends every key that
 * the log has had, except for distrusted keys. */
int keys_describe_own(const struct broker *broker, bool all, json_t **description,
                      struct buffer *pem, struct error *err);
