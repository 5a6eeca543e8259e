/* Loads the store's signing key, and replaces the key during a rotation.
 *
 * A new key is written under a temporary name, then logged, and only then renamed over signing.key.
 * So the log says which key is the store's. Any process that finds the logged key still under its
 * temporary name, after a crash or in a race, does the rename. */
#include <stdio.h>

#include "artifacts/store/store_private.h"

struct staged_key_name {
    char text[sizeof STORE_KEY "." + 16];
};

static struct staged_key_name staged_key_name(const char *key_id)
{
    struct staged_key_name name;
    struct digest digest = digest_of_text(key_id);
    snprintf(name.text, sizeof name.text, STORE_KEY ".%.16s", digest_hex(&digest).text);
    return name;
}

/* Leaves `id` empty if the log is empty. */
static int last_signer(struct store *store, struct key_id *id, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT key_id FROM log LEFT JOIN entries ON digest = entry "
                         "ORDER BY position DESC LIMIT 1",
                         "");
    snprintf(id->text, sizeof id->text, "%s", found > 0 ? db_column_text(row, 0) : "");
    return found;
}

static int load(struct store *store, struct error *err)
{
    struct signing_key *key;
    int loaded = key_load(store->dir, STORE_KEY, &key, err);
    if (loaded < 0 && err->code == ENOMEM)
        return -1;
    if (loaded < 0)
        return error_set(err, ERROR_REFUSED,
                         "the store at %s: %s; put its own key back, readable by you alone, or "
                         "just to read it, 'outseal key trust' its public key",
                         store->path, err->message);
    key_free(store->key);
    store->key = key;
    return 0;
}

int store_key(struct store *store, const struct signing_key **key, struct error *err)
{
    struct key_id wanted;
    if (last_signer(store, &wanted, err) < 0 || (!store->key && load(store, err) < 0))
        return -1;
    if (wanted.text[0] && !public_key_is(key_public(store->key), &wanted)) {
        /* The old key is replaced only once the rotation is sure to survive a power cut. */
        if (store_sync(store, err) < 0)
            return -1;
        if (renameat(store->dir, staged_key_name(wanted.text).text, store->dir, STORE_KEY) == 0)
            fsync(store->dir);
        if (load(store, err) < 0)
            return -1;
    }
    *key = store->key;
    return 0;
}

int store_stage_key(struct store *store, struct signing_key **key, struct error *err)
{
    if (key_generate(key, err) < 0)
        return -1;
    struct key_id id = public_key_id(key_public(*key));
    return key_save(*key, store->dir, staged_key_name(id.text).text, err);
}

void store_unstage_key(struct store *store, const struct signing_key *key)
{
    unlinkat(store->dir, staged_key_name(public_key_id(key_public(key)).text).text, 0);
}
