#include "artifacts/store/db.h"

#include <stdarg.h>
#include <string.h>

#include "artifacts/store/lock_wait.h"
#include "artifacts/store/wiping_vfs.h"
#include "base/clock.h"
#include "base/os/defer_suspend.h"

enum {
    MAX_STATEMENTS = 128,
};

struct db {
    sqlite3 *handle;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MAX_STATEMENTS];
    struct lock_wait wait; /* its store is NULL for a file that no other connection uses */
    struct write_lock lock;
    struct error wait_failure; /* why the last wait for one of SQLite's locks ended, if it failed */
    bool in_transaction;
    struct wiping_vfs wiping_vfs;
};

static int failure(struct db *db, struct error *err)
{
    const char *message = sqlite3_errmsg(db->handle);
    int system = sqlite3_system_errno(db->handle);
    switch (sqlite3_errcode(db->handle)) {
    case SQLITE_NOMEM:
        return error_memory(err);
    case SQLITE_FULL:
        return error_errno(err, ENOSPC, "cannot write store.db");
    case SQLITE_NOTADB:
        return error_set(err, ERROR_INVALID,
                         "store.db is not an Outseal store; choose another folder with --store");
    case SQLITE_CORRUPT:
    case SQLITE_ERROR:
        return error_set(err, ERROR_DAMAGED, "store.db is damaged (%s); restore it from a copy",
                         message);
    case SQLITE_READONLY:
        return error_set(err, ERROR_REFUSED, "store.db is read-only; work on a writable copy");
    case SQLITE_BUSY:
        if (db->wait_failure.message[0]) {
            *err = db->wait_failure;
            db->wait_failure.message[0] = '\0';
            return -1;
        }
        return error_set_code(err, ERROR_SYSTEM, EBUSY,
                              "another process keeps store.db locked; end it");
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        /* SQLite tries to read a file that it could not make, and reports only that. */
        if (system == ENOENT)
            return error_set_code(
                err, ERROR_SYSTEM, ENOSPC,
                "cannot make a file beside store.db; if its disk is full or out of "
                "inodes, free some disk space and retry");
        if (system != 0)
            return error_errno(err, system, "cannot use store.db");
        break;
    default:
        break;
    }
    return error_set(err, ERROR_SYSTEM, "store.db: %s", message);
}

/* Under the write lock, the time that it took to get that lock counts towards the timeout. */
static int wait_for_lock(void *context, int attempts)
{
    struct db *db = context;
    if (attempts == 0 && !db->lock.store)
        db->wait.start_ms = 0;
    return lock_wait_pause(&db->wait, &db->wait_failure) == 0;
}

static int connect_to(struct db *db, const char *path, bool frozen, struct error *err)
{
    OWNED_BUFFER uri = {0};
    buffer_printf(&uri, "file://");
    for (; *path; path++)
        buffer_printf(&uri, strchr("%?#", *path) ? "%%%02x" : "%c", *path);
    buffer_printf(&uri, "%s", frozen ? "?immutable=1" : "");
    if (buffer_check(&uri, err) < 0)
        return -1;
    int flags = (frozen ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) | SQLITE_OPEN_URI |
                SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(uri.data, &db->handle, flags, NULL) != SQLITE_OK)
        return failure(db, err);
    wiping_vfs_attach(&db->wiping_vfs, db->handle);
    /* A store may come from someone else, so nothing in its schema gets to run. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
    /* These settings make a checkpoint every 4 MiB, and shrink the log again after a reader has
     * delayed a checkpoint. */
    return db_script(db,
                     "PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 16777216; "
                     "PRAGMA secure_delete = ON",
                     err);
}

int db_open(const char *path, bool frozen, struct db **db, struct error *err)
{
    *db = calloc(1, sizeof **db);
    if (!*db)
        return error_memory(err);
    if (connect_to(*db, path, frozen, err) == 0)
        return 0;
    db_close(TAKE(*db));
    return -1;
}

void db_share(struct db *db, const struct lock_wait *wait)
{
    db->wait = *wait;
    sqlite3_busy_handler(db->handle, wait_for_lock, db);
}

bool db_is_read_only(const struct db *db)
{
    return sqlite3_db_readonly(db->handle, "main") == 1;
}

void db_close(struct db *db)
{
    if (!db)
        return;
    DELAY_STOPS; /* the last connection to close locks the whole file for its checkpoint */
    for (size_t i = 0; i < MAX_STATEMENTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->handle);
    free(db);
}

int db_script(struct db *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failure(db, err);
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **statement, struct error *err)
{
    size_t i = 0;
    while (i < MAX_STATEMENTS && db->prepared[i].sql && db->prepared[i].sql != sql)
        i++;
    if (i == MAX_STATEMENTS)
        return error_set(err, ERROR_SYSTEM, "too many prepared statements");
    if (!db->prepared[i].sql &&
        sqlite3_prepare_v2(db->handle, sql, -1, &db->prepared[i].statement, NULL) != SQLITE_OK)
        return failure(db, err);
    db->prepared[i].sql = sql;
    *statement = db->prepared[i].statement;
    return 0;
}

