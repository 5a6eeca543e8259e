#include "artifacts/log/log.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/store/store_private.h"

static int read_digest(int found, sqlite3_stmt *row, struct digest *digest, struct error *err)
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
    return read_digest(found, row, digest, err);
}

int log_find_at(struct store *store, uint64_t position, struct digest *digest, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "SELECT entry FROM log WHERE position = ?", "i",
                         (int64_t)position);
    return read_digest(found, row, digest, err);
}

int log_find_id(struct store *store, const char *id, struct digest *digest, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "SELECT digest FROM entries WHERE id = ?", "t", id);
    return read_digest(found, row, digest, err);
}

static int append_digests(struct store *store, int found, sqlite3_stmt *row, struct buffer *digests,
                          struct error *err)
{
    struct digest digest;
    for (; (found = read_digest(found, row, &digest, err)) > 0;
         found = db_next(store->db, row, err))
        buffer_append(digests, &digest, sizeof digest);
    return found < 0 ? -1 : buffer_check(digests, err);
}

/* `text` is the query's only parameter, or NULL if the query has none. */
static int list_digests(struct store *store, const char *sql, const char *text,
                        struct buffer *digests, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, sql, text ? "t" : "", text);
    return append_digests(store, found, row, digests, err);
}

int log_list_ids(struct store *store, const char *prefix, struct buffer *digests, struct error *err)
{
    return list_digests(store, "SELECT digest FROM entries WHERE id >= ?1 AND id < ?1 || 'g'",
                        prefix, digests, err);
}

int log_list_digests(struct store *store, const struct digest range[static 2],
                     struct buffer *digests, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found =
        db_query(store->db, &row, err, "SELECT digest FROM entries WHERE digest BETWEEN ? AND ?",
                 "dd", &range[0], &range[1]);
    return append_digests(store, found, row, digests, err);
}

int log_step_back(struct store *store, const char *channel, int64_t *place, struct digest *digest,
                  struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = channel ? db_query(store->db, &row, err,
                                   "SELECT entry, position FROM log WHERE channel = ? "
                                   "AND position < ? ORDER BY position DESC LIMIT 1",
                                   "ti", channel, *place)
                        : db_query(store->db, &row, err,
                                   "SELECT entry, position FROM log WHERE position < ? "
                                   "ORDER BY position DESC LIMIT 1",
                                   "i", *place);
    if (found > 0)
        *place = sqlite3_column_int64(row, 1);
    return read_digest(found, row, digest, err);
}

int log_step_back_within(struct store *store, const char *prefix, int64_t *place,
                         struct digest *digest, struct error *err)
{
    /* '0' is the character after '/'. The unary plus stops SQLite from using the index of channels,
     * so that it scans by position. */
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT entry, position FROM log WHERE position < ?2 AND "
                         "(+channel IS NULL OR +channel = ?1 OR "
                         "(+channel > ?1 || '/' AND +channel < ?1 || '0')) "
                         "ORDER BY position DESC LIMIT 1",
                         "ti", prefix, *place);
    if (found > 0)
        *place = sqlite3_column_int64(row, 1);
    return read_digest(found, row, digest, err);
}

int log_next_channel(struct store *store, char channel[static CHANNEL_MAX + 1], struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT channel FROM heads WHERE channel > ?1 UNION ALL "
                         "SELECT channel FROM log WHERE channel > ?1 ORDER BY 1 LIMIT 1",
                         "t", channel);
    if (found <= 0)
        return found;
    const char *next = db_column_text(row, 0);
    if (strlen(next) > CHANNEL_MAX || strcmp(next, channel) <= 0)
        return error_set(err, ERROR_DAMAGED, "store.db is damaged: a channel's name is malformed");
    memcpy(channel, next, strlen(next) + 1);
    return 1;
}

int log_list_rotations(struct store *store, struct buffer *digests, struct error *err)
{
    return list_digests(store,
                        "SELECT entry FROM rotations LEFT JOIN log USING (entry) ORDER BY position",
                        NULL, digests, err);
}

int log_list_all(struct store *store, struct buffer *digests, struct error *err)
{
    return list_digests(store,
                        "SELECT entry, 0, position FROM log UNION ALL SELECT digest, 1, rowid "
                        "FROM entries WHERE digest NOT IN (SELECT entry FROM log) ORDER BY 2, 3",
                        NULL, digests, err);
}

int log_list_signer_samples(struct store *store, struct buffer *digests, struct error *err)
{
    return list_digests(store,
                        "SELECT entry FROM log WHERE position = (SELECT max(position) FROM log) "
                        "UNION ALL SELECT min(digest) FROM entries INDEXED BY entries_imported "
                        "WHERE import IS NOT NULL GROUP BY key_id",
                        NULL, digests, err);
}

struct entry_link log_indexed_link(struct store *store, const struct digest *digest)
{
    OWNED_ROW *row = NULL;
    struct entry_link link = {.digest = *digest};
    if (db_query(store->db, &row, &(struct error){0}, "SELECT id FROM entries WHERE digest = ?",
                 "d", digest) > 0 &&
        entry_id_is_valid(db_column_text(row, 0)))
        memcpy(link.id, db_column_text(row, 0), sizeof link.id);
    return link;
}

int log_fetch(struct store *store, const struct digest *digest, struct entry *entry,
              struct receipt *receipt, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(
        store->db, &row, err,
        "SELECT key_id, signature, statement, import FROM entries WHERE digest = ?", "d", digest);
    if (found < 0)
        return -1;
    if (found == 0)
        return error_set_code(err, ERROR_DAMAGED, ENOENT, "it is missing from the store");
    snprintf(receipt->signer.text, sizeof receipt->signer.text, "%s", db_column_text(row, 0));
    db_column_append(row, 2, &receipt->statement);
    entry->imported = sqlite3_column_type(row, 3) != SQLITE_NULL;
    if (entry->imported && db_column_bytes(row, 3, &entry->import, sizeof entry->import, err) < 0)
        return -1;
    return db_column_bytes(row, 1, &receipt->signature, sizeof receipt->signature, err);
}
