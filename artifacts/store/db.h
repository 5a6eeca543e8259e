/* Wraps one SQLite connection with cached statements, typed parameters, transactions, and errors
 * that say what the user can do.
 *
 * Invariant: no checkpoint overlaps another connection's commit. SQLite 3.7.0 to 3.51.2 can lose
 * commits if one connection restarts the write-ahead log while another begins a checkpoint (the
 * "WAL-reset bug" of https://sqlite.org/wal.html). So every write to a store's database is in a
 * transaction of db_begin, which holds the store's write lock until COMMIT has returned. Automatic
 * checkpoints run inside COMMIT, and db_shrink takes the same lock. SQLite makes the checkpoint at
 * close only when no other connection is open, and keeps new ones out until it is done. */
#pragma once

#include <sqlite3.h>

#include "artifacts/crypto/digest.h"

struct db;
struct lock_wait;

/* A `frozen` database is read with no locks and no files beside it, and is never written. */
int db_open(const char *path, bool frozen, struct db **db, struct error *err);
/* Declares that this is the database of `wait`'s store, which other connections use too. Each wait
 * for a lock starts as a copy of `wait`. Call this before any statement. */
void db_share(struct db *db, const struct lock_wait *wait);
bool db_is_read_only(const struct db *db);
void db_close(struct db *db);
int db_script(struct db *db, const char *sql, struct error *err);

/* Runs a query, and returns 1 with `row` on the first result, or 0 if there is none.
 *
 * `sql` must be a string constant, because its address is the key of the cached statement. For the
 * same reason, a query cannot run again while one of its rows is open. `types` has a letter for
 * each parameter:
 *  - i is an int64_t.
 *  - t is a string, or NULL.
 *  - d is a pointer to a digest, or NULL.
 *  - b is a pointer to a blob, followed by its size as a size_t. */
#define OWNED_ROW OWNED(db_row_done) sqlite3_stmt
int db_query(struct db *db, sqlite3_stmt **row, struct error *err, const char *sql,
             const char *types, ...);
int db_change(struct db *db, struct error *err, const char *sql, const char *types, ...);
int db_next(struct db *db, sqlite3_stmt *row, struct error *err);
void db_row_done(sqlite3_stmt **row);

int db_column_bytes(sqlite3_stmt *row, int column, void *to, size_t size, struct error *err);
void db_column_append(sqlite3_stmt *row, int column, struct buffer *to);
const char *db_column_text(sqlite3_stmt *row, int column); /* never NULL */

enum db_commit {
    DB_DURABLE,
    DB_STAGED,   /* not synced: the next durable commit carries it to the disk */
    DB_SNAPSHOT, /* only reads, from one snapshot, and takes no lock */
};

/* Begins a transaction and returns `db`, or fails with NULL. The transaction is rolled back at the
 * end of its scope, unless db_commit has succeeded. Except for a snapshot, a transaction holds the
 * write lock, and commits only if store_check_writer succeeds. */
#define OWNED_TRANSACTION OWNED(db_end) struct db
struct db *db_begin(struct db *db, enum db_commit commit, struct error *err);
/* Ends the transaction, whatever the result. None of its rows may still be open. */
int db_commit(struct db **transaction, struct error *err);
void db_end(struct db **transaction);

/* Gives the first column of the first row, or 0 if there is none. */
int db_number(struct db *db, const char *sql, int64_t *number, struct error *err);

/* Empties the write-ahead log into the database file and returns 1, or returns 0 if readers
 * prevented that for `timeout_ms`. Writers wait meanwhile. */
int db_shrink(struct db *db, int timeout_ms, struct error *err);
/* Copies a snapshot of `from` into the empty database `to`. No writer has to wait. */
int db_copy(struct db *from, struct db *to, struct error *err);
