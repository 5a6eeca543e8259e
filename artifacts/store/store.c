#include "artifacts/store/store.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/store/migrate.h"
#include "artifacts/store/store_private.h"
#include "base/os/defer_suspend.h"
#include "base/os/dir.h"

#define NEW_DATABASE "store.db.new"

enum {
    /* A server of an older release would never close the store, so the wait for one is short. */
    MIGRATION_WAIT_MS = 5000,
};

/* Returns a handle with nothing open, or NULL if memory runs out. */
static struct store *new_handle(void)
{
    struct store *store = sodium_init() < 0 ? NULL : calloc(1, sizeof *store);
    if (store)
        store->dir = -1;
    return store;
}

static int open_folder(struct store *store, const char *path, struct error *err)
{
    store->lock_timeout = &store->own_timeout;
    if (lock_timeout_init(store->lock_timeout, err) < 0)
        return -1;
    if (access(path, F_OK) < 0 && errno == ENOENT && dir_make_path(path, 0700, err) < 0)
        return -1;
    store->path = realpath(path, NULL);
    store->dir = store->path ? dir_open(AT_FDCWD, store->path) : -1;
    struct stat status;
    if (store->dir < 0 && errno == ENOTDIR)
        return error_set(err, ERROR_INVALID, "it is a file, not a store; give --store a folder");
    if (store->dir < 0 || fstat(store->dir, &status) < 0)
        return error_errno(err, errno, "cannot open it");
    store->ours = status.st_uid == geteuid();
    return 0;
}

static bool has(const struct store *store, const char *name)
{
    return faccessat(store->dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

/* A mistyped --store must not take over somebody's folder. */
static int check_vacant(const struct store *store, struct error *err)
{
    static const char *const expected[] = {NEW_DATABASE,  (NEW_DATABASE "-journal"),
                                           STORE_KEY,     (STORE_KEY ".new"),
                                           "policy.json", "cache",
                                           "trusted",     "distrusted",
                                           "lost+found",  HOST_CLAIM_FILE};
    if (!store->ours)
        return error_set(err, ERROR_REFUSED, "it belongs to another user; choose your own folder");
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(store->dir, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++) {
        bool known = false;
        for (size_t j = 0; j < COUNT_OF(expected); j++)
            known |= strcmp(list.names[i], expected[j]) == 0;
        if (!known)
            return error_set(err, ERROR_INVALID,
                             "it is not a store, and it holds '%s'; choose a new or empty folder",
                             list.names[i]);
    }
    return 0;
}

static int open_database(const struct store *store, const char *name, struct db **db,
                         struct error *err)
{
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s/%s", store->path, name);
    /* Even a reader makes files beside the database, which on read-only media it cannot. */
    bool frozen =
        faccessat(store->dir, ".", W_OK, AT_EACCESS) < 0 && !has(store, STORE_DATABASE "-wal");
    return buffer_check(&path, err) < 0 ? -1 : db_open(path.data, frozen, db, err);
}

static int open_shared_database(struct store *store, struct error *err)
{
    if (open_database(store, STORE_DATABASE, &store->db, err) < 0)
        return -1;
    db_share(store->db, &(struct lock_wait){.store = store});
    return 0;
}

static int create_database(const struct store *store, struct error *err)
{
    unlinkat(store->dir, NEW_DATABASE "-journal", 0);
    OWNED_FD file = openat(store->dir, NEW_DATABASE,
                           O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, errno, "cannot make " STORE_DATABASE);
    fd_close(&file);

    struct db *db;
    if (open_database(store, NEW_DATABASE, &db, err) < 0)
        return -1;
    int made = migrate_create(db, err);
    db_close(db);
    if (made < 0)
        return -1;
    if (renameat(store->dir, NEW_DATABASE, store->dir, STORE_DATABASE) < 0 || fsync(store->dir) < 0)
        return error_errno(err, errno, "cannot make " STORE_DATABASE);
    OWNED_FD parent = dir_open(store->dir, "..");
    if (parent >= 0)
        fsync(parent);
    return 0;
}

static int create(struct store *store, struct error *err)
{
    OWNED_WRITE_LOCK lock = {0};
    if (write_lock_take(&lock, &(struct lock_wait){.store = store}, err) < 0)
        return -1;
    if (has(store, STORE_DATABASE))
        return 0;
    if (check_vacant(store, err) < 0 || host_claim_take(store->dir, &store->claim, err) < 0)
        return -1;
    if (fchmod(store->dir, 0700) < 0)
        return error_errno(err, errno, "cannot make it private");
    if (!has(store, STORE_KEY) && (key_generate(&store->key, err) < 0 ||
                                   key_save(store->key, store->dir, STORE_KEY, err) < 0))
        return -1;
    store->is_new = true;
    return create_database(store, err);
}

static int check_host(struct store *store, struct error *err)
{
    int needed = host_claim_is_needed(store->dir, &store->claim, err);
    if (needed <= 0)
        return needed;
    OWNED_WRITE_LOCK lock = {0};
    if (write_lock_take(&lock, &(struct lock_wait){.store = store}, err) < 0)
        return -1;
    return host_claim_take(store->dir, &store->claim, err);
}

/* A process of an older release would go on with its own locks and statements, so the migration
 * runs only while no other connection is open. SQLite's exclusive mode ensures that. */
static int migrate(struct store *store, struct error *err)
{
    static const struct lock_query any_connection = {.name = STORE_DATABASE,
                                                     .include_shared = true};
    OWNED_WRITE_LOCK lock = {0};
    if (write_lock_take(&lock, &(struct lock_wait){.store = store}, err) < 0)
        return -1;
    int outdated = open_shared_database(store, err) < 0 ? -1 : migrate_is_needed(store->db, err);
    db_close(TAKE(store->db));
    if (outdated <= 0)
        return outdated; /* another process was first */

    struct lock_wait wait = {.store = store, .lock = &any_connection};
    int result;
    lock_wait_cap(store, MIGRATION_WAIT_MS);
    do {
        result = open_database(store, STORE_DATABASE, &store->db, err) < 0
                     ? -1
                     : migrate_exclusively(store->db, err);
        db_close(TAKE(store->db));
    } while (result < 0 && err->code == EBUSY && lock_wait_pause(&wait, err) == 0);
    lock_wait_cap(store, 0);
    if (result < 0 && err->code == EBUSY)
        return error_wrap(err, "it cannot be upgraded while an older Outseal has it open");
    return result;
}

static int open_current_database(struct store *store, struct error *err)
{
    DELAY_STOPS; /* the first connection locks out all others while it reads the write-ahead log */
    int outdated = open_shared_database(store, err) < 0 ? -1 : migrate_is_needed(store->db, err);
    if (outdated <= 0)
        return outdated;
    /* A reader can do without what a migration adds. */
    store->is_outdated = !store->ours || db_is_read_only(store->db);
    if (store->is_outdated)
        return db_script(store->db, "PRAGMA query_only = ON", err);
    db_close(TAKE(store->db));
    return migrate(store, err) < 0 ? -1 : open_shared_database(store, err);
}

static int read_origin(struct store *store, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "SELECT origin FROM store", "");
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ERROR_DAMAGED, "store.db has lost its origin");
    return db_column_bytes(row, 0, store->origin, sizeof store->origin - 1, err);
}

