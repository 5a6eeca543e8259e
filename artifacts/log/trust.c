#include "artifacts/log/trust.h"

#include "artifacts/log/imports.h"
#include "artifacts/log/log.h"
#include "artifacts/log/prunes.h"
#include "artifacts/log/trusted_keys.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/receipt/statement.h"

/* These keys and rotations are loaded only on meeting an entry that the store's current key did not
 * sign. */
struct loaded_keys {
    bool loaded;
    /* The size in bytes of the list of rotations shows when another process has added a
     * rotation. */
    size_t listed;
    struct buffer signers; /* the keys whose entries are accepted */
    struct buffer distrusted;
    struct buffer log_keys; /* every key that the log has had, trusted or not */
    struct key_id present;  /* signing.key; empty if there is none, or keys were given */
    /* This is the key of a log with no rotation. It is `present`, or else the first signer that was
     * met. */
    struct key_id sole;
    struct rotations own;
    struct rotations imported;
    struct merkle_tree rotated_log; /* the log, up to its last rotation */
};

struct trust {
    struct store *store;
    struct buffer given;
    struct loaded_keys keys;
    struct imports imports;
    struct digest_set prunes;   /* the prunes whose lists have been read */
    struct digest_set released; /* the entries that those lists name */
};

static void keys_free(struct loaded_keys *keys)
{
    buffer_free(&keys->signers);
    buffer_free(&keys->distrusted);
    buffer_free(&keys->log_keys);
    rotations_free(&keys->own);
    rotations_free(&keys->imported);
    merkle_free(&keys->rotated_log);
    *keys = (struct loaded_keys){0};
}

int trust_open(struct store *store, const struct keyring *given, struct trust **trust,
               struct error *err)
{
    *trust = calloc(1, sizeof **trust);
    if (!*trust)
        return error_memory(err);
    (*trust)->store = store;
    buffer_append(&(*trust)->given, given->keys, given->count * sizeof *given->keys);
    return buffer_check(&(*trust)->given, err);
}

void trust_close(struct trust *trust)
{
    if (!trust)
        return;
    buffer_free(&trust->given);
    keys_free(&trust->keys);
    imports_free(&trust->imports);
    digest_set_free(&trust->prunes);
    digest_set_free(&trust->released);
    free(trust);
}

bool trust_is_pinned(const struct trust *trust)
{
    return trust->given.size > 0;
}

static int load_rotation(struct store *store, const struct digest *digest, struct loaded_keys *keys,
                         struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_RECEIPT receipt = {0};
    struct rotation half;
    if (log_fetch(store, digest, &entry, &receipt, err) < 0 ||
        rotation_open(&receipt, &entry, &half, err) < 0)
        return -1;
    if (entry.imported)
        return rotations_add(&keys->imported, &half, err);
    if (log_load_tree(store, entry.log_index + 1, &keys->rotated_log, err) < 0 ||
        log_check_place(&keys->rotated_log, &entry, err) < 0)
        return -1;
    return rotations_add(&keys->own, &half, err);
}

/* Loads the keys that are trusted without reference to the database. A store that lacks its secret
 * key can still be read with keys that were given or trusted. */
static int load_roots(struct trust *trust, struct buffer *roots, struct key_id *own,
                      struct error *err)
{
    const struct signing_key *key = NULL;
    buffer_append(roots, trust->given.data, trust->given.size);
    if (roots->size == 0 && trusted_keys_load(trust->store, TRUSTED_KEYS_TRUSTED, roots, err) < 0)
        return -1;
    if (store_key(trust->store, &key, err) < 0)
        return roots->size > 0 ? 0 : -1;
    buffer_append(roots, key_public(key), sizeof(struct public_key));
    if (trust->given.size == 0)
        *own = public_key_id(key_public(key));
    return 0;
}

/* Each rotation is signed by both of its keys, so one trusted key in the chain vouches for the
 * rest. */
static int choose_log_keys(struct loaded_keys *keys, const struct buffer *roots, struct error *err)
{
    struct keyring known = keyring_of(roots);
    if (rotations_check_chain(&keys->own, &keys->log_keys, err) < 0)
        return -1;
    struct keyring chain = keyring_of(&keys->log_keys);
    if (chain.count == 0) {
        BUFFER_EACH (const struct public_key, key, roots)
            if (!keys->present.text[0] || public_key_is(key, &keys->present))
                keyring_add(&keys->log_keys, key);
        return 0;
    }
    if (keys->present.text[0] && !public_key_is(&chain.keys[chain.count - 1], &keys->present))
        return error_set(err, ERROR_DAMAGED,
                         "the log's rotations do not end in signing.key; put its newest key back");
    BUFFER_EACH (const struct public_key, key, &keys->log_keys)
        if (keyring_has(&known, key))
            return 0;
    buffer_truncate(&keys->log_keys, 0);
    return 0;
}

