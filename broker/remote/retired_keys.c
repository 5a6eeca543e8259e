#include "broker/remote/retired_keys.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/remote/connection.h"

struct key_use {
    struct key_id signer;
    char origin[ORIGIN_DIGITS + 1];
};

void key_evidence_free(struct key_evidence *evidence)
{
    rotations_free(&evidence->rotations);
    buffer_free(&evidence->key_uses);
    digest_set_free(&evidence->proved);
    *evidence = (struct key_evidence){0};
}

static bool has_several_keys(const struct remote *remote)
{
    struct keyring keys = keyring_of(&remote->keys);
    for (size_t i = 1; i < keys.count; i++)
        if (!public_key_equal(&keys.keys[i], &keys.keys[0]))
            return true;
    return false;
}

static int add_receipt(struct remote *remote, const json_t *item, bool is_rotation,
                       struct error *err)
{
    struct key_evidence *evidence = &remote->evidence;
    struct keyring keys = keyring_of(&remote->keys);
    OWNED_BUFFER text = {0};
    OWNED_RECEIPT receipt = {0};
    OWNED_ENTRY entry = {0};
    struct rotation half;
    if (value_dump(item, JSON_COMPACT | JSON_ENCODE_ANY, &text, err) < 0 ||
        receipt_parse(&text, &receipt, err) < 0)
        return -1;
    if (is_rotation && (rotation_open(&receipt, &entry, &half, err) < 0 ||
                        rotations_add(&evidence->rotations, &half, err) < 0))
        return -1;
    if (!keyring_find(&keys, &receipt.signer))
        return 0;
    if (!is_rotation && receipt_open(&receipt, &keys, &entry, err) < 0)
        return -1;
    struct key_use key_use = {.signer = receipt.signer};
    memcpy(key_use.origin, entry.origin, sizeof key_use.origin);
    buffer_append(&evidence->key_uses, &key_use, sizeof key_use);
    return buffer_check(&evidence->key_uses, err);
}

static int add_receipts(struct remote *remote, const json_t *list, bool are_rotations,
                        struct error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (add_receipt(remote, json_array_get(list, i), are_rotations, err) < 0)
            return error_wrap(err, "the server's account of its keys");
    return 0;
}

static int compare_places(const void *a, const void *b)
{
    uint64_t left = ((const struct rotation *)a)->log_index;
    uint64_t right = ((const struct rotation *)b)->log_index;
    return (left > right) - (left < right);
}

int retired_keys_load(struct remote *remote, struct error *err)
{
    if (!has_several_keys(remote))
        return 0;
    json_auto_t *answer = NULL;
    if (connection_get_json(remote, "/v1/signers", &answer, err) < 0)
        return err->kind != ERROR_NOT_FOUND
                   ? -1
                   : error_set(err, ERROR_DAMAGED,
                               "the server cannot show which of the keys in %s are retired; "
                               "upgrade it, or give only its newest key with --key",
                               connection_key_source(remote));
    if (add_receipts(remote, json_object_get(answer, "rotations"), true, err) < 0 ||
        add_receipts(remote, json_object_get(answer, "samples"), false, err) < 0)
        return -1;
    struct rotations *rotations = &remote->evidence.rotations;
    if (rotations->count > 0)
        qsort(rotations->halves, rotations->count, sizeof *rotations->halves, compare_places);

    /* The signer and the origin are not signed. Checking them stops a request before its data is
     * sent, and every receipt is still checked separately. */
    struct key_id signer;
    snprintf(signer.text, sizeof signer.text, "%s", value_text(answer, "signer"));
    return retired_keys_check_current(remote, &signer, value_text(answer, "origin"), err);
}

static bool signs_another_log(const struct key_evidence *evidence, const struct public_key *key,
                              const char *origin)
{
    struct key_id id = public_key_id(key);
    BUFFER_EACH (const struct key_use, key_use, &evidence->key_uses)
        if (strcmp(key_use->signer.text, id.text) == 0 && strcmp(key_use->origin, origin) != 0)
            return true;
    return false;
}

/* Accounts for each of the client's other keys. Returns 1 if one of them took the log `origin` over
 * after `signer`, and sets `takeover` to the half in which the newest such key did so. */
