#include "artifacts/log/run_intent.h"

#include <string.h>

#include "artifacts/receipt/signed_row.h"
#include "artifacts/receipt/statement.h"
#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"

/* The payload is the statement, a NUL, and the strings of the cleanup list. */
const struct signed_row_kind intent_rows = {
    .noun = "intent",
    .payload_type = "urn:outseal:intent",
    .list = "SELECT id FROM intents ORDER BY rowid",
    .read = "SELECT signature, statement FROM intents WHERE id = ?1 "
            "AND NOT EXISTS (SELECT 1 FROM entries WHERE id = ?1)",
    .write = "REPLACE INTO intents (id, signature, statement) VALUES (?, ?, ?)",
    .erase = "DELETE FROM intents WHERE id = ? RETURNING 1",
};

int intent_record(struct store *store, const struct entry *entry, const struct buffer *cleanup,
                  bool promised, struct error *err)
{
    OWNED_BUFFER payload = {0};
    if (statement_encode(entry, &payload, err) < 0 || content_flush(store, err) < 0)
        return -1;
    buffer_append(&payload, "", 1);
    buffer_append(&payload, cleanup->data, cleanup->size);
    return signed_row_put(store, &intent_rows, entry->self.id, &payload,
                          promised || entry_has_grants(entry) ? DB_DURABLE : DB_STAGED, err);
}

int intent_list(struct store *store, struct buffer *ids, struct error *err)
{
    return signed_row_list(store->db, &intent_rows, ids, err);
}

int intent_read(struct store *store, const char *id, struct entry *entry, struct buffer *cleanup,
                struct error *err)
{
    OWNED_BUFFER payload = {0};
    const struct signing_key *key;
    int found = store_key(store, &key, err) < 0
                    ? -1
                    : signed_row_read(store->db, &intent_rows, id, key, &payload, err);
    if (found <= 0)
        return found;

    size_t end = strlen(payload.data);
    buffer_append(cleanup, payload.data + end + 1, payload.size - end - 1);
    buffer_truncate(&payload, end);
    if (buffer_check(cleanup, err) < 0 || statement_decode(&payload, entry, err) < 0)
        return -1;
    if (strcmp(entry->self.id, id) != 0)
        return error_set(err, ERROR_DAMAGED, "the intent of %s is that of another run", id);
    return 1;
}

static int check_one(struct store *store, const char *id, struct error *err)
{
    const struct signing_key *key;
    /* The intent is read again if the key was rotated meanwhile, since the rotation signed it
     * anew. */
    for (struct key_id tried = {0}; store_key(store, &key, &(struct error){0}) == 0;) {
        OWNED_ENTRY entry = {0};
        OWNED_BUFFER cleanup = {0};
        if (public_key_is(key_public(key), &tried))
            return error_advise(err, "that run never finished, and cannot now be recorded");
        tried = public_key_id(key_public(key));
        if (intent_read(store, id, &entry, &cleanup, err) >= 0)
            break;
    }
    return 0;
}

int intent_check_all(struct store *store, struct error *err)
{
    OWNED_BUFFER ids = {0};
    if (intent_list(store, &ids, err) < 0)
        return -1;
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));)
        if (check_one(store, id, err) < 0)
            return -1;
    return 0;
}

int intent_drop(struct store *store, const char *id, struct error *err)
{
    return signed_row_remove(store, &intent_rows, id, DB_STAGED, err) < 0 ? -1 : 0;
}
