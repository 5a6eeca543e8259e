#include "broker/admin/keys.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/crypto/signed_note.h"
#include "artifacts/log/log.h"
#include "artifacts/log/trusted_keys.h"
#include "artifacts/receipt/checkpoint.h"
#include "artifacts/receipt/json_values.h"
#include "broker/channel/seal.h"
#include "broker/core/log_merkle.h"
#include "broker/retention/writer_lease.h"

const char *keys_role_name(enum key_role role)
{
    static const char *const names[] = {"own", "retired", "trusted", "distrusted"};
    return names[role];
}

static const struct known_key *find(const struct buffer *known, const struct public_key *key)
{
    BUFFER_EACH (const struct known_key, item, known)
        if (public_key_equal(&item->key, key))
            return item;
    return NULL;
}

static void add(struct buffer *known, const struct public_key *key, enum key_role role,
                const struct keyring *distrusted)
{
    role = role != KEY_OWN && keyring_has(distrusted, key) ? KEY_DISTRUSTED : role;
    if (!find(known, key))
        buffer_append(known, &(struct known_key){.key = *key, .role = role},
                      sizeof(struct known_key));
}

int keys_list(const struct broker *broker, struct buffer *known, struct error *err)
{
    OWNED_BUFFER trusted = {0};
    OWNED_BUFFER distrusted = {0};
    if (trusted_keys_load(broker->store, TRUSTED_KEYS_TRUSTED, &trusted, err) < 0 ||
        trusted_keys_load(broker->store, TRUSTED_KEYS_DISTRUSTED, &distrusted, err) < 0)
        return -1;
    struct keyring barred = keyring_of(&distrusted);

    /* A store that was copied without its secret key has no key of its own. */
    const struct signing_key *own;
    struct trust_view view = {0};
    if (store_key(broker->store, &own, err) == 0 && trust_view(broker->trust, &view, err) < 0)
        return -1;
    for (size_t i = view.log_keys.count; i-- > 0;)
        add(known, &view.log_keys.keys[i], i == view.log_keys.count - 1 ? KEY_OWN : KEY_RETIRED,
            &barred);
    buffer_append(&trusted, distrusted.data, distrusted.size);
    BUFFER_EACH (const struct public_key, key, &trusted)
        add(known, key, KEY_TRUSTED, &barred);
    return buffer_check(&trusted, err) < 0 ? -1 : buffer_check(known, err);
}

int keys_rotate(const struct broker *broker, struct entry halves[static 2], struct error *err)
{
    OWNED_LEASE lease = {0};
    struct trust_view view;
    /* Reading an old entry will depend on the earlier rotations and the log beneath them, so both
     * are checked before the old key is deleted. */
    OWNED_LOG_MERKLE log_merkle = {0};
    if (log_check_signer(broker->store, err) < 0 || log_merkle_load(broker, &log_merkle, err) < 0 ||
        trust_view(broker->trust, &view, err) < 0 || lease_begin(broker, &lease, err) < 0)
        return -1;
    for (struct entry *half = halves; half < halves + 2; half++) {
        entry_start(half, ENTRY_KEY, store_origin(broker->store));
        half->request = seal_request(broker, half);
        if (tree_save_empty(broker->store, &half->parent_state, err) < 0 ||
            seal_state(broker, half, &half->parent_state, NULL, NULL, err) < 0)
            return -1;
    }
    return log_append_rotation(broker->store, halves, err);
}

static int choose(const struct buffer *known, const char *which, struct buffer *keys,
                  struct error *err)
{
    if (strncmp(which, KEY_ID_PREFIX, strlen(KEY_ID_PREFIX)) != 0)
        return public_keys_load(AT_FDCWD, which, keys, err);
    BUFFER_EACH (const struct known_key, item, known)
        if (strcmp(public_key_id(&item->key).text, which) == 0)
            keyring_add(keys, &item->key);
    if (keys->size == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "'outseal key ls' has no key %s; give its PEM file, or its whole id",
                         which);
    return 0;
}

int keys_set_trust(const struct broker *broker, const char *which, bool trusted,
                   struct buffer *changed, struct error *err)
{
    OWNED_BUFFER known = {0};
    OWNED_BUFFER keys = {0};
    if (store_check_ours(broker->store, err) < 0 || keys_list(broker, &known, err) < 0 ||
        choose(&known, which, &keys, err) < 0)
        return -1;
    BUFFER_EACH (const struct public_key, key, &keys) {
        const struct known_key *item = find(&known, key);
        if (!trusted && item && item->role == KEY_OWN)
            return error_set(err, ERROR_INVALID,
                             "%s is this store's own key; retire it with 'outseal key rotate'",
                             public_key_id(key).text);
    }
    BUFFER_EACH (const struct public_key, key, &keys)
        if (trusted_keys_move(broker->store,
                              trusted ? TRUSTED_KEYS_TRUSTED : TRUSTED_KEYS_DISTRUSTED, key,
                              err) < 0)
            return -1;
    buffer_truncate(&known, 0);
    if (keys_list(broker, &known, err) < 0)
        return -1;
    BUFFER_EACH (const struct public_key, key, &keys) {
        const struct known_key *item = find(&known, key);
        if (item)
            buffer_append(changed, item, sizeof *item);
    }
    return buffer_check(changed, err);
}

json_t *keys_describe(const struct known_key *known)
{
    OWNED_BUFFER pem = {0};
    public_key_pem(&known->key, &pem);
    return json_pack("{ss ss ss}", "id", public_key_id(&known->key).text, "role",
                     keys_role_name(known->role), "pem", pem.failed ? NULL : pem.data);
}

json_t *keys_describe_log_key(const struct public_key *key, const char *origin)
{
    OWNED_BUFFER name = {0};
    OWNED_BUFFER verifier = {0};
    buffer_printf(&name, CHECKPOINT_NAME_PREFIX "%s", origin);
    signed_note_append_verifier(&verifier, buffer_text(&name), key);
    json_t *out = keys_describe(&(struct known_key){.key = *key, .role = KEY_OWN});
    value_set(&out, "verifier", name.failed || verifier.failed ? NULL : json_string(verifier.data));
    return out;
}

int keys_describe_own(const struct broker *broker, bool all, json_t **description,
                      struct buffer *pem, struct error *err)
{
    struct trust_view view;
    const struct signing_key *key;
    if (trust_view(broker->trust, &view, err) < 0 || store_key(broker->store, &key, err) < 0)
        return -1;
    struct keyring keys =
        all ? view.log_keys : (struct keyring){.keys = key_public(key), .count = 1};
    for (size_t i = keys.count; i-- > 0;)
        if (!keyring_has(&view.distrusted, &keys.keys[i]))
            public_key_pem(&keys.keys[i], pem);
    *description = keys_describe_log_key(key_public(key), store_origin(broker->store));
    return *description ? buffer_check(pem, err) : error_memory(err);
}
