/* A signed row is a row that the store signs for itself, and believes only under its present key.
 * Each kind has its own payload type, so that none can pass for another, or for a receipt. */
#pragma once

#include "artifacts/store/db.h"
#include "artifacts/store/store.h"

struct signed_row_kind {
    const char *noun;
    const char *payload_type;
    const char *list;  /* selects every name */
    const char *read;  /* selects the signature and the statement of a name */
    const char *write; /* takes a name, a signature and a statement */
    const char *erase; /* takes a name, and returns a row if there was one */
};

/* Under the write lock, where no rotation can come between the key and the row. */
int signed_row_write(struct db *db, const struct signed_row_kind *kind, const char *name,
                     const struct buffer *payload, const struct signing_key *key,
                     struct error *err);
/* Returns 1, or 0 if there is none. One that `key` did not sign is damage. */
int signed_row_read(struct db *db, const struct signed_row_kind *kind, const char *name,
                    const struct signing_key *key, struct buffer *payload, struct error *err);
int signed_row_list(struct db *db, const struct signed_row_kind *kind, struct buffer *names,
                    struct error *err);

/* The same, each in a transaction of its own. A change is durable on return. */
int signed_row_put(struct store *store, const struct signed_row_kind *kind, const char *name,
                   const struct buffer *payload, struct error *err);
int signed_row_get(struct store *store, const struct signed_row_kind *kind, const char *name,
                   struct buffer *payload, struct error *err);
int signed_row_remove(struct store *store, const struct signed_row_kind *kind, const char *name,
                      struct error *err);

/* Within a rotation's transaction: signs each sound one again, so that the old key need not count.
 */
int signed_row_hand_over(struct db *db, const struct signed_row_kind *kind,
                         const struct signing_key *from, const struct signing_key *to,
                         struct error *err);
