#include "artifacts/receipt/signed_row.h"

#include "artifacts/receipt/receipt.h"
#include "artifacts/store/store_private.h"

int signed_row_write(struct db *db, const struct signed_row_kind *kind, const char *name,
                     const struct buffer *payload, const struct signing_key *key, struct error *err)
{
    OWNED_BUFFER bytes = {0};
    if (receipt_signed_bytes(kind->payload_type, payload, &bytes, err) < 0)
        return -1;
    struct signature signature = key_sign(key, &bytes);
    return db_change(db, err, kind->write, "tbb", name, &signature, sizeof signature, payload->data,
                     payload->size);
}

int signed_row_read(struct db *db, const struct signed_row_kind *kind, const char *name,
                    const struct signing_key *key, struct buffer *payload, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(db, &row, err, kind->read, "t", name);
    if (found <= 0)
        return found;

    OWNED_BUFFER bytes = {0};
    struct signature signature;
    db_column_append(row, 1, payload);
    if (db_column_bytes(row, 0, &signature, sizeof signature, err) < 0 ||
        receipt_signed_bytes(kind->payload_type, payload, &bytes, err) < 0)
        return -1;
    if (!public_key_verifies(key_public(key), &bytes, &signature))
        return error_set(err, ERROR_DAMAGED, "the %s of %s was changed", kind->noun, name);
    return 1;
}

int signed_row_list(struct db *db, const struct signed_row_kind *kind, struct buffer *names,
                    struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(db, &row, err, kind->list, "");
    for (; found > 0; found = db_next(db, row, err))
        buffer_append_item(names, db_column_text(row, 0));
    return found < 0 ? -1 : buffer_check(names, err);
}

int signed_row_put(struct store *store, const struct signed_row_kind *kind, const char *name,
                   const struct buffer *payload, enum db_commit commit, struct error *err)
{
    const struct signing_key *key;
    OWNED_TRANSACTION *db = db_begin(store->db, commit, err);
    if (!db || store_key(store, &key, err) < 0 ||
        signed_row_write(db, kind, name, payload, key, err) < 0)
        return -1;
    return db_commit(&db, err);
}

/* The snapshot ensures that the key matches the row, even during a rotation. */
int signed_row_get(struct store *store, const struct signed_row_kind *kind, const char *name,
                   struct buffer *payload, struct error *err)
{
    const struct signing_key *key;
    OWNED_TRANSACTION *db = db_begin(store->db, DB_SNAPSHOT, err);
    if (!db || store_key(store, &key, err) < 0)
        return -1;
    int found = signed_row_read(db, kind, name, key, payload, err);
    return found < 0 || db_commit(&db, err) < 0 ? -1 : found;
}

int signed_row_remove(struct store *store, const struct signed_row_kind *kind, const char *name,
                      enum db_commit commit, struct error *err)
{
    sqlite3_stmt *row = NULL;
    OWNED_TRANSACTION *db = db_begin(store->db, commit, err);
    int found = db ? db_query(db, &row, err, kind->erase, "t", name) : -1;
    db_row_done(&row);
    return found < 0 || db_commit(&db, err) < 0 ? -1 : found;
}

int signed_row_sign_again(struct db *db, const struct signed_row_kind *kind,
                          const struct signing_key *from, const struct signing_key *to,
                          struct error *err)
{
    OWNED_BUFFER names = {0};
    if (signed_row_list(db, kind, &names, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));) {
        OWNED_BUFFER payload = {0};
        int found = signed_row_read(db, kind, name, from, &payload, err);
        if ((found < 0 && err->kind != ERROR_DAMAGED) ||
            (found > 0 && signed_row_write(db, kind, name, &payload, to, err) < 0))
            return -1;
    }
    return 0;
}
