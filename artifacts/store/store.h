/* Opens a store, which is a folder that holds the signing key and the SQLite database of all
 * content and history. Both files are made on first use. The handle gives access to the key, and
 * carries the callbacks that cancel long work, report progress, and keep content that is in use
 * from garbage collection. A handle belongs to one thread, and must not be used after a fork.
 *
 * Invariants:
 *  - store.db appears whole or not at all, and never before signing.key.
 *  - A key is made only with a new database, or by a rotation. A lost key is an error, and is never
 *    replaced silently.
 *  - A database of another program or a newer version is never written to.
 *  - A store on a network file system is open on one host at a time (see network_file_system.h). */
#pragma once

#include "artifacts/crypto/digest.h"
#include "artifacts/crypto/key.h"
#include "artifacts/store/object_source.h"

struct store;

bool store_is_at(const char *path);
int store_open(const char *path, struct store **store, struct error *err);
/* Opens only the folder and not the database, and so works on a full disk. Close the handle even if
 * this fails. */
int store_open_folder(const char *path, struct store **store, struct error *err);
/* Makes a handle with no folder or database, which reads all of its content from `source`. */
int store_open_source(struct object_source source, struct store **store, struct error *err);
/* Makes the objects of `source` readable as if they were stored. A zeroed source undoes this. */
void store_set_source(struct store *store, struct object_source source);
void store_close(struct store *store);

int store_dir(const struct store *store);
const char *store_path(const struct store *store); /* canonical */
const char *store_origin(const struct store *store);
/* Fails unless the store belongs to this process's user. */
int store_check_ours(const struct store *store, struct error *err);
bool store_is_ours(const struct store *store);
bool store_is_new(const struct store *store); /* whether opening this handle made the store */
void store_set_new(struct store *store);      /* for a store that an earlier, failed attempt made */

/* Gives the signing key, which is valid until the next call. Each call follows any rotation since
 * the last. The key is read only when it is first asked for, so that verifying a store against a
 * given public key needs no secret. */
int store_key(struct store *store, const struct signing_key **key, struct error *err);

/* Syncs the write-ahead log, so that everything that has been read from the database is durable. */
int store_sync(const struct store *store, struct error *err);

/* Returns the combined size in bytes of store.db and its write-ahead log. */
uint64_t store_database_size(const struct store *store);
/* Frees the cached pages of a handle that will be idle for a while. */
void store_release_memory(struct store *store);
/* Appends what SQLite finds wrong with its own pages and indexes, as a list of strings. */
int store_check_pages(struct store *store, struct buffer *problems, struct error *err);

/* A hold keeps content that a writer relies on from being deleted by a concurrent prune or gc. The
 * kind says what the digest names, so that the hold covers all of its parts. */
enum hold {
    HOLD_OBJECT = 'o',
    HOLD_TAR = 'a',
    HOLD_TREE = 't',
};

/* A guard records a handle's holds. Once `hold` has returned, whatever still exists of that content
 * stays for the life of the guard. `check` is optional, and fails if the guard has stopped
 * protecting its content. */
struct store_guard {
    int (*hold)(void *context, enum hold kind, const struct digest *digest, struct error *err);
    int (*check)(void *context, struct error *err);
    void *context;
};

/* Returns the previous guard. A zeroed guard holds nothing. */
struct store_guard store_set_guard(struct store *store, struct store_guard guard);
/* Call this before checking whether the content exists. Storing content also holds it. */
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

/* Returns the previous interrupt. */
struct store_interrupt store_set_interrupt(struct store *store, struct store_interrupt interrupt);
int store_check_interrupt(const struct store *store, struct error *err);

/* Sets a function that is given the size of every piece of content that is stored or read. */
void store_set_progress(struct store *store, void (*progress)(void *context, size_t bytes),
                        void *context);
/* Appends the digest of every object that is opened to `digests`, until this is called with
 * NULL. */
void store_record_opens(struct store *store, struct buffer *digests);
