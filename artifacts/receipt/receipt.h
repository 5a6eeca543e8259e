/* Signs and checks receipts. A receipt is the signed record of one operation on a store, such as a
 * run: a JSON statement of what happened (statement.h), with a DSSE signature. The module also
 * converts a receipt to and from the form that it has outside the store, which is JSON in
 * Sigstore's bundle format. */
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
    struct key_id signer; /* only a claim, until receipt_open has succeeded */
};

#define OWNED_RECEIPT OWNED(receipt_free) struct receipt

void receipt_free(struct receipt *receipt);

/* Appends the bytes that the DSSE standard signs for a payload. They include the payload's type, so
 * a signature is valid for only one type. */
int receipt_signed_bytes(const char *type, const struct buffer *payload, struct buffer *to,
                         struct error *err);

/* Returns an entry's digest, which is the digest of the signed bytes of its statement. */
struct digest receipt_digest(const struct buffer *statement);

/* Encodes and signs the entry, and sets the entry's digest and signer. */
int receipt_sign(struct entry *entry, const struct signing_key *key, struct receipt *receipt,
                 struct error *err);
/* Checks a receipt's signature, and only then parses its statement into a zeroed entry. If the
 * signer is not trusted, the error's code is ENOKEY. */
int receipt_open(const struct receipt *receipt, const struct keyring *trusted, struct entry *entry,
                 struct error *err);
/* Works like receipt_open, and also fails unless the entry has the given digest. */
int receipt_open_as(const struct receipt *receipt, const struct keyring *trusted,
                    const struct digest *digest, struct entry *entry, struct error *err);

/* The functions below convert a receipt to and from JSON. None of them checks the signature. */
int receipt_format(const struct receipt *receipt, struct buffer *to, struct error *err);
int receipt_parse(const struct buffer *text, struct receipt *receipt, struct error *err);
int receipt_load(const char *path, struct receipt *receipt, struct error *err);
