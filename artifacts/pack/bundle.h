/* A bundle: an entry and its lineage in one file, which needs nothing but public keys to check.
 *
 *  - Its manifest signs every other member, and is checked before any of them is believed. The
 *    signer is a trusted key, or one that a trusted key has handed its log to.
 *  - An entry comes out only if a trusted key signed it, and it is proved to be in the exporter's
 *    log or is listed by an import that is, and no rotation in the bundle tells against it. */
#pragma once

#include "artifacts/log/imports.h"
#include "artifacts/pack/pack.h"
#include "artifacts/receipt/checkpoint.h"
#include "artifacts/receipt/key_rotation.h"

struct bundle {
    struct pack pack;
    struct store *content;
    struct buffer trusted;
    struct buffer distrusted;
    struct entry_link head;
    struct buffer note; /* the checkpoint, as text */
    struct checkpoint checkpoint;
    struct buffer keepers;     /* every key that the exporter's log has had */
    struct rotations own;      /* of that log */
    struct rotations others;   /* of the logs that it imported from */
    struct digest_set lists;   /* that its imports name, and that have been read */
    struct digest_set brought; /* the entries in those */
};

#define OWNED_BUNDLE OWNED(bundle_close) struct bundle
#define BUNDLE_CLOSED \
    { \
        .pack.file = -1 \
    }

int bundle_open(struct bundle *bundle, const char *path, const struct keyring *trusted,
                const struct keyring *distrusted, struct error *err);
void bundle_close(struct bundle *bundle);

/* Fills a zeroed entry. */
int bundle_read(struct bundle *bundle, const struct entry_link *link, struct entry *entry,
                struct error *err);
/* Whether a member of that id has a proof, which says that it is in the exporter's log. */
bool bundle_has_proof(const struct bundle *bundle, const char *id);
/* Gives a receipt as it is, unchecked but for the manifest. */
int bundle_fetch(const struct bundle *bundle, enum pack_kind kind, const char *id,
                 struct receipt *receipt, struct error *err);

/* Fails unless the exporter's log has only grown since `old`. */
int bundle_check_growth(const struct bundle *bundle, const struct checkpoint *old,
                        struct merkle_proof *proof, struct error *err);
/* Fails if a member has not been read, since no one has then checked it. */
int bundle_check_all_used(const struct bundle *bundle, struct error *err);

/* Adds the manifest, and ends the tar. */
int bundle_seal(struct pack_writer *writer, const struct entry_link *head,
                const struct signing_key *key, struct error *err);
