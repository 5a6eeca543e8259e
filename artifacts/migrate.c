#include "artifacts/migrate.h"

#include <stdio.h>

#include "base/embed.h"

/* Written by the build: embeds each file, and lists them in order in `migrations`. */
#include "generated/migrations.inc"

enum {
    APPLICATION_ID = 0x4f53454c, /* "OSEL" */
    VERSION = COUNT_OF(migrations),
};

static int read_pragma(struct db *db, const char *sql, int *value, struct error *err)
{
    OWNED_ROW *row = NULL;
    if (db_query(db, &row, err, sql, "") < 0)
        return -1;
    *value = sqlite3_column_int(row, 0);
    return 0;
}

static int read_version(struct db *db, int *version, struct error *err)
{
    if (read_pragma(db, "PRAGMA user_version", version, err) < 0)
        return -1;
    if (*version < 0 || *version > VERSION)
        return error_set(err, ERROR_REFUSED,
                         "it has format %d, from a newer version of Outseal, and this one reads "
                         "up to %d; upgrade Outseal",
                         *version, VERSION);
    return 0;
}

/* Reads the version again under the write lock, since another process may have been first. */
static int apply(void *db, struct error *err)
{
    int version;
    if (read_version(db, &version, err) < 0)
        return -1;
    for (; version < VERSION; version++)
        if (db_script(db, migrations[version], err) < 0)
            return error_wrap(err, "migrating to format %d", version + 1);
    char stamp[80];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, VERSION);
    return db_script(db, stamp, err);
}

int migrate_create(struct db *db, struct error *err)
{
    /* Both can only be chosen now. Large pages quarter the system calls that a chunk takes, and
     * incremental vacuum lets deleted content go back to the disk. */
    if (db_script(db, "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL", err) < 0 ||
        db_transaction(db, DB_DURABLE, apply, db, err) < 0)
        return -1;
    /* Last, so that the whole schema is in the main file when that is moved into place. */
    return db_script(db, "PRAGMA journal_mode = WAL", err);
}

int migrate_open(struct db *db, struct error *err)
{
    int application;
    int version;
    if (read_pragma(db, "PRAGMA application_id", &application, err) < 0)
        return -1;
    if (application != APPLICATION_ID)
        return error_set(err, ERROR_INVALID,
                         "store.db is not an Outseal store; choose another folder with --store");
    if (read_version(db, &version, err) < 0)
        return -1;
    return version == VERSION ? 0 : db_transaction(db, DB_DURABLE, apply, db, err);
}
