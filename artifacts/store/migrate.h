/* Creates and upgrades the database's schema. Each file of schema/migrations is numbered for the
 * store format that it produces, and a database's user_version is its format. */
#pragma once

#include "artifacts/store/db.h"

/* Creates the schema in an empty database. */
int migrate_create(struct db *db, struct error *err);
/* Returns 1 for a store of an older format and 0 for the present format. Fails for a database that
 * this build cannot use. */
int migrate_is_needed(struct db *db, struct error *err);
/* Brings a store up to date in one transaction, on a new connection that must then be closed.
 * Fails with the code EBUSY if any other connection has the database open. */
int migrate_exclusively(struct db *db, struct error *err);
