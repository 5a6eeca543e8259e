/* Checks the log's rows and indexes against what the entries have signed. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/log/summary.h"
#include "artifacts/store/store_private.h"

int log_size(struct store *store, uint64_t *size, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT log_size, (SELECT coalesce(max(position) + 1, 0) FROM log) "
                         "FROM store",
                         "");
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ERROR_DAMAGED, "store.db has lost its origin");
    *size = (uint64_t)sqlite3_column_int64(row, 0);
    uint64_t end = (uint64_t)sqlite3_column_int64(row, 1);
    if (*size != end)
        return error_set(err, ERROR_DAMAGED,
                         "the log should have %" PRIu64 " entries, and ends after %" PRIu64
                         "; restore store.db from a copy",
                         *size, end);
    return 0;
}

static int removed(uint64_t place, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "entry %" PRIu64 " was removed from the log", place);
}

int log_load_tree(struct store *store, uint64_t size, struct merkle_tree *tree, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT position, entry FROM log WHERE position >= ? ORDER BY position",
                         "i", (int64_t)tree->size);
    for (; found >= 0 && tree->size < size; found = db_next(store->db, row, err)) {
        struct digest digest;
        if (!found || (uint64_t)sqlite3_column_int64(row, 0) != tree->size)
            return removed(tree->size, err);
        if (db_column_bytes(row, 1, &digest, sizeof digest, err) < 0)
            return -1;
        struct digest leaf = entry_leaf(&digest);
        if (merkle_add(tree, &leaf, err) < 0)
            return -1;
    }
    return found < 0 ? -1 : 0;
}

static int misplaced(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "it is not at its signed place in the log");
}

int log_check_place(const struct merkle_tree *tree, const struct entry *entry, struct error *err)
{
    struct digest leaf = entry_leaf(&entry->self.digest);
    if (!merkle_has(tree, entry->log_index, &leaf))
        return misplaced(err);
    struct digest root = merkle_root(tree, entry->log_index);
    if (!digest_equal(&root, &entry->log_root))
        return error_set(err, ERROR_DAMAGED,
                         "the log before it is not the one that it signed: an entry was replaced "
                         "or moved");
    return 0;
}

int log_check_indexes(struct store *store, const struct entry *entry, struct error *err)
{
    bool logged = !entry->imported;
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT coalesce(position, -1) = ?2, id = ?3 AND channel IS ?4 AND "
                         "EXISTS (SELECT 1 FROM rotations WHERE entry = ?1) = ?5 "
                         "FROM entries LEFT JOIN log ON entry = digest WHERE digest = ?1",
                         "ditti", &entry->self.digest, logged ? (int64_t)entry->log_index : -1,
                         entry->self.id, logged && entry->channel[0] ? entry->channel : NULL,
                         (int64_t)(entry->kind == ENTRY_KEY));
    if (found < 0)
        return -1;
    if (!found || !sqlite3_column_int(row, 0) ||
        (logged && strcmp(entry->origin, store->origin) != 0))
        return misplaced(err);
    if (!sqlite3_column_int(row, 1))
        return error_set(err, ERROR_DAMAGED, "it is filed under another id, channel or kind");
    return summary_check(store, entry, err);
}

int log_check_head(struct store *store, const struct entry *entry, struct error *err)
{
    if (entry->imported || !entry->channel[0])
        return 0;
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err,
                         "SELECT position FROM heads JOIN log USING (entry, channel) "
                         "WHERE channel = ?",
                         "t", entry->channel);
    if (found < 0)
        return -1;
    int64_t head = found ? sqlite3_column_int64(row, 0) : -1;
    if (entry->advanced ? head < (int64_t)entry->log_index : head == (int64_t)entry->log_index)
        return error_set(err, ERROR_DAMAGED, "the head of '%s' was moved %s it", entry->channel,
                         entry->advanced ? "back from" : "to");
    return 0;
}

static bool holds_any(const struct buffer *statement, const struct buffer *words)
{
    for (const char *word = NULL; (word = buffer_next_item(words, word));)
        if (memmem(buffer_text(statement), statement->size, word, strlen(word)))
            return true;
    return false;
}

/* Reads a row that begins with a digest, a statement and a name, and checks the first two. */
static int read_statement(sqlite3_stmt *row, struct digest *digest, struct buffer *statement,
                          struct error *err)
{
    buffer_truncate(statement, 0);
    db_column_append(row, 1, statement);
    if (db_column_bytes(row, 0, digest, sizeof *digest, err) < 0 ||
        buffer_check(statement, err) < 0)
        return -1;
    struct digest actual = receipt_digest(statement);
    if (!digest_equal(&actual, digest))
        return error_set(err, ERROR_DAMAGED, "the receipt of %s was %s", db_column_text(row, 2),
                         statement->size > 0 ? "changed" : "removed");
    return 0;
}

#define OWN_STATEMENTS \
    "SELECT entry, statement, coalesce(id, 'entry ' || position || ' of the log'), position " \
    "FROM log LEFT JOIN entries ON digest = entry "

int log_read_statement(struct store *store, const struct digest *digest, struct buffer *statement,
                       struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, OWN_STATEMENTS "WHERE entry = ?", "d", digest);
    if (found == 0)
        return error_set(err, ERROR_DAMAGED, "the entry %.19s was removed from the log",
                         digest_name(digest).text);
    return found < 0 ? -1 : read_statement(row, &(struct digest){0}, statement, err);
}

int log_search(struct store *store, enum log_part part, const struct buffer *words,
               struct buffer *digests, struct error *err)
{
    static const char *const queries[] = {
        [LOG_OWN] = OWN_STATEMENTS "ORDER BY position",
        [LOG_IMPORTED] = "SELECT digest, statement, id FROM entries INDEXED BY entries_imported "
                         "WHERE import IS NOT NULL",
    };
    OWNED_BUFFER statement = {0};
    OWNED_ROW *row = NULL;
    uint64_t size;
    int found =
        log_size(store, &size, err) < 0 ? -1 : db_query(store->db, &row, err, queries[part], "");
    for (uint64_t place = 0; found > 0; place++, found = db_next(store->db, row, err)) {
        if (part == LOG_OWN && (uint64_t)sqlite3_column_int64(row, 3) != place)
            return removed(place, err);
        struct digest digest;
        if (read_statement(row, &digest, &statement, err) < 0)
            return -1;
        if (!words || holds_any(&statement, words))
            buffer_append(digests, &digest, sizeof digest);
    }
    return found < 0 || (words && buffer_check(words, err) < 0) ? -1 : buffer_check(digests, err);
}