static int choose_signers(struct trust *trust, struct buffer *roots, struct error *err)
{
    struct loaded_keys *keys = &trust->keys;
    buffer_append(&keys->signers, trust->given.data, trust->given.size);
    if (trust->given.size > 0)
        return 0;
    if (trusted_keys_load(trust->store, TRUSTED_KEYS_DISTRUSTED, &keys->distrusted, err) < 0)
        return -1;
    struct keyring distrusted = keyring_of(&keys->distrusted);
    if (keys->present.text[0])
        buffer_append(roots, keys->log_keys.data, keys->log_keys.size);
    BUFFER_EACH (const struct public_key, key, roots)
        if (!keyring_has(&distrusted, key))
            keyring_add(&keys->signers, key);
    return 0;
}

static int load_once(struct trust *trust, const struct buffer *listed, struct error *err)
{
    struct loaded_keys *keys = &trust->keys;
    OWNED_BUFFER roots = {0};
    keys_free(keys);
    if (load_roots(trust, &roots, &keys->present, err) < 0)
        return -1;
    keys->sole = keys->present;
    BUFFER_EACH (const struct digest, digest, listed)
        if (load_rotation(trust->store, digest, keys, err) < 0)
            return error_wrap(err, "the rotation %.19s", digest_name(digest).text);
    if (choose_log_keys(keys, &roots, err) < 0 || choose_signers(trust, &roots, err) < 0)
        return -1;
    keys->loaded = !roots.failed && !keys->log_keys.failed && !keys->signers.failed;
    return keys->loaded ? 0 : error_memory(err);
}

/* Loads the keys again until the list of rotations stops changing, because a rotation also replaces
 * the key on disk. */
static int load_keys(struct trust *trust, struct error *err)
{
    int result = 0;
    for (bool tried = false;; tried = true) {
        OWNED_BUFFER listed = {0};
        if (log_list_rotations(trust->store, &listed, err) < 0)
            return -1;
        if (listed.size == trust->keys.listed && (tried || trust->keys.loaded))
            return result;
        result = load_once(trust, &listed, err);
        trust->keys.listed = listed.size;
    }
}

int trust_view(struct trust *trust, struct trust_view *view, struct error *err)
{
    struct loaded_keys *keys = &trust->keys;
    if (load_keys(trust, err) < 0)
        return -1;
    *view = (struct trust_view){.signers = keyring_of(&keys->signers),
                                .distrusted = keyring_of(&keys->distrusted),
                                .log_keys = keyring_of(&keys->log_keys),
                                .own = &keys->own,
                                .imported = &keys->imported};
    return 0;
}

int trust_check_signer(struct trust *trust, uint64_t index, const struct key_id *signer,
                       struct error *err)
{
    struct loaded_keys *keys = &trust->keys;
    if (!keys->loaded && load_keys(trust, err) < 0)
        return -1;
    if (!keys->sole.text[0])
        keys->sole = *signer;
    return rotations_check_signer(&keys->own, &keys->sole, index, signer, err);
}

static int check_logged(struct trust *trust, const struct entry *entry, struct error *err)
{
    const struct merkle_tree *rotated_log = &trust->keys.rotated_log;
    if (trust_check_signer(trust, entry->log_index, &entry->signer, err) < 0)
        return -1;
    return entry->log_index < rotated_log->size ? log_check_place(rotated_log, entry, err) : 0;
}

static int check_brought(struct trust *trust, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY import = {0};
    if (!imports_has(&trust->imports, &entry->import) &&
        (trust_read_record(trust, &entry->import, &import, NULL, err) < 0 ||
         imports_add(&trust->imports, trust->store, &import, err) < 0))
        return error_wrap(err, "its import");
    if (!imports_brought(&trust->imports, &entry->import, &entry->self.digest))
        return error_set(err, ERROR_DAMAGED, "it is filed under an import that did not bring it");
    return 0;
}

static int check_imported(struct trust *trust, const struct entry *entry, struct error *err)
{
    return check_brought(trust, entry, err) < 0
               ? -1
               : rotations_check_claim(&trust->keys.imported, entry, err);
}

