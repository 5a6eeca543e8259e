#include "artifacts/log.h"

#include <string.h>

#include "artifacts/content.h"
#include "artifacts/store_private.h"

static int take_digest(int found, sqlite3_stmt *row, struct digest *digest, struct error *err)
{
    if (found <= 0)
        return found;
    return db_column_bytes(row, 0, digest, sizeof *digest, err) < 0 ? -1 : 1;
}

int log_find_head(struct store *store, const char *channel, struct digest *digest,
                  struct error *err)
{
    OWNED_ROW *row = NULL;
    int found =
        db_query(store->db, &row, err, "SELECT entry FROM heads WHERE channel = ?", "t", channel);
    return take_digest(found, row, digest, err);
}

int log_find_at(struct store *store, uint64_t position, struct digest *digest, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "SELECT entry FROM log WHERE position = ?", "i",
                         (int64_t)position);
    return take_digest(found, row, digest, err);
}

int log_find_id(struct store *store, const char *prefix, struct digest *digest, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found =
        db_query(store->db, &row, err,
                 "SELECT digest FROM entries WHERE id >= ?1 AND id < ?1 || 'g'", "t", prefix);
    found = take_digest(found, row, digest, err);
    int another = found > 0 ? db_next(store->db, row, err) : 0;
    if (another > 0)
        return error_set(err, ERROR_INVALID, "several ids begin with %s; give more digits", prefix);
    return another < 0 ? -1 : found;
}

int log_step_back(struct store *store, const char *channel, int64_t *place, struct digest *digest,
                  struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = channel ? db_query(store->db, &row, err,
                                   "SELECT digest, rowid FROM entries WHERE channel = ? "
                                   "AND rowid < ? ORDER BY rowid DESC LIMIT 1",
                                   "ti", channel, *place)
                        : db_query(store->db, &row, err,
                                   "SELECT entry, position FROM log WHERE position < ? "
                                   "ORDER BY position DESC LIMIT 1",
                                   "i", *place);
    if (found > 0)
        *place = sqlite3_column_int64(row, 1);
    return take_digest(found, row, digest, err);
}

int log_next_channel(struct store *store, char channel[static CHANNEL_MAX + 1], struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT channel FROM heads WHERE channel > ? ORDER BY channel LIMIT 1",
                         "t", channel);
    if (found <= 0)
        return found;
    const char *next = db_column_text(row, 0);
    if (strlen(next) > CHANNEL_MAX || strcmp(next, channel) <= 0)
        return error_set(err, ERROR_DAMAGED, "store.db is damaged: a channel's name is malformed");
    memcpy(channel, next, strlen(next) + 1);
    return 1;
}

static int read_receipt(struct store *store, const struct digest *digest, struct receipt *receipt,
                        struct error *err)
{
    OWNED_ROW *row = NULL;
    int found =
        db_query(store->db, &row, err,
                 "SELECT key_id, signature, statement FROM entries WHERE digest = ?", "d", digest);
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ERROR_DAMAGED, "it is missing from the store");
    snprintf(receipt->signer.text, sizeof receipt->signer.text, "%s", db_column_text(row, 0));
    db_column_append(row, 2, &receipt->statement);
    return db_column_bytes(row, 1, &receipt->signature, sizeof receipt->signature, err);
}

int log_read(struct store *store, const struct keyring *trusted, const struct digest *digest,
             struct entry *entry, struct receipt *receipt, struct error *err)
{
    OWNED_RECEIPT own = {0};
    receipt = receipt ? receipt : &own;
    if (read_receipt(store, digest, receipt, err) < 0 ||
        receipt_open(receipt, trusted, entry, err) < 0)
        return error_wrap(err, "the receipt %.19s", digest_name(digest).text);
    if (!digest_equal(&entry->self.digest, digest))
        return error_set(err, ERROR_DAMAGED, "the receipt %.19s was swapped for that of %s",
                         digest_name(digest).text, entry->self.id);
    return 0;
}

static int find_end(struct store *store, const struct signing_key **key, uint64_t *position,
                    struct error *err)
{
    if (!store->ours)
        return error_set(err, ERROR_REFUSED,
                         "the store at %s belongs to another user; run as that user, or choose "
                         "your own with --store",
                         store->path);
    if (store_key(store, key, err) < 0)
        return -1;
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT position, key_id FROM log LEFT JOIN entries ON digest = entry "
                         "ORDER BY position DESC LIMIT 1",
                         "");
    *position = found > 0 ? (uint64_t)sqlite3_column_int64(row, 0) + 1 : 0;
    if (found > 0 && strcmp(db_column_text(row, 1), public_key_id(key_public(*key)).text) != 0)
        return error_set(err, ERROR_REFUSED,
                         "%s/signing.key is not the key that signed this store; put its own back",
                         store->path);
    return found < 0 ? -1 : 0;
}

int log_check_signer(struct store *store, struct error *err)
{
    const struct signing_key *key;
    uint64_t position;
    return find_end(store, &key, &position, err);
}

static int move_head(struct store *store, const struct entry *entry, struct error *err)
{
    struct digest head;
    int found = log_find_head(store, entry->channel, &head, err);
    if (found < 0)
        return -1;
    if (found ? !digest_equal(&head, &entry->previous.digest) : entry_link_is_set(&entry->previous))
        return error_set(err, ERROR_CONFLICT, "channel '%s' moved meanwhile; try again",
                         entry->channel);
    return db_change(store->db, err, "REPLACE INTO heads (channel, entry) VALUES (?, ?)", "td",
                     entry->channel, &entry->self.digest);
}

struct appending {
    struct store *store;
    struct entry *entry;
};

static int append(void *context, struct error *err)
{
    struct store *store = ((struct appending *)context)->store;
    struct entry *entry = ((struct appending *)context)->entry;
    const struct signing_key *key;
    OWNED_RECEIPT receipt = {0};
    entry->finished = clock_now();
    if (find_end(store, &key, &entry->log_index, err) < 0 ||
        receipt_sign(entry, key, &receipt, err) < 0)
        return -1;

    if (db_change(store->db, err,
                  "INSERT INTO entries (id, digest, channel, key_id, signature, statement) "
                  "VALUES (?, ?, ?, ?, ?, ?)",
                  "tdttbb", entry->self.id, &entry->self.digest,
                  entry->channel[0] ? entry->channel : NULL, receipt.signer.text,
                  &receipt.signature, sizeof receipt.signature, receipt.statement.data,
                  receipt.statement.size) < 0 ||
        db_change(store->db, err, "INSERT INTO log (position, entry) VALUES (?, ?)", "id",
                  (int64_t)entry->log_index, &entry->self.digest) < 0 ||
        db_change(store->db, err, "DELETE FROM intents WHERE id = ?", "t", entry->self.id) < 0)
        return -1;
    return entry->advanced ? move_head(store, entry, err) : 0;
}

int log_append(struct store *store, struct entry *entry, struct error *err)
{
    if (content_flush(store, err) < 0)
        return -1;
    return db_transaction(store->db, DB_DURABLE, append, &(struct appending){store, entry}, err);
}
