/* The numbered migrations of schema/migrations. A database's user_version counts those applied. */
#pragma once

#include "artifacts/db.h"

/* Lays the schema into an empty database. */
int migrate_create(struct db *db, struct error *err);
/* Checks that a database is a store that this build knows, and brings it up to date at once. */
int migrate_open(struct db *db, struct error *err);
