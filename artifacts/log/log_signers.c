#include "artifacts/log/log_signers.h"

#include "artifacts/store/store_private.h"

int log_list_signer_samples(struct store *store, struct buffer *digests, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT entry FROM log WHERE position = (SELECT max(position) FROM log) "
                         "UNION ALL SELECT min(digest) FROM entries INDEXED BY entries_imported "
                         "WHERE import IS NOT NULL GROUP BY key_id",
                         "");
    for (; found > 0; found = db_next(store->db, row, err)) {
        struct digest digest;
        if (db_column_bytes(row, 0, &digest, sizeof digest, err) < 0)
            return -1;
        buffer_append(digests, &digest, sizeof digest);
    }
    return found < 0 ? -1 : buffer_check(digests, err);
}
