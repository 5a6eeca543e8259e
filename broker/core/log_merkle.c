#include "broker/core/log_merkle.h"

#include <stdio.h>

#include "artifacts/log/log.h"

void log_merkle_free(struct log_merkle *log_merkle)
{
    merkle_free(&log_merkle->tree);
}

int log_merkle_load(const struct broker *broker, struct log_merkle *log_merkle, struct error *err)
{
    struct store *store = broker->store;
    uint64_t size;
    if (log_size(store, &size, err) < 0 || log_load_tree(store, size, &log_merkle->tree, err) < 0)
        return -1;
    if (size == 0)
        return 0;
    OWNED_ENTRY last = {0};
    struct digest digest = {0};
    if (log_find_at(store, size - 1, &digest, err) < 0 ||
        broker_read_record(broker, &digest, &last, err) < 0)
        return error_wrap(err, "the log's last entry");
    if (log_check_indexes(store, &last, err) < 0 ||
        log_check_place(&log_merkle->tree, &last, err) < 0)
        return error_wrap(err, "the log's last entry, %s", last.self.id);
    log_merkle->last_signer = last.signer;
    return 0;
}

static struct checkpoint current_checkpoint(const struct broker *broker,
                                            const struct log_merkle *log_merkle)
{
    struct checkpoint now = {
        .head = {.size = log_merkle->tree.size,
                 .root = merkle_root(&log_merkle->tree, log_merkle->tree.size)}};
    snprintf(now.origin, sizeof now.origin, "%s", store_origin(broker->store));
    return now;
}

int log_merkle_sign(const struct broker *broker, struct log_merkle *log_merkle,
                    struct checkpoint *checkpoint, struct buffer *note, struct error *err)
{
    const struct signing_key *key;
    /* The loop repeats if the key was rotated between loading the tree and reading the key. */
    for (uint64_t before = UINT64_MAX;; before = log_merkle->tree.size) {
        if (log_merkle_load(broker, log_merkle, err) < 0 || store_key(broker->store, &key, err) < 0)
            return -1;
        if (log_merkle->tree.size == 0 || public_key_is(key_public(key), &log_merkle->last_signer))
            break;
        if (log_merkle->tree.size == before)
            return error_set(err, ERROR_REFUSED, "signing.key is not the key of the store's log");
    }
    *checkpoint = current_checkpoint(broker, log_merkle);
    checkpoint->signer = public_key_id(key_public(key));
    return store_sync(broker->store, err) < 0 ? -1 : checkpoint_sign(checkpoint, key, note, err);
}

json_t *log_merkle_describe(const struct checkpoint *checkpoint, const struct buffer *note)
{
    return json_pack("{ss sI ss ss ss}", "origin", checkpoint->origin, "size",
                     (json_int_t)checkpoint->head.size, "root",
                     digest_name(&checkpoint->head.root).text, "signer", checkpoint->signer.text,
                     "checkpoint", note->data);
}

int log_merkle_check_growth(const struct broker *broker, const struct log_merkle *log_merkle,
                            const char *path, struct log_growth *growth, struct error *err)
{
    struct trust_view view;
    if (trust_view(broker->trust, &view, err) < 0 ||
        checkpoint_load(path, &view.log_keys, &growth->since, err) < 0)
        return -1;
    uint64_t size = growth->since.head.size;
    growth->now = current_checkpoint(broker, log_merkle);
    growth->proof = merkle_prove_consistency(&log_merkle->tree, size);
    if (checkpoint_check_growth(&growth->since, &growth->now, &growth->proof, err) < 0)
        return -1;
    if (trust_check_signer(broker->trust, size > 0 ? size - 1 : 0, &growth->since.signer, err) < 0)
        return error_wrap(err, "the checkpoint %s", path);
    return 0;
}
