/* Serves the routes that let a client with several keys tell which keys have been retired, and
 * whether an entry came before its key's retirement. broker/remote/retired_keys.c is that
 * client. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"

static int push_receipt(json_t **list, const struct receipt *receipt, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (receipt_format(receipt, &text, err) < 0)
        return -1;
    value_push(list, json_loadb(text.data, text.size, 0, NULL));
    return *list ? 0 : error_memory(err);
}

/* Adds the receipts of key rotations, and leaves out those of the log named `except`. */
static int push_rotations(const struct broker *broker, const struct rotations *halves,
                          const char *except, json_t **list, struct error *err)
{
    for (size_t i = 0; i < halves->count; i++) {
        OWNED_ENTRY entry = {0};
        OWNED_RECEIPT receipt = {0};
        const struct rotation *half = &halves->halves[i];
        if (strcmp(half->origin, except) != 0 &&
            (trust_read_rotation(broker->trust, &half->self.digest, &entry, &receipt, err) < 0 ||
             push_receipt(list, &receipt, err) < 0))
            return -1;
    }
    return 0;
}

static int push_samples(const struct broker *broker, json_t **list, struct error *err)
{
    OWNED_BUFFER digests = {0};
    if (log_list_signer_samples(broker->store, &digests, err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, &digests) {
        OWNED_ENTRY entry = {0};
        OWNED_RECEIPT receipt = {0};
        /* An entry that cannot be read, such as a distrusted key's, is not served elsewhere. */
        if (trust_read(broker->trust, digest, &entry, &receipt, &(struct error){0}) == 0 &&
            push_receipt(list, &receipt, err) < 0)
            return -1;
    }
    return 0;
}

int route_signers(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *origin = store_origin(broker->store);
    json_auto_t *rotations = json_array();
    json_auto_t *samples = json_array();
    const struct signing_key *key;
    struct trust_view view;
    if (trust_view(broker->trust, &view, err) < 0 ||
        push_rotations(broker, view.own, "", &rotations, err) < 0)
        return -1;
    /* A caller with a prefix sees nothing that an import brought. */
    if (!caller_prefix(broker) &&
        (push_rotations(broker, view.imported, origin, &rotations, err) < 0 ||
         push_samples(broker, &samples, err) < 0))
        return -1;
    if (store_key(broker->store, &key, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200,
                      json_pack("{ss ss sO sO}", "signer", public_key_id(key_public(key)).text,
                                "origin", origin, "rotations", rotations, "samples", samples),
                      err);
}

int route_inclusion(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_MERKLE tree = {0};
    uint64_t logged;
    if (ref_resolve(broker, exchange->match.name.data, &entry, err) < 0 ||
        log_size(broker->store, &logged, err) < 0)
        return -1;
    const char *asked = exchange_query(exchange, "size");
    uint64_t size = asked ? strtoull(asked, NULL, 10) : logged;
    if (entry.imported || entry.log_index >= size || size > logged)
        return error_set(err, ERROR_CONFLICT,
                         "%s is not among the first %" PRIu64 " entries of this store's log",
                         entry.self.id, size);
    if (log_load_tree(broker->store, size, &tree, err) < 0)
        return -1;
    struct merkle_proof proof = merkle_prove_inclusion(&tree, entry.log_index);
    json_t *hashes = json_array();
    for (size_t i = 0; i < proof.count; i++)
        value_push(&hashes, json_string(digest_hex(&proof.hashes[i]).text));
    return reply_json(&exchange->reply, 200,
                      json_pack("{sI so}", "size", (json_int_t)size, "hashes", hashes), err);
}
