/* The append-only log of entries, and the indexes over it.
 *
 * Invariants:
 *  - An entry, its place in the log, its channel's head and the end of its intent are one commit,
 *    which is durable on return and comes after all the content that the entry names.
 *  - A head moves only to an entry whose `previous` is that head.
 *  - The look-ups give digests, which prove nothing. Only log_read gives an entry. */
#pragma once

#include "artifacts/receipt.h"
#include "artifacts/store.h"

/* Fails unless this process can sign the next entry, with the key that signed the last. */
int log_check_signer(struct store *store, struct error *err);
/* Signs the entry, after setting its log index and finishing time. */
int log_append(struct store *store, struct entry *entry, struct error *err);

/* `receipt` may be NULL. */
int log_read(struct store *store, const struct keyring *trusted, const struct digest *digest,
             struct entry *entry, struct receipt *receipt, struct error *err);

/* Each of these returns 1, or 0 if there is no such entry. */
int log_find_head(struct store *store, const char *channel, struct digest *digest,
                  struct error *err);
int log_find_id(struct store *store, const char *prefix, struct digest *digest, struct error *err);
int log_find_at(struct store *store, uint64_t position, struct digest *digest, struct error *err);
/* Steps back in time, through one channel or, for NULL, all. Start `place` at INT64_MAX. */
int log_step_back(struct store *store, const char *channel, int64_t *place, struct digest *digest,
                  struct error *err);
/* Replaces `channel` with the next name in byte order. Start with an empty one. */
int log_next_channel(struct store *store, char channel[static CHANNEL_MAX + 1], struct error *err);
