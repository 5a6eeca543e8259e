/* One SQLite connection: prepared statements, typed parameters, and errors that name a cure. */
#pragma once

#include <sqlite3.h>

#include "artifacts/digest.h"

struct db;

/* A `frozen` database is read with no locks and no files beside it, and is never written. */
int db_open(const char *path, bool frozen, struct db **db, struct error *err);
void db_close(struct db *db);
int db_script(struct db *db, const char *sql, struct error *err);

/* `sql` is a string constant, and one row of it is open at a time. `types` has a letter for each
 * parameter: i int64_t, t text or NULL, d digest pointer or NULL, b blob pointer then size_t.
 * Returns 1 with `row` on the first result, or 0 if there is none. */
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
    DB_SNAPSHOT, /* only reads, all of one moment, and takes no lock */
};

/* Runs `work` under the write lock, and commits if it succeeds. */
int db_transaction(struct db *db, enum db_commit commit, int (*work)(void *, struct error *),
                   void *context, struct error *err);

/* Gives the first column of the first row, or 0 if there is none. */
int db_number(struct db *db, const char *sql, int64_t *number, struct error *err);

/* Empties the write-ahead log into the file, and returns 1, or 0 if others were in the way for so
 * long. Writers wait meanwhile. */
int db_shrink(struct db *db, int patience_ms, struct error *err);
/* Makes the empty database `to` what `from` is at one moment. No writer has to wait. */
int db_copy(struct db *from, struct db *to, struct error *err);
