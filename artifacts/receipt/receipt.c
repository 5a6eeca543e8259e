#include "artifacts/receipt/receipt.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"
#include "base/text.h"

#define MEDIA_TYPE "application/vnd.dev.sigstore.bundle.v0.3+json"
#define SIGNED_HEADING "DSSEv1 %zu %s %zu "

enum {
    /* This is what is left of RECEIPT_MAX after base64 and the envelope. */
    MAX_STATEMENT = RECEIPT_MAX / 4 * 3 - 1024,
    /* A full receipt that was pretty-printed still fits. */
    MAX_SAVED_RECEIPT = 2 * RECEIPT_MAX + 4096,
};

void receipt_free(struct receipt *receipt)
{
    buffer_free(&receipt->statement);
}

int receipt_signed_bytes(const char *type, const struct buffer *payload, struct buffer *to,
                         struct error *err)
{
    buffer_printf(to, SIGNED_HEADING, strlen(type), type, payload->size);
    buffer_append(to, payload->data, payload->size);
    return buffer_check(payload, err) < 0 ? -1 : buffer_check(to, err);
}

struct digest receipt_digest(const struct buffer *statement)
{
    char heading[80];
    int size = snprintf(heading, sizeof heading, SIGNED_HEADING, strlen(RECEIPT_PAYLOAD_TYPE),
                        RECEIPT_PAYLOAD_TYPE, statement->size);
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, heading, (size_t)size);
    hasher_add(&hasher, buffer_text(statement), statement->size);
    return hasher_finish(&hasher);
}

int receipt_sign(struct entry *entry, const struct signing_key *key, struct receipt *receipt,
                 struct error *err)
{
    OWNED_BUFFER bytes = {0};
    if (statement_encode(entry, &receipt->statement, err) < 0 ||
        receipt_signed_bytes(RECEIPT_PAYLOAD_TYPE, &receipt->statement, &bytes, err) < 0)
        return -1;
    if (receipt->statement.size > MAX_STATEMENT)
        return error_set(err, ERROR_INVALID, "the receipt would be larger than 1 MiB");
    receipt->signature = key_sign(key, &bytes);
    entry->signer = receipt->signer = public_key_id(key_public(key));
    entry->self.digest = receipt_digest(&receipt->statement);
    return 0;
}

int receipt_open(const struct receipt *receipt, const struct keyring *trusted, struct entry *entry,
                 struct error *err)
{
    const struct public_key *key = keyring_find(trusted, &receipt->signer);
    if (!key)
        return keyring_refuse(&receipt->signer, err);

    OWNED_BUFFER bytes = {0};
    if (receipt_signed_bytes(RECEIPT_PAYLOAD_TYPE, &receipt->statement, &bytes, err) < 0)
        return -1;
    if (!public_key_verifies(key, &bytes, &receipt->signature))
        return error_set(err, ERROR_DAMAGED, "its signature does not hold: it was changed");
    entry->signer = receipt->signer;
    entry->self.digest = receipt_digest(&receipt->statement);
    return statement_decode(&receipt->statement, entry, err);
}

int receipt_open_as(const struct receipt *receipt, const struct keyring *trusted,
                    const struct digest *digest, struct entry *entry, struct error *err)
{
    if (receipt_open(receipt, trusted, entry, err) < 0)
        return -1;
    if (!digest_equal(&entry->self.digest, digest))
        return error_set(err, ERROR_DAMAGED, "it was swapped for that of %s", entry->self.id);
    return 0;
}

int receipt_format(const struct receipt *receipt, struct buffer *to, struct error *err)
{
    json_t *signatures =
        json_pack("[{ss so}]", "keyid", receipt->signer.text, "sig",
                  value_from_base64(&receipt->signature, sizeof(struct signature)));
    json_t *envelope =
        json_pack("{ss so so}", "payloadType", RECEIPT_PAYLOAD_TYPE, "payload",
                  value_from_base64(receipt->statement.data, receipt->statement.size), "signatures",
                  signatures);
    json_auto_t *bundle =
        json_pack("{ss s{s{ss}} so}", "mediaType", MEDIA_TYPE, "verificationMaterial", "publicKey",
                  "hint", receipt->signer.text, "dsseEnvelope", envelope);
    return value_dump(bundle, JSON_COMPACT, to, err);
}

static int not_a_receipt(const char *why, struct error *err)
{
    return error_set(err, ERROR_DAMAGED,
                     "not a whole receipt (%s); 'outseal receipt REF' prints one", why);
}

/* The parse is strict, so that a receipt cannot carry unsigned fields that another verifier might
 * believe. */
int receipt_parse(const struct buffer *text, struct receipt *receipt, struct error *err)
{
    const char *media_type;
    const char *hint;
    const char *payload_type;
    const char *payload;
    const char *signer;
    const char *signature;
    json_error_t problem;
    json_auto_t *bundle = NULL;
    if (value_parse(buffer_text(text), text->size, JSON_REJECT_DUPLICATES, &bundle, &problem, err) <
        0)
        return -1;
    if (!bundle ||
        json_unpack_ex(bundle, &problem, JSON_STRICT, "{ss s{s{ss}} s{ss ss s[{ss ss}]}}",
                       "mediaType", &media_type, "verificationMaterial", "publicKey", "hint", &hint,
                       "dsseEnvelope", "payloadType", &payload_type, "payload", &payload,
                       "signatures", "keyid", &signer, "sig", &signature) < 0)
        return not_a_receipt(problem.text, err);
    if (strcmp(media_type, MEDIA_TYPE) != 0 || strcmp(payload_type, RECEIPT_PAYLOAD_TYPE) != 0)
        return not_a_receipt("it is of an unknown type", err);
    if (strcmp(hint, signer) != 0 || strlen(signer) != sizeof receipt->signer.text - 1)
        return not_a_receipt("its key id is malformed", err);

    if (!base64_decode(payload, &receipt->statement) ||
        !base64_decode_exactly(signature, &receipt->signature, sizeof receipt->signature))
        return not_a_receipt("its payload or signature is malformed", err);
    memcpy(receipt->signer.text, signer, sizeof receipt->signer.text);
    return 0;
}

int receipt_load(const char *path, struct receipt *receipt, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (io_read_file(AT_FDCWD, path, MAX_SAVED_RECEIPT, &text, err) < 0)
        return -1;
    if (text_require_utf8(&text, err) < 0 || receipt_parse(&text, receipt, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}
