/* Signs new entries and commits them to the log, after checking the entry that they follow. */
#include <string.h>

#include "artifacts/image/catalog.h"
#include "artifacts/log/log.h"
#include "artifacts/log/prunes.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/log/summary.h"
#include "artifacts/log/token.h"
#include "artifacts/receipt/rotation_entry.h"
#include "artifacts/receipt/signed_row.h"
#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"

/* Holds the end of the log, to which the next entry is added, and the key that will sign that
 * entry. */
struct log_end {
    struct store *store;
    const struct signing_key *key;
    struct merkle_peaks peaks;
};

static int open_last(struct log_end *end, const struct receipt *receipt,
                     const struct digest *digest, uint64_t position, struct entry *last,
                     struct error *err)
{
    struct store *store = end->store;
    if (!public_key_is(key_public(end->key), &receipt->signer))
        return error_set(err, ERROR_REFUSED,
                         "%s/signing.key is not the key that signed this store; put its own back",
                         store->path);
    if (receipt_open_as(receipt, &(struct keyring){.keys = key_public(end->key), .count = 1},
                        digest, last, err) < 0)
        return error_wrap(err, "the log's last entry");
    if (last->log_index != position || strcmp(last->origin, store->origin) != 0)
        return error_set(err, ERROR_DAMAGED,
                         "store.db was edited: %s is not at its signed place in the log",
                         last->self.id);
    return 0;
}

/* Returns a hash of everything that open_last checks. */
static struct digest fingerprint(const struct log_end *end, const struct receipt *receipt,
                                 const struct digest *digest, uint64_t position)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, key_public(end->key), sizeof(struct public_key));
    hasher_add(&hasher, digest, sizeof *digest);
    hasher_add(&hasher, &position, sizeof position);
    hasher_add(&hasher, &receipt->signature, sizeof receipt->signature);
    hasher_add(&hasher, receipt->signer.text, strlen(receipt->signer.text) + 1);
    hasher_add(&hasher, buffer_text(&receipt->statement), receipt->statement.size);
    return hasher_finish(&hasher);
}

/* The stored peaks of the Merkle tree only save reading every leaf. If they do not give the root
 * that the last entry signed, the leaves are read after all. */
static int read_peaks(struct log_end *end, const struct entry *last, struct error *err)
{
    OWNED_ROW *row = NULL;
    end->peaks.size = last->log_index;
    size_t size = merkle_peaks_count(end->peaks.size) * sizeof *end->peaks.hashes;
    int found = db_query(end->store->db, &row, err, "SELECT log_peaks FROM store", "");
    if (found < 0 && err->kind != ERROR_DAMAGED)
        return -1;
    if (found > 0 && size > 0)
        db_column_bytes(row, 0, end->peaks.hashes, size, err);
    struct digest root = merkle_peaks_root(&end->peaks);
    if (digest_equal(&root, &last->log_root))
        return 0;

    OWNED_MERKLE tree = {0};
    if (log_load_tree(end->store, last->log_index + 1, &tree, err) < 0)
        return -1;
    if (log_check_place(&tree, last, err) < 0)
        return error_wrap(err, "%s", last->self.id);
    end->peaks = merkle_peaks_at(&tree, last->log_index);
    return 0;
}

static int find_end(struct log_end *end, struct error *err)
{
    struct store *store = end->store;
    uint64_t size;
    if (log_size(store, &size, err) < 0 || store_key(store, &end->key, err) < 0)
        return -1;
    if (size == 0)
        return 0;
    OWNED_ENTRY last = {0};
    OWNED_RECEIPT receipt = {0};
    struct digest digest = {0};
    if (log_find_at(store, size - 1, &digest, err) < 0 ||
        log_fetch(store, &digest, &last, &receipt, err) < 0)
        return error_wrap(err, "the log's last entry");

    /* A run finds the end of the log more than once, and identical bytes need no second check. */
    struct digest bytes = fingerprint(end, &receipt, &digest, size - 1);
    if (!digest_equal(&bytes, &store->checked_end.bytes)) {
        if (open_last(end, &receipt, &digest, size - 1, &last, err) < 0 ||
            read_peaks(end, &last, err) < 0)
            return -1;
        struct digest leaf = entry_leaf(&digest);
        merkle_peaks_add(&end->peaks, &leaf);
        store->checked_end.bytes = bytes;
        store->checked_end.peaks = end->peaks;
    }
    end->peaks = store->checked_end.peaks;
    return 0;
}

static int check_end(struct store *store, enum db_commit commit, struct error *err)
{
    OWNED_TRANSACTION *db = db_begin(store->db, commit, err);
    return !db || find_end(&(struct log_end){.store = store}, err) < 0 ? -1 : db_commit(&db, err);
}

int log_check_signer(struct store *store, struct error *err)
{
    if (store_check_ours(store, err) < 0)
        return -1;
    /* A rotation can change the key under a snapshot, so only a failure under the lock counts. */
    return check_end(store, DB_SNAPSHOT, err) == 0 ? 0 : check_end(store, DB_STAGED, err);
}

static int move_head(struct store *store, const struct entry *entry, struct error *err)
{
    struct digest head;
    int found = log_find_head(store, entry->channel, &head, err);
    if (found < 0)
        return -1;
    const struct entry_link *follows = entry_follows(entry);
    if (found ? !digest_equal(&head, &follows->digest) : entry_link_is_set(follows))
        return error_set(err, ERROR_CONFLICT, "channel '%s' moved meanwhile; try again",
                         entry->channel);
    return db_change(store->db, err, "REPLACE INTO heads (channel, entry) VALUES (?, ?)", "td",
                     entry->channel, &entry->self.digest);
}

