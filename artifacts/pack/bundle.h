/* Opens and checks a bundle, and signs a new one. A bundle is one exported file that holds an entry
 * (the signed record of a run or another operation), all the entries that it came from, and their
 * content. It can be checked with nothing but public keys.
 *
 *  - A bundle is a tar. One member, the manifest, holds a signature over all the other members, and
 *    is checked before any of them is relied on. The manifest's signer must be a trusted key, or a
 *    key that succeeded a trusted key through rotations (see artifacts/receipt/rotation_entry.h).
 *  - An entry is returned only if a trusted key signed it, and the bundle's rotations do not show
 *    that the key was out of use at the entry's position in its log.
 *  - The entry must also have a proof that it is in the log of the store that exported the bundle.
 *    If that store imported the entry, the import must list the entry and have such a proof. */
#pragma once

#include "artifacts/log/imports.h"
#include "artifacts/pack/pack.h"
#include "artifacts/receipt/checkpoint.h"
#include "artifacts/receipt/rotation_entry.h"

struct bundle {
    struct pack pack;
    struct store *content;
    struct buffer trusted;
    struct buffer distrusted;
    struct entry_link head;
    struct buffer note; /* the checkpoint, as text */
    struct checkpoint checkpoint;
    struct buffer log_keys;    /* every key that the exporter's log has had */
    struct rotations own;      /* the rotations of the exporter's log */
    struct rotations others;   /* the rotations of the logs that it imported from */
    struct digest_set lists;   /* the imports' stored lists that have been read */
    struct digest_set brought; /* the entries that the imports brought */
};

#define OWNED_BUNDLE OWNED(bundle_close) struct bundle
#define BUNDLE_CLOSED \
    { \
        .pack.file = -1 \
    }

/* Takes a bundle that was initialised with BUNDLE_CLOSED. Checks the manifest, checkpoint,
 * rotations and imports, but not yet the entries or their content. */
int bundle_open(struct bundle *bundle, const char *path, const struct keyring *trusted,
                const struct keyring *distrusted, struct error *err);
void bundle_close(struct bundle *bundle);

/* Checks an entry's receipt and its place in a log, and fills a zeroed entry. */
int bundle_read(struct bundle *bundle, const struct entry_link *link, struct entry *entry,
                struct error *err);
/* Tells whether the bundle has a proof that the entry `id` is in the exporter's log. */
bool bundle_has_proof(const struct bundle *bundle, const char *id);
/* Gets a receipt without checking its signature. Only the manifest vouches for it. */
int bundle_fetch(const struct bundle *bundle, enum pack_kind kind, const char *id,
                 struct receipt *receipt, struct error *err);

/* Fails unless the exporter's log has only grown since `old`. */
int bundle_check_growth(const struct bundle *bundle, const struct checkpoint *old,
                        struct merkle_proof *proof, struct error *err);
/* Fails if any member has not been read, because nothing has then checked that member. */
int bundle_check_all_used(const struct bundle *bundle, struct error *err);

/* Adds the manifest, and ends the tar. */
int bundle_seal(struct pack_writer *writer, const struct entry_link *head,
                const struct signing_key *key, struct error *err);
