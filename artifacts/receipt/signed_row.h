/* Reads and writes database rows that the store signs with its own key, such as tokens and images,
 * so that someone who can edit only the database cannot forge them.
 *
 * A row is valid only under the store's current key, so every row is signed again when that key is
 * replaced. Each kind of row has its own payload type, so that it cannot pass for another kind or
 * for an entry of the log. */
#pragma once

#include "artifacts/store/db.h"
#include "artifacts/store/store.h"

/* Describes one table of signed rows, with the SQL statements that work on it. */
struct signed_row_kind {
    const char *noun;
    const char *payload_type;
    const char *list;  /* selects every name */
    const char *read;  /* selects the signature and the statement of a name */
    const char *write; /* takes a name, a signature and a statement */
    const char *erase; /* takes a name, and returns a row if there was one */
};

/* The caller must hold the write lock, so that the key cannot be rotated before the row is
 * written. */
int signed_row_write(struct db *db, const struct signed_row_kind *kind, const char *name,
                     const struct buffer *payload, const struct signing_key *key,
                     struct error *err);
/* Returns 1, or 0 if there is no such row. A row that `key` did not sign is reported as damage. */
int signed_row_read(struct db *db, const struct signed_row_kind *kind, const char *name,
                    const struct signing_key *key, struct buffer *payload, struct error *err);
int signed_row_list(struct db *db, const struct signed_row_kind *kind, struct buffer *names,
                    struct error *err);

/* Each of the next three functions uses the store's key, in a transaction of its own.
 * signed_row_get and signed_row_remove return 0 if there is no such row. */
int signed_row_put(struct store *store, const struct signed_row_kind *kind, const char *name,
                   const struct buffer *payload, enum db_commit commit, struct error *err);
int signed_row_get(struct store *store, const struct signed_row_kind *kind, const char *name,
                   struct buffer *payload, struct error *err);
int signed_row_remove(struct store *store, const struct signed_row_kind *kind, const char *name,
                      enum db_commit commit, struct error *err);

/* Signs every undamaged row again with the key `to`. A rotation calls this within its transaction,
 * so that the old key never needs to be trusted for rows. */
int signed_row_sign_again(struct db *db, const struct signed_row_kind *kind,
                          const struct signing_key *from, const struct signing_key *to,
                          struct error *err);