static int insert_receipt(struct store *store, const struct entry *entry,
                          const struct receipt *receipt, const struct digest *import,
                          struct error *err)
{
    if (db_change(store->db, err,
                  "INSERT INTO entries (id, digest, import, key_id, signature, statement) "
                  "VALUES (?, ?, ?, ?, ?, ?)",
                  "tddtbb", entry->self.id, &entry->self.digest, import, receipt->signer.text,
                  &receipt->signature, sizeof receipt->signature, receipt->statement.data,
                  receipt->statement.size) < 0)
        return -1;
    if (entry->kind != ENTRY_KEY)
        return 0;
    return db_change(store->db, err, "INSERT INTO rotations (entry) VALUES (?)", "d",
                     &entry->self.digest);
}

static int write_entry(struct log_end *end, struct entry *entry, struct error *err)
{
    struct db *db = end->store->db;
    OWNED_RECEIPT receipt = {0};
    entry->finished = clock_now();
    entry->log_index = end->peaks.size;
    entry->log_root = merkle_peaks_root(&end->peaks);
    int64_t position = (int64_t)entry->log_index;
    if (receipt_sign(entry, end->key, &receipt, err) < 0 ||
        insert_receipt(end->store, entry, &receipt, NULL, err) < 0 ||
        db_change(db, err, "INSERT INTO log (position, entry, channel) VALUES (?, ?, ?)", "idt",
                  position, &entry->self.digest, entry->channel[0] ? entry->channel : NULL) < 0 ||
        summary_add(end->store, position, &receipt.statement, err) < 0 ||
        db_change(db, err, "UPDATE store SET log_size = ?, log_peaks = ?", "ib", position + 1,
                  end->peaks.hashes,
                  merkle_peaks_count(end->peaks.size) * sizeof *end->peaks.hashes) < 0 ||
        db_change(db, err, "DELETE FROM intents WHERE id = ?", "t", entry->self.id) < 0)
        return -1;
    if (entry->kind == ENTRY_PRUNE && prunes_index(end->store, entry, err) < 0)
        return -1;
    struct digest leaf = entry_leaf(&entry->self.digest);
    merkle_peaks_add(&end->peaks, &leaf);
    return entry->advanced ? move_head(end->store, entry, err) : 0;
}

int log_append_import(struct store *store, struct entry *import, log_supplier *supply,
                      void *context, struct error *err)
{
    if (content_flush(store, err) < 0)
        return -1;
    struct log_end end = {.store = store};
    OWNED_TRANSACTION *db = db_begin(store->db, DB_DURABLE, err);
    if (!db || find_end(&end, err) < 0 || write_entry(&end, import, err) < 0)
        return -1;
    for (;;) {
        OWNED_ENTRY entry = {0};
        OWNED_RECEIPT receipt = {0};
        int more = supply ? supply(context, &entry, &receipt, err) : 0;
        if (more == 0)
            return db_commit(&db, err);
        if (more < 0 || insert_receipt(store, &entry, &receipt, &import->self.digest, err) < 0)
            return -1;
    }
}

int log_append(struct store *store, struct entry *entry, struct error *err)
{
    return log_append_import(store, entry, NULL, NULL, err);
}

int log_append_pair(struct store *store, struct entry *first, struct entry *second,
                    struct error *err)
{
    if (content_flush(store, err) < 0)
        return -1;
    struct log_end end = {.store = store};
    OWNED_TRANSACTION *db = db_begin(store->db, DB_DURABLE, err);
    if (!db || find_end(&end, err) < 0 || write_entry(&end, first, err) < 0 ||
        write_entry(&end, second, err) < 0)
        return -1;
    return db_commit(&db, err);
}

static int write_rotation(struct store *store, struct entry halves[static 2],
                          const struct signing_key *successor, struct error *err)
{
    struct log_end end = {.store = store};
    if (find_end(&end, err) < 0 ||
        rotation_describe(halves, key_public(end.key), key_public(successor), err) < 0 ||
        signed_row_sign_again(store->db, &intent_rows, end.key, successor, err) < 0 ||
        signed_row_sign_again(store->db, &catalog_rows, end.key, successor, err) < 0 ||
        signed_row_sign_again(store->db, &token_rows, end.key, successor, err) < 0 ||
        write_entry(&end, &halves[0], err) < 0)
        return -1;
    end.key = successor;
    return write_entry(&end, &halves[1], err);
}

int log_append_rotation(struct store *store, struct entry halves[static 2], struct error *err)
{
    struct signing_key *successor = NULL;
    const struct signing_key *installed;
    bool staged = content_flush(store, err) == 0 && store_stage_key(store, &successor, err) == 0;
    OWNED_TRANSACTION *db = staged ? db_begin(store->db, DB_DURABLE, err) : NULL;
    bool written = db && write_rotation(store, halves, successor, err) == 0;
    /* A commit that reports failure may still appear after a crash, and the store then needs the
     * new key. */
    if (successor && !written)
        store_unstage_key(store, successor);
    key_free(successor);
    return written && db_commit(&db, err) == 0 ? store_key(store, &installed, err) : -1;
}
