#include "artifacts/intent.h"

#include <string.h>

#include "artifacts/content.h"
#include "artifacts/receipt.h"
#include "artifacts/statement.h"
#include "artifacts/store_private.h"

/* Its own type, so that an intent's signature can never pass for a receipt's. The payload is the
 * statement, a NUL, and the items of the residue. */
#define PAYLOAD_TYPE "urn:outseal:intent"

struct change {
    struct store *store;
    const char *id;
    struct signature signature;
    const struct buffer *payload;
};

static int insert(void *context, struct error *err)
{
    const struct change *change = context;
    return db_change(change->store->db, err,
                     "INSERT INTO intents (id, signature, statement) VALUES (?, ?, ?)", "tbb",
                     change->id, &change->signature, sizeof change->signature,
                     change->payload->data, change->payload->size);
}

int intent_record(struct store *store, const struct entry *entry, const struct buffer *residue,
                  struct error *err)
{
    OWNED_BUFFER payload = {0};
    OWNED_BUFFER bytes = {0};
    const struct signing_key *key;
    if (store_key(store, &key, err) < 0 || statement_encode(entry, &payload, err) < 0)
        return -1;
    buffer_append(&payload, "", 1);
    buffer_append(&payload, residue->data, residue->size);
    if (receipt_signed_bytes(PAYLOAD_TYPE, &payload, &bytes, err) < 0 ||
        content_flush(store, err) < 0)
        return -1;
    struct change change = {store, entry->self.id, key_sign(key, &bytes), &payload};
    return db_transaction(store->db, DB_STAGED, insert, &change, err);
}

int intent_list(struct store *store, struct buffer *ids, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "SELECT id FROM intents ORDER BY rowid", "");
    for (; found > 0; found = db_next(store->db, row, err))
        buffer_append_item(ids, db_column_text(row, 0));
    return found < 0 ? -1 : buffer_check(ids, err);
}

int intent_read(struct store *store, const char *id, struct entry *entry, struct buffer *residue,
                struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT signature, statement FROM intents WHERE id = ?1 "
                         "AND NOT EXISTS (SELECT 1 FROM entries WHERE id = ?1)",
                         "t", id);
    if (found <= 0)
        return found;

    OWNED_BUFFER payload = {0};
    OWNED_BUFFER bytes = {0};
    struct signature signature;
    const struct signing_key *key;
    db_column_append(row, 1, &payload);
    if (db_column_bytes(row, 0, &signature, sizeof signature, err) < 0 ||
        store_key(store, &key, err) < 0 ||
        receipt_signed_bytes(PAYLOAD_TYPE, &payload, &bytes, err) < 0)
        return -1;
    if (!public_key_verifies(key_public(key), &bytes, &signature))
        return error_set(err, ERROR_DAMAGED, "the intent of %s was changed", id);

    size_t end = strlen(payload.data);
    buffer_append(residue, payload.data + end + 1, payload.size - end - 1);
    buffer_truncate(&payload, end);
    if (buffer_check(residue, err) < 0 || statement_decode(&payload, entry, err) < 0)
        return -1;
    if (strcmp(entry->self.id, id) != 0)
        return error_set(err, ERROR_DAMAGED, "the intent of %s is that of another run", id);
    return 1;
}

static int erase(void *context, struct error *err)
{
    const struct change *change = context;
    return db_change(change->store->db, err, "DELETE FROM intents WHERE id = ?", "t", change->id);
}

int intent_drop(struct store *store, const char *id, struct error *err)
{
    return db_transaction(store->db, DB_STAGED, erase, &(struct change){.store = store, .id = id},
                          err);
}