static int find_takeover(const struct remote *remote, const struct key_id *signer,
                         const char *origin, struct rotation *takeover, struct error *err)
{
    const struct rotations *all = &remote->evidence.rotations;
    struct keyring keys = keyring_of(&remote->keys);
    OWNED(rotations_free) struct rotations chain = {0};
    OWNED_BUFFER chain_keys = {0};
    if (!has_several_keys(remote))
        return 0;
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->halves[i].origin, origin) == 0 &&
            rotations_add(&chain, &all->halves[i], err) < 0)
            return -1;
    if (rotations_check_chain(&chain, &chain_keys, err) < 0)
        return -1;

    struct keyring linked = keyring_of(&chain_keys);
    if (!keyring_find(&linked, signer))
        linked.count = 0;
    BUFFER_EACH (const struct public_key, key, &remote->keys)
        if (!public_key_is(key, signer) && !keyring_has(&linked, key) &&
            !signs_another_log(&remote->evidence, key, origin))
            return error_set(err, ERROR_DAMAGED,
                             "the server signs with %s, and its log has no trace of the key %s in "
                             "%s, so it may be a copy that still uses a retired key; if that "
                             "second key was never this server's, remove it",
                             signer->text, public_key_id(key).text, connection_key_source(remote));

    for (size_t i = chain.count; linked.count > 0 && i-- > 0;) {
        const struct rotation *half = &chain.halves[i];
        if (public_key_is(rotation_signer(half), signer))
            break;
        if (half->accepts && keyring_has(&keys, &half->successor)) {
            *takeover = *half;
            return 1;
        }
    }
    return 0;
}

int retired_keys_check_current(const struct remote *remote, const struct key_id *signer,
                               const char *origin, struct error *err)
{
    if (find_takeover(remote, signer, origin, &(struct rotation){0}, err) < 0)
        return -1;
    const struct rotation *end =
        rotations_find_retirement(&remote->evidence.rotations, signer, NULL);
    if (end)
        return error_set(err, ERROR_DAMAGED, "the server signs with %s, which was retired by %s",
                         signer->text, end->self.id);
    return 0;
}

/* Returns 1 if the server proves that the entry is in the log that `takeover` continues. */
static int is_included(struct remote *remote, const struct entry *entry,
                       const struct rotation *takeover, struct error *err)
{
    OWNED_BUFFER target = {0};
    json_auto_t *answer = NULL;
    buffer_printf(&target, "/v1/runs/%s/inclusion?size=%" PRIu64, entry->self.id,
                  takeover->log_index);
    if (buffer_check(&target, err) < 0 ||
        connection_get_json(remote, target.data, &answer, err) < 0)
        return err->kind == ERROR_CONFLICT || err->kind == ERROR_NOT_FOUND ? 0 : -1;
    const json_t *hashes = json_object_get(answer, "hashes");
    struct merkle_proof proof = {.count = json_array_size(hashes)};
    if (proof.count > COUNT_OF(proof.hashes))
        return 0;
    for (size_t i = 0; i < proof.count; i++)
        if (!digest_parse(json_string_value(json_array_get(hashes, i)) ?: "", &proof.hashes[i]))
            return 0;
    struct merkle_head head = {.size = takeover->log_index, .root = takeover->log_root};
    struct digest leaf = entry_leaf(&entry->self.digest);
    return merkle_check_inclusion(&head, entry->log_index, &leaf, &proof, &(struct digest){0});
}

int retired_keys_check_entry(struct remote *remote, const struct entry *entry, struct error *err)
{
    struct key_evidence *evidence = &remote->evidence;
    struct rotation takeover;
    if (digest_set_has(&evidence->proved, &entry->self.digest))
        return 0;
    if (rotations_check_claim(&evidence->rotations, entry, err) < 0)
        return -1;
    int retired = find_takeover(remote, &entry->signer, entry->origin, &takeover, err);
    if (retired <= 0)
        return retired;
    int included = is_included(remote, entry, &takeover, err);
    if (included == 0)
        return error_set(err, ERROR_DAMAGED,
                         "it is signed by %s, which was retired, and the server does not prove "
                         "that it was in the log before the rotation %s",
                         entry->signer.text, takeover.self.id);
    return included < 0 || digest_set_add(&evidence->proved, &entry->self.digest, err) < 0 ? -1 : 0;
}
