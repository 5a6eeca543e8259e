/* The store's folder: its database and its signing key, both made on first use.
 *
 * Invariants:
 *  - store.db appears whole or not at all, and never before signing.key.
 *  - A key is made only with a new database, or by a rotation. A lost key is an error, not a
 *    reason for another.
 *  - A database of another program or a newer version is never written to.
 *  - A store on a network file system is open on one host at a time (host_claim.h).
 * A handle belongs to one thread, and does not cross a fork. */
#pragma once

#include "artifacts/crypto/digest.h"
#include "artifacts/crypto/key.h"
#include "artifacts/store/object_source.h"

struct store;

bool store_is_at(const char *path);
int store_open(const char *path, struct store **store, struct error *err);
/* With no database, and so with no need of room on the disk. Close it even if this fails. */
int store_open_folder(const char *path, struct store **store, struct error *err);
/* Makes a handle with no folder or database, which reads all of its content from `source`. */
int store_open_source(struct object_source source, struct store **store, struct error *err);
/* Makes the objects of `source` readable as if they were stored. A zeroed source undoes this. */
void store_set_source(struct store *store, struct object_source source);
void store_close(struct store *store);

int store_dir(const struct store *store);
const char *store_path(const struct store *store); /* canonical */
const char *store_origin(const struct store *store);
int store_check_ours(const struct store *store, struct error *err);
bool store_is_ours(const struct store *store);
bool store_is_new(const struct store *store); /* whether opening this handle made the store */

/* Read when first asked for, so that checking a store against a given key needs no secret.
 * The key is good until the next call, which follows any rotation since. */
int store_key(struct store *store, const struct signing_key **key, struct error *err);

/* Makes durable all that has been read from the database. */
int store_sync(const struct store *store, struct error *err);

/* Appends what SQLite finds wrong with its own pages and indexes, as a list of strings. */
int store_check_pages(struct store *store, struct buffer *problems, struct error *err);

/* What a writer counts on, with all that it is made of. */
enum hold {
    HOLD_OBJECT = 'o',
    HOLD_TAR = 'a',
    HOLD_TREE = 't',
};

/* Once `hold` has returned, what is still there of that content stays for the guard's life.
 * `check` is optional, and fails if the guard has stopped protecting what it was given. */
struct store_guard {
    int (*hold)(void *context, enum hold kind, const struct digest *digest, struct error *err);
    int (*check)(void *context, struct error *err);
    void *context;
};

/* Returns the one that it replaces. A zeroed guard holds nothing. */
struct store_guard store_set_guard(struct store *store, struct store_guard guard);
/* Call it before looking whether the content is there. Storing content holds it too. */
int store_hold(struct store *store, enum hold kind, const struct digest *digest, struct error *err);
/* Fails if this handle may not commit, because its guard or its host's claim on the store has been
 * lost. Every transaction calls it last. */
int store_check_writer(const struct store *store, struct error *err);

/* Lets long work on a store be stopped. `check` is called, on any thread, for each piece of content
 * and each file, and the work fails as soon as it does. A zeroed interrupt never stops anything. */
struct store_interrupt {
    int (*check)(void *context, struct error *err);
    void *context;
};

/* Returns the one that it replaces. */
struct store_interrupt store_set_interrupt(struct store *store, struct store_interrupt interrupt);
int store_check_interrupt(const struct store *store, struct error *err);

/* `tick` hears of every piece of content that is stored or read. */
void store_watch(struct store *store, void (*tick)(void *context, size_t bytes), void *context);
/* Until this is called with NULL, the digest of every object that is opened is appended. */
void store_tap(struct store *store, struct buffer *digests);
