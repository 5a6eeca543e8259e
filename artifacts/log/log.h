/* The append-only log of entries, and the indexes over it.
 *
 * Invariants:
 *  - An entry, its place in the log, its channel's head and the end of its intent are one commit,
 *    which is durable on return and comes after all the content that the entry names.
 *  - A head moves only to an entry whose `previous` is that head.
 *  - The log is a Merkle tree of the entries' digests, and each entry signs the root of those
 *    before it. So the last one vouches for all, and a root is signed only if it grows from that
 *    one's.
 *  - The look-ups give digests, which prove nothing. trust.h turns a digest into an entry. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/receipt.h"
#include "artifacts/store/store.h"

/* Fails unless this process can sign the next entry, with the key that signed the last. */
int log_check_signer(struct store *store, struct error *err);
/* Signs the entry, after setting its place in the log and its finishing time. */
int log_append(struct store *store, struct entry *entry, struct error *err);
/* Logs the two halves of a rotation, and makes a new key the store's. See key_rotation.h. */
int log_append_rotation(struct store *store, struct entry halves[static 2], struct error *err);

/* Fills a zeroed entry and receipt with the next that an import brings, or returns 0. */
typedef int log_supplier(void *context, struct entry *entry, struct receipt *receipt,
                         struct error *err);
/* Logs an import, and in the same commit files the entries that it brings. */
int log_append_import(struct store *store, struct entry *import, log_supplier *supply,
                      void *context, struct error *err);

/* Gives a receipt as it is filed, unchecked, and sets only `imported` and `import` of the entry. */
int log_fetch(struct store *store, const struct digest *digest, struct entry *entry,
              struct receipt *receipt, struct error *err);

/* Each of these returns 1, or 0 if there is no such entry. */
int log_find_head(struct store *store, const char *channel, struct digest *digest,
                  struct error *err);
int log_find_id(struct store *store, const char *id, struct digest *digest, struct error *err);
int log_find_at(struct store *store, uint64_t position, struct digest *digest, struct error *err);
/* Steps back in time, through one channel or, for NULL, all. Start `place` at INT64_MAX. */
int log_step_back(struct store *store, const char *channel, int64_t *place, struct digest *digest,
                  struct error *err);
/* The same, through the channels at and beneath `prefix`, and the entries that are on none. */
int log_step_back_within(struct store *store, const char *prefix, int64_t *place,
                         struct digest *digest, struct error *err);
/* Replaces `channel` with the next name in byte order, which may have no head. Start empty. */
int log_next_channel(struct store *store, char channel[static CHANNEL_MAX + 1], struct error *err);
/* Appends the digest of each entry whose id begins so. */
int log_list_ids(struct store *store, const char *prefix, struct buffer *digests,
                 struct error *err);
/* Appends the digest of each entry of the kind `key`: the store's own in order, and imported. */
int log_list_rotations(struct store *store, struct buffer *digests, struct error *err);

/* Appends the digest of each entry of the log in order, then of each that is filed outside it. */
int log_list_all(struct store *store, struct buffer *digests, struct error *err);
/* The id that a receipt is filed under, which is empty if that cannot be found. */
struct entry_link log_filed_as(struct store *store, const struct digest *digest);

int log_size(struct store *store, uint64_t *size, struct error *err);
/* Grows `tree` to the log's first `size` leaves. They are claims, until log_check_place. */
int log_load_tree(struct store *store, uint64_t size, struct merkle_tree *tree, struct error *err);
/* Fails unless the tree has the entry where it says, after just the entries that it signed. */
int log_check_place(const struct merkle_tree *tree, const struct entry *entry, struct error *err);
/* Fails unless the look-ups lead to the entry as its statement says that they should. */
int log_check_filing(struct store *store, const struct entry *entry, struct error *err);
/* Fails if the entry shows that its channel's head was moved back. */
int log_check_head(struct store *store, const struct entry *entry, struct error *err);

enum log_part {
    LOG_OWN,
    LOG_IMPORTED,
};

/* Checks every statement against its digest, and appends the digests of those that hold one of the
 * `words`, a list of strings, or of all for NULL. No index can hide an entry of the log from this,
 * and nothing is parsed. */
int log_search(struct store *store, enum log_part part, const struct buffer *words,
               struct buffer *digests, struct error *err);
