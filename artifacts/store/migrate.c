#include "artifacts/store/migrate.h"

#include <stdio.h>

#include "base/embed.h"

/* The build writes this file, which embeds each migration and lists them in order in
 * `migrations`. */
#include "generated/migrations.inc"

enum {
    APPLICATION_ID = 0x4f53454c, /* "OSEL" */
    OLDEST_FORMAT = 4,           /* which the first file of schema/migrations produces */
    PRESENT_FORMAT = OLDEST_FORMAT + COUNT_OF(migrations) - 1,
};

static int apply(struct db *db, struct error *err)
{
    int64_t format;
    OWNED_TRANSACTION *transaction = db_begin(db, DB_DURABLE, err);
    if (!transaction || db_number(db, "PRAGMA user_version", &format, err) < 0)
        return -1;
    for (int next = OLDEST_FORMAT; next <= PRESENT_FORMAT; next++)
        if (next > format && db_script(db, migrations[next - OLDEST_FORMAT], err) < 0)
            return error_wrap(err, "migrating to format %d", next);
    char stamp[80];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, PRESENT_FORMAT);
    return db_script(db, stamp, err) < 0 ? -1 : db_commit(&transaction, err);
}

int migrate_create(struct db *db, struct error *err)
{
    /* These two settings can be chosen only for an empty database. Large pages quarter the system
     * calls that a chunk takes, and incremental vacuum returns the space of deleted content. */
    if (db_script(db, "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL", err) < 0 ||
        apply(db, err) < 0)
        return -1;
    /* WAL mode is set last, so that the whole schema is in the main file when that file is renamed
     * into place. */
    return db_script(db, "PRAGMA journal_mode = WAL", err);
}

int migrate_is_needed(struct db *db, struct error *err)
{
    int64_t application;
    int64_t format;
    if (db_number(db, "PRAGMA application_id", &application, err) < 0 ||
        db_number(db, "PRAGMA user_version", &format, err) < 0)
        return -1;
    if (application != APPLICATION_ID)
        return error_set(err, ERROR_INVALID,
                         "store.db is not an Outseal store; choose another folder with --store");
    if (format > PRESENT_FORMAT)
        return error_set(err, ERROR_REFUSED,
                         "it has format %d, from a newer version of Outseal, and this one reads "
                         "up to %d; upgrade Outseal",
                         (int)format, PRESENT_FORMAT);
    if (format < OLDEST_FORMAT)
        return error_set(err, ERROR_REFUSED,
                         "it has format %d, from a build that was never released, and this one "
                         "reads formats %d to %d; copy its files out with that build, and put "
                         "them in a new store",
                         (int)format, OLDEST_FORMAT, PRESENT_FORMAT);
    return format < PRESENT_FORMAT;
}

int migrate_exclusively(struct db *db, struct error *err)
{
    int outdated =
        db_script(db, "PRAGMA locking_mode = EXCLUSIVE", err) < 0 ? -1 : migrate_is_needed(db, err);
    return outdated <= 0 ? outdated : apply(db, err);
}
