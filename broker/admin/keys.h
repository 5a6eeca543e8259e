/* The store's own key, and the keys of others that it takes bundles from. */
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
/* Appends a `struct known_key` for each: the store's own from the newest, then the rest. */
int keys_list(const struct broker *broker, struct buffer *known, struct error *err);

/* Hands the log to a new key, and deletes the old secret. Fills two zeroed entries. */
int keys_rotate(const struct broker *broker, struct entry halves[static 2], struct error *err);

/* `which` is the path of a PEM file, or the id of a key in the list. Appends a `struct known_key`
 * for each key that it names, as it stands afterwards. */
int keys_set_trust(const struct broker *broker, const char *which, bool trusted,
                   struct buffer *changed, struct error *err);

json_t *keys_describe(const struct known_key *known);
/* The store's present key, with the form of it that checks a checkpoint. */
json_t *keys_describe_keeper(const struct public_key *key, const char *origin); /* of that log */
int keys_describe_own(const struct broker *broker, json_t **out, struct error *err);
/* Appends the present key as PEM, or `all` that its log has had but for the distrusted. */
int keys_write_pem(const struct broker *broker, bool all, struct buffer *to, struct error *err);
