/* The store's signing key, and its replacement.
 *
 * A new key is written under a name of its own, then logged, and only then moved over signing.key.
 * So the log says which key is the store's, and whoever finds that key still waiting, after a crash
 * or in a race, does the move. */
#include <fcntl.h>
#include <stdio.h>

#include "artifacts/store/store_private.h"

struct waiting_name {
    char text[sizeof STORE_KEY "." + 16];
};

static struct waiting_name waiting_name(const char *key_id)
{
    struct waiting_name name;
    struct digest digest = digest_of_text(key_id);
    snprintf(name.text, sizeof name.text, STORE_KEY ".%.16s", digest_hex(&digest).text);
    return name;
}

/* Leaves `id` empty if the log is. */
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

static bool holds(const struct store *store, const struct key_id *id)
{
    return !id->text[0] || public_key_is(key_public(store->key), id);
}

int store_key(struct store *store, const struct signing_key **key, struct error *err)
{
    struct key_id wanted;
    if (last_signer(store, &wanted, err) < 0 || (!store->key && load(store, err) < 0))
        return -1;
    if (!holds(store, &wanted)) {
        /* The old secret goes only once the rotation is sure to outlast a power cut. */
        if (store_sync(store, err) < 0)
            return -1;
        if (renameat(store->dir, waiting_name(wanted.text).text, store->dir, STORE_KEY) == 0)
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
    return key_save(*key, store->dir, waiting_name(id.text).text, err);
}

void store_unstage_key(struct store *store, const struct signing_key *key)
{
    unlinkat(store->dir, waiting_name(public_key_id(key_public(key)).text).text, 0);
}
