/* Keeps a store's append-only log. Each entry of the log is the signed record of one operation,
 * such as a run, and may belong to a channel, which is a named chain of entries. This module signs
 * and appends entries, finds them by id, channel, position or text, and checks that the database's
 * indexes agree with what was signed.
 *
 * Invariants:
 *  - One commit stores an entry, its place in the log and its channel's head (the channel's current
 *    entry). The same commit deletes the record that the run is under way (see run_intent.h). The
 *    commit is durable on return, and comes after all the content that the entry names.
 *  - A channel's head moves only to an entry that follows that head; see entry_follows. The head of
 *    a channel that was dropped is its drop.
 *  - The log is a Merkle tree of the entries' digests, and each entry signs the root of the entries
 *    before it. The last entry therefore vouches for all of them. A new root is signed only if it
 *    extends the root that the last entry signed.
 *  - The lookups return digests, which prove nothing. trust.h turns a digest into a checked
 *    entry. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/receipt.h"
#include "artifacts/store/store.h"

/* Fails unless this process can sign the next entry with the key that signed the last entry. */
int log_check_signer(struct store *store, struct error *err);
/* Sets the entry's place in the log and its finishing time, then signs and commits it. */
int log_append(struct store *store, struct entry *entry, struct error *err);
/* Logs two entries in one commit. */
int log_append_pair(struct store *store, struct entry *first, struct entry *second,
                    struct error *err);
/* Logs the two halves of a rotation, and makes a new key the store's. See rotation_entry.h. */
int log_append_rotation(struct store *store, struct entry halves[static 2], struct error *err);

/* Fills a zeroed entry and receipt with the next entry that an import brings. Returns 1, or 0 when
 * there are no more. */
typedef int log_supplier(void *context, struct entry *entry, struct receipt *receipt,
                         struct error *err);
/* Logs an import, and stores the entries that it brings in the same commit. */
int log_append_import(struct store *store, struct entry *import, log_supplier *supply,
                      void *context, struct error *err);

/* Gets a receipt as it is stored, without checking it. Of the entry, only `imported` and `import`
 * are set. */
int log_fetch(struct store *store, const struct digest *digest, struct entry *entry,
              struct receipt *receipt, struct error *err);

/* Replaces `statement` with the statement that has this digest. No signature is checked. */
int log_read_statement(struct store *store, const struct digest *digest, struct buffer *statement,
                       struct error *err);

/* Each of these returns 1, or 0 if there is no such entry. */
int log_find_head(struct store *store, const char *channel, struct digest *digest,
                  struct error *err);
int log_find_id(struct store *store, const char *id, struct digest *digest, struct error *err);
int log_find_at(struct store *store, uint64_t position, struct digest *digest, struct error *err);
/* Finds the newest entry before position `*place` on `channel`, or in the whole log if `channel` is
 * NULL, and updates `*place`. Start with INT64_MAX. */
int log_step_back(struct store *store, const char *channel, int64_t *place, struct digest *digest,
                  struct error *err);
/* Works like log_step_back, for the channels at and beneath `prefix` and the entries that are on no
 * channel. */
int log_step_back_within(struct store *store, const char *prefix, int64_t *place,
                         struct digest *digest, struct error *err);
/* Replaces `channel` with the next channel name in byte order, or returns 0 after the last. Start
 * with an empty name. The channel that is found may have no head. */
int log_next_channel(struct store *store, char channel[static CHANNEL_MAX + 1], struct error *err);
/* Appends the digest of each entry whose id begins with `prefix`. */
int log_list_ids(struct store *store, const char *prefix, struct buffer *digests,
                 struct error *err);
/* Appends the digest of each entry whose digest is in the range, including both ends. */
int log_list_digests(struct store *store, const struct digest range[static 2],
                     struct buffer *digests, struct error *err);
/* Appends the digest of each half of a key rotation, imported or not. The store's own are in the
 * order of the log. */
int log_list_rotations(struct store *store, struct buffer *digests, struct error *err);

/* Appends the digests of the log's entries in order, and then those of all other stored entries. */
int log_list_all(struct store *store, struct buffer *digests, struct error *err);
/* Appends the digest of the log's last entry, and of one imported entry for each signer. */
int log_list_signer_samples(struct store *store, struct buffer *digests, struct error *err);
/* Returns a link with the id under which a receipt is stored. The id is empty if it cannot be
 * found. */
struct entry_link log_indexed_link(struct store *store, const struct digest *digest);

int log_size(struct store *store, uint64_t *size, struct error *err);
/* Grows `tree` to the log's first `size` leaves. The leaves are unchecked until log_check_place has
 * succeeded for a later entry. */
int log_load_tree(struct store *store, uint64_t size, struct merkle_tree *tree, struct error *err);
/* Fails unless the entry is at its signed position in the tree, and the leaves before it have the
 * root that it signed. */
int log_check_place(const struct merkle_tree *tree, const struct entry *entry, struct error *err);
/* Fails unless the database's indexes agree with the entry's statement. */
int log_check_indexes(struct store *store, const struct entry *entry, struct error *err);
/* Fails if the entry shows that its channel's head was moved back. */
int log_check_head(struct store *store, const struct entry *entry, struct error *err);

enum log_part {
    LOG_OWN,
    LOG_IMPORTED,
};

/* Checks every statement against its digest, and appends the digests of the statements that contain
 * one of `words`. `words` is a list of strings, or NULL to match every statement. No index can hide
 * an entry of the log from this search, and nothing is parsed. */
int log_search(struct store *store, enum log_part part, const struct buffer *words,
               struct buffer *digests, struct error *err);