bool store_is_at(const char *path)
{
    struct store probe = {.dir = open(path, O_PATH | O_CLOEXEC)};
    bool found = probe.dir < 0 ? errno != ENOENT : has(&probe, STORE_DATABASE);
    fd_close(&probe.dir);
    return found;
}

int store_open(const char *path, struct store **store, struct error *err)
{
    struct store *opened = new_handle();
    if (!opened)
        return error_memory(err);
    if (open_folder(opened, path, err) < 0 ||
        (!has(opened, STORE_DATABASE) && create(opened, err) < 0) || check_host(opened, err) < 0 ||
        open_current_database(opened, err) < 0 || read_origin(opened, err) < 0) {
        store_close(opened);
        return error_wrap(err, "the store at %s", path);
    }
    *store = opened;
    return 0;
}

static int open_sibling(const struct store *store, struct store *sibling, struct error *err)
{
    if ((sibling->dir = dir_open(store->dir, ".")) < 0)
        return error_errno(err, errno, "cannot open it");
    /* SQLite opens by path alone. */
    struct stat held;
    struct stat named;
    if (fstat(sibling->dir, &held) < 0 || stat(store->path, &named) < 0 ||
        !dir_is_same_file(&held, &named))
        return error_set(err, ERROR_CONFLICT, "it was moved while in use; try again");
    sibling->source = store->source;
    sibling->claim = store->claim;
    sibling->is_outdated = store->is_outdated;
    sibling->lock_timeout = store->lock_timeout;
    sibling->path = strdup(store->path);
    return sibling->path ? open_shared_database(sibling, err) : error_memory(err);
}

int store_open_sibling(const struct store *store, struct store **sibling, struct error *err)
{
    *sibling = calloc(1, sizeof **sibling);
    if (!*sibling)
        return error_memory(err);
    (*sibling)->interrupt = store->interrupt;
    if (open_sibling(store, *sibling, err) == 0)
        return 0;
    store_close(TAKE(*sibling));
    return error_wrap(err, "the store at %s", store->path);
}