static int bind(sqlite3_stmt *statement, int index, char type, va_list *args)
{
    if (type == 'i')
        return sqlite3_bind_int64(statement, index, va_arg(*args, int64_t));
    if (type == 't')
        return sqlite3_bind_text(statement, index, va_arg(*args, const char *), -1, SQLITE_STATIC);
    const void *data = va_arg(*args, const void *);
    size_t size = type == 'd' ? sizeof(struct digest) : va_arg(*args, size_t);
    return sqlite3_bind_blob64(statement, index, size > 0 ? data : "", size, SQLITE_STATIC);
}

static int start(struct db *db, sqlite3_stmt **row, struct error *err, const char *sql,
                 const char *types, va_list *args)
{
    /* After some failures SQLite rolls back by itself, and would commit what follows piecemeal. */
    if (db->in_transaction && sqlite3_get_autocommit(db->handle))
        return error_set(err, ERROR_SYSTEM, "store.db: an earlier failure ended the transaction");
    if (prepare(db, sql, row, err) < 0)
        return -1;
    for (int i = 0; types[i]; i++)
        if (bind(*row, i + 1, types[i], args) != SQLITE_OK)
            return failure(db, err);
    return db_next(db, *row, err);
}

int db_query(struct db *db, sqlite3_stmt **row, struct error *err, const char *sql,
             const char *types, ...)
{
    va_list args;
    va_start(args, types);
    int found = start(db, row, err, sql, types, &args);
    va_end(args);
    return found;
}

int db_change(struct db *db, struct error *err, const char *sql, const char *types, ...)
{
    OWNED_ROW *row = NULL;
    va_list args;
    va_start(args, types);
    int found = start(db, &row, err, sql, types, &args);
    va_end(args);
    return found < 0 ? -1 : 0;
}

int db_next(struct db *db, sqlite3_stmt *row, struct error *err)
{
    int result = sqlite3_step(row);
    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : failure(db, err);
}

void db_row_done(sqlite3_stmt **row)
{
    if (*row)
        sqlite3_reset(TAKE(*row));
}

int db_column_bytes(sqlite3_stmt *row, int column, void *to, size_t size, struct error *err)
{
    const void *data = sqlite3_column_blob(row, column);
    if (!data || (size_t)sqlite3_column_bytes(row, column) != size)
        return error_set(err, ERROR_DAMAGED, "store.db is damaged: a %s has the wrong length",
                         sqlite3_column_name(row, column));
    memcpy(to, data, size);
    return 0;
}

void db_column_append(sqlite3_stmt *row, int column, struct buffer *to)
{
    const void *data = sqlite3_column_blob(row, column);
    buffer_append(to, data, (size_t)sqlite3_column_bytes(row, column));
}

const char *db_column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static int take_write_lock(struct db *db, struct error *err)
{
    if (db->lock.store)
        return error_set(err, ERROR_SYSTEM, "store.db: a transaction began inside another");
    db->wait.start_ms = 0;
    return db->wait.store ? write_lock_take(&db->lock, &db->wait, err) : 0;
}

struct db *db_begin(struct db *db, enum db_commit commit, struct error *err)
{
    static const char *const begin[] = {
        [DB_DURABLE] = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
        [DB_STAGED] = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        [DB_SNAPSHOT] = "BEGIN",
    };
    if (commit != DB_SNAPSHOT && take_write_lock(db, err) < 0)
        return NULL;
    if (db_script(db, begin[commit], err) == 0) {
        db->in_transaction = true;
        return db;
    }
    if (commit != DB_SNAPSHOT)
        write_lock_release(&db->lock);
    return NULL;
}

int db_commit(struct db **transaction, struct error *err)
{
    OWNED_TRANSACTION *db = TAKE(*transaction);
    if (db->lock.store && store_check_writer(db->lock.store, err) < 0)
        return -1;
    return db_script(db, "COMMIT", err);
}

void db_end(struct db **transaction)
{
    struct db *db = *transaction;
    if (!db)
        return;
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    db->in_transaction = false;
    write_lock_release(&db->lock);
}

int db_number(struct db *db, const char *sql, int64_t *number, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(db, &row, err, sql, "");
    *number = found > 0 ? sqlite3_column_int64(row, 0) : 0;
    return found < 0 ? -1 : 0;
}

static int wait_for_readers(void *timeout_ms, int attempts)
{
    if (attempts >= *(const int *)timeout_ms)
        return 0;
    clock_sleep_ms(1);
    return 1;
}

int db_shrink(struct db *db, int timeout_ms, struct error *err)
{
    if (take_write_lock(db, err) < 0)
        return -1;
    sqlite3_busy_handler(db->handle, wait_for_readers, &timeout_ms);
    int result =
        sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_handler(db->handle, db->wait.store ? wait_for_lock : NULL, db);
    write_lock_release(&db->lock);
    return result == SQLITE_OK ? 1 : result == SQLITE_BUSY ? 0 : failure(db, err);
}

/* The copy is made in one step, because a copy in several steps restarts after every commit. */
int db_copy(struct db *from, struct db *to, struct error *err)
{
    sqlite3_backup *copy = sqlite3_backup_init(to->handle, "main", from->handle, "main");
    int result = copy ? sqlite3_backup_step(copy, -1) : SQLITE_ERROR;
    return sqlite3_backup_finish(copy) == SQLITE_OK && result == SQLITE_DONE ? 0 : failure(to, err);
}
