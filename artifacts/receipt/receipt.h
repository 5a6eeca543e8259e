/* A signed statement, and the Sigstore bundle that carries it outside the store. */
#pragma once

#include "artifacts/crypto/key.h"
#include "artifacts/receipt/entry.h"

#define RECEIPT_PAYLOAD_TYPE "application/vnd.in-toto+json"

enum {
    RECEIPT_MAX = 1024 * 1024,
};

struct receipt {
    struct buffer statement;
    struct signature signature;
    struct key_id signer; /* a claim, until receipt_open has passed */
};

#define OWNED_RECEIPT OWNED(receipt_free) struct receipt

void receipt_free(struct receipt *receipt);

/* What DSSE signs. The type is part of it, so a signature holds for one type of payload only. */
int receipt_signed_bytes(const char *type, const struct buffer *payload, struct buffer *to,
                         struct error *err);

/* An entry's digest: that of its signed bytes. */
struct digest receipt_digest(const struct buffer *statement);

/* Sets the entry's digest too. */
int receipt_sign(struct entry *entry, const struct signing_key *key, struct receipt *receipt,
                 struct error *err);
/* The only way from a receipt to an entry: the signature is checked before a byte is parsed. If
 * its signer is not trusted, the code is ENOKEY. */
int receipt_open(const struct receipt *receipt, const struct keyring *trusted, struct entry *entry,
                 struct error *err);
/* The same, for one that was asked for by its entry's digest. */
int receipt_open_as(const struct receipt *receipt, const struct keyring *trusted,
                    const struct digest *digest, struct entry *entry, struct error *err);

int receipt_format(const struct receipt *receipt, struct buffer *to, struct error *err);
int receipt_parse(const struct buffer *text, struct receipt *receipt, struct error *err);
int receipt_load(const char *path, struct receipt *receipt, struct error *err);