int store_open_folder(const char *path, struct store **store, struct error *err)
{
    *store = new_handle();
    return *store ? open_folder(*store, path, err) : error_memory(err);
}

int store_open_source(struct object_source source, struct store **store, struct error *err)
{
    *store = new_handle();
    if (!*store)
        return error_memory(err);
    (*store)->source = source;
    (*store)->source_only = true;
    return 0;
}

void store_set_source(struct store *store, struct object_source source)
{
    store->source = source;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    content_discard(store);
    db_close(store->db);
    key_free(store->key);
    buffer_free(&store->spare);
    compressor_free(&store->compressor);
    ZSTD_freeDCtx(store->decompressor);
    fd_close(&store->dir);
    free(store->path);
    free(store);
}

int store_dir(const struct store *store)
{
    return store->dir;
}

const char *store_path(const struct store *store)
{
    return store->path;
}

const char *store_origin(const struct store *store)
{
    return store->origin;
}

bool store_is_ours(const struct store *store)
{
    return store->ours;
}

bool store_is_new(const struct store *store)
{
    return store->is_new;
}

void store_set_new(struct store *store)
{
    store->is_new = true;
}

int store_check_ours(const struct store *store, struct error *err)
{
    if (!store->ours)
        return error_set(err, ERROR_REFUSED,
                         "the store at %s belongs to another user; run as that user, or choose "
                         "your own with --store",
                         store->path);
    return 0;
}

static int open_journal(const struct store *store)
{
    return openat(store->dir, STORE_DATABASE "-wal", O_RDONLY | O_CLOEXEC);
}

void store_begin_sync(const struct store *store)
{
    OWNED_FD journal = open_journal(store);
    if (journal >= 0)
        sync_file_range(journal, 0, 0, SYNC_FILE_RANGE_WRITE);
}

/* SQLite syncs a commit before others can see it, unless its writer died between the two. */
int store_sync(const struct store *store, struct error *err)
{
    OWNED_FD journal = open_journal(store);
    if (journal >= 0 && fdatasync(journal) < 0 && errno != EINVAL && errno != EROFS)
        return error_errno(err, errno, "cannot sync " STORE_DATABASE);
    return 0;
}

void store_release_memory(struct store *store)
{
    db_script(store->db, "PRAGMA shrink_memory", &(struct error){0});
}

uint64_t store_database_size(const struct store *store)
{
    static const char *const names[] = {STORE_DATABASE, (STORE_DATABASE "-wal")};
    uint64_t size = 0;
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(store->dir, names[i], &status, 0) == 0)
            size += (uint64_t)status.st_size;
    return size;
}

int store_check_pages(struct store *store, struct buffer *problems, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, "PRAGMA integrity_check", "");
    for (; found > 0; found = db_next(store->db, row, err)) {
        for (const char *at = db_column_text(row, 0); *at && strcmp(at, "ok") != 0;) {
            int size = (int)strcspn(at, "\n");
            if (*at != '*') /* a heading */
                buffer_printf(problems, "%.*s%c", size, at, '\0');
            at += size + (at[size] != '\0');
        }
    }
    return found < 0 ? -1 : buffer_check(problems, err);
}

struct store_guard store_set_guard(struct store *store, struct store_guard guard)
{
    struct store_guard before = store->guard;
    store->guard = guard;
    return before;
}

int store_hold(struct store *store, enum hold kind, const struct digest *digest, struct error *err)
{
    return store->guard.hold ? store->guard.hold(store->guard.context, kind, digest, err) : 0;
}

int store_check_writer(const struct store *store, struct error *err)
{
    if (host_claim_check(store->dir, &store->claim, err) < 0)
        return error_wrap(err, "the store at %s", store->path);
    return store->guard.check ? store->guard.check(store->guard.context, err) : 0;
}

struct store_interrupt store_set_interrupt(struct store *store, struct store_interrupt interrupt)
{
    struct store_interrupt before = store->interrupt;
    store->interrupt = interrupt;
    return before;
}

int store_check_interrupt(const struct store *store, struct error *err)
{
    return store->interrupt.check ? store->interrupt.check(store->interrupt.context, err) : 0;
}

void store_set_progress(struct store *store, void (*progress)(void *context, size_t bytes),
                        void *context)
{
    store->progress = progress;
    store->progress_context = context;
}

void store_record_opens(struct store *store, struct buffer *digests)
{
    store->opened_digests = digests;
}

void store_report_progress(const struct store *store, size_t bytes)
{
    if (store->progress)
        store->progress(store->progress_context, bytes);
}