static int open_fetched(struct trust *trust, bool as_record, const struct digest *digest,
                        const struct receipt *receipt, struct entry *entry, struct error *err)
{
    /* This is the usual case, and its cost does not grow with the log or the number of keys. */
    const struct signing_key *own;
    if (trust->given.size == 0 && !entry->imported && store_key(trust->store, &own, err) == 0 &&
        public_key_is(key_public(own), &receipt->signer))
        return receipt_open_as(receipt, &(struct keyring){.keys = key_public(own), .count = 1},
                               digest, entry, err);

    struct trust_view view;
    if (as_record && entry->imported)
        return error_set(err, ERROR_DAMAGED, "it is filed as imported, and should be in the log");
    if (trust_view(trust, &view, err) < 0)
        return -1;

    /* An entry by a distrusted key is checked in full before it is refused, so that damage is not
     * mistaken for distrust. */
    bool distrusted = !as_record && keyring_find(&view.distrusted, &receipt->signer);
    const struct keyring *keys = as_record    ? &view.log_keys
                                 : distrusted ? &view.distrusted
                                              : &view.signers;
    if (receipt_open_as(receipt, keys, digest, entry, err) < 0 ||
        (entry->imported ? check_imported : check_logged)(trust, entry, err) < 0)
        return -1;
    return distrusted ? keyring_refuse_distrusted(&receipt->signer, err) : 0;
}

static int read_entry(struct trust *trust, bool as_record, const struct digest *digest,
                      struct entry *entry, struct receipt *receipt, struct error *err)
{
    OWNED_RECEIPT own = {0};
    receipt = receipt ? receipt : &own;
    if (log_fetch(trust->store, digest, entry, receipt, err) == 0 &&
        open_fetched(trust, as_record, digest, receipt, entry, err) == 0)
        return 0;
    return err->kind == ERROR_DAMAGED
               ? error_wrap(err, "the receipt %.19s", digest_name(digest).text)
               : -1;
}

int trust_read(struct trust *trust, const struct digest *digest, struct entry *entry,
               struct receipt *receipt, struct error *err)
{
    return read_entry(trust, false, digest, entry, receipt, err);
}

int trust_read_record(struct trust *trust, const struct digest *digest, struct entry *entry,
                      struct receipt *receipt, struct error *err)
{
    return read_entry(trust, true, digest, entry, receipt, err);
}

int trust_read_brought(struct trust *trust, const struct digest *digest, struct entry *entry,
                       struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    if (log_fetch(trust->store, digest, entry, &receipt, err) < 0 ||
        buffer_check(&receipt.statement, err) < 0)
        return -1;
    entry->self.digest = receipt_digest(&receipt.statement);
    if (!entry->imported || !digest_equal(&entry->self.digest, digest))
        return error_set(err, ERROR_DAMAGED, "its receipt was changed");
    return check_brought(trust, entry, err) < 0 ? -1
                                                : statement_decode(&receipt.statement, entry, err);
}

int trust_read_rotation(struct trust *trust, const struct digest *digest, struct entry *entry,
                        struct receipt *receipt, struct error *err)
{
    struct rotation half;
    if (log_fetch(trust->store, digest, entry, receipt, err) < 0)
        return -1;
    return rotation_open(receipt, entry, &half, err);
}

bool trust_omits(const struct trust *trust, const struct entry *entry, const struct digest *content)
{
    return state_tree_omits(entry, content) ||
           (entry->imported && imports_omitted(&trust->imports, &entry->import, content));
}

static int add_released(void *set, const struct digest *entry, struct error *err)
{
    return digest_set_add(set, entry, err);
}

int trust_is_pruned(struct trust *trust, const struct entry *entry, struct error *err)
{
    const struct digest *own = entry->imported ? &entry->import : &entry->self.digest;
    OWNED_ENTRY prune = {0};
    struct digest filed;
    int found = prunes_look_up(trust->store, own, &filed, err);
    if (found <= 0)
        return found;
    if (!digest_set_has(&trust->prunes, &filed) &&
        (trust_read_record(trust, &filed, &prune, NULL, err) < 0 ||
         log_check_indexes(trust->store, &prune, err) < 0 ||
         prunes_visit(trust->store, &prune, add_released, &trust->released, err) < 0 ||
         digest_set_add(&trust->prunes, &prune.self.digest, err) < 0)) {
        err->code = 0; /* ENOENT would mean that content is missing */
        return error_wrap(err, "its prune");
    }
    if (!digest_set_has(&trust->released, own))
        return error_set(err, ERROR_DAMAGED, "it is filed under a prune that did not release it");
    return 1;
}
