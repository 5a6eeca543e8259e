#include "artifacts/log/backup.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/store/store_private.h"
#include "base/os/atomic_file.h"
#include "base/os/dir.h"
#include "base/os/disk.h"
#include "base/units.h"

static void close_database(struct db **db)
{
    db_close(*db);
}

#define OWNED_DB OWNED(close_database) struct db

static bool has_sibling(const char *path, const char *name)
{
    OWNED_BUFFER sibling = {0};
    buffer_printf(&sibling, "%.*s/%s", (int)(strrchr(path, '/') - path), path, name);
    return sibling.failed || access(sibling.data, F_OK) == 0;
}

/* Returns 1 if the file's log is a prefix of the store's log. After a restore, a later backup has
 * entries that the store lacks, and may be their only copy. */
static int is_earlier_copy(struct store *store, const char *path, struct error *err)
{
    OWNED_DB *old = NULL;
    OWNED_ROW *row = NULL;
    int found = db_open(path, true, &old, err) < 0
                    ? -1
                    : db_query(old, &row, err,
                               "SELECT position, entry FROM store LEFT JOIN log WHERE origin = ? "
                               "ORDER BY position DESC LIMIT 1",
                               "t", store->origin);
    if (found <= 0 || sqlite3_column_type(row, 0) == SQLITE_NULL)
        return found;
    struct digest last;
    struct digest ours;
    if (db_column_bytes(row, 1, &last, sizeof last, err) < 0)
        return -1;
    found = log_find_at(store, (uint64_t)sqlite3_column_int64(row, 0), &ours, err);
    return found > 0 ? digest_equal(&last, &ours) : found;
}

static int check_replaceable(struct store *store, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot write it");
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "it is not a plain file; name one");
    OWNED_MEMORY char *real = realpath(path, NULL);
    OWNED_BUFFER journal = {0};
    buffer_printf(&journal, "%s-wal", real ?: "");
    if (!real || journal.failed)
        return error_errno(err, errno, "cannot write it");
    if (access(journal.data, F_OK) == 0 ||
        (strcmp(strrchr(real, '/') + 1, STORE_DATABASE) == 0 && has_sibling(real, STORE_KEY)))
        return error_set(err, ERROR_CONFLICT, "it is a database in use; choose another name");
    if (status.st_size == 0)
        return 0;

    int found = is_earlier_copy(store, real, err);
    if (found < 0 && err->kind == ERROR_SYSTEM)
        return -1;
    return found > 0 ? 0
                     : error_set(err, ERROR_CONFLICT,
                                 "it exists, and is not an earlier backup of this store; choose "
                                 "another name");
}

/* Filling the store's own disk would end the runs that are under way. */
static int check_room(const struct store *store, int file, struct error *err)
{
    struct disk disk;
    uint64_t size = store_database_size(store);
    if (disk_measure(file, &disk, err) < 0)
        return -1;
    if (disk.free_bytes >= size + disk.reserve_bytes)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "it needs %s, and its disk has %s free, of which %s is a reserve; free some "
                     "disk space, or choose another disk",
                     units_size(size).text, units_size(disk.free_bytes).text,
                     units_size(disk.reserve_bytes).text);
}

static int describe(struct db *copy, struct backup *backup, struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(copy, &row, err,
                         "SELECT position + 1, key_id FROM log JOIN entries ON digest = entry "
                         "ORDER BY position DESC LIMIT 1",
                         "");
    *backup = (struct backup){.entries = found > 0 ? (uint64_t)sqlite3_column_int64(row, 0) : 0};
    snprintf(backup->signer.text, sizeof backup->signer.text, "%s",
             found > 0 ? db_column_text(row, 1) : "");
    return found < 0 ? -1 : 0;
}

/* The temporary file is synced as a whole, and is deleted on failure, so it needs no journal. */
static int fill(struct store *store, const char *path, struct backup *backup, struct error *err)
{
    OWNED_DB *copy = NULL;
    if (db_open(path, false, &copy, err) < 0 ||
        db_script(copy, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF", err) < 0 ||
        db_copy(store->db, copy, err) < 0 || db_script(copy, "DELETE FROM intents", err) < 0 ||
        describe(copy, backup, err) < 0)
        return -1;
    int emptied = db_shrink(copy, 0, err);
    if (emptied == 0)
        return error_set(err, ERROR_CONFLICT, "another process has opened the draft");
    return emptied < 0 ? -1 : 0;
}

static void remove_journals(const char *path)
{
    static const char *const endings[] = {"-wal", "-shm"};
    char name[PATH_MAX + 8];
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        snprintf(name, sizeof name, "%s%s", path, endings[i]);
        unlink(name);
    }
}

static int write_copy(struct store *store, const char *path, struct backup *backup,
                      struct error *err)
{
    OWNED_ATOMIC_FILE file = ATOMIC_FILE_NONE;
    if (check_replaceable(store, path, err) < 0 || atomic_file_open_private(&file, path, err) < 0)
        return -1;
    OWNED_MEMORY char *real = realpath(file.temporary.data, NULL);
    if (!real)
        return error_errno(err, errno, "cannot write it");
    if (dir_contains(store->path, real))
        return error_set(err, ERROR_INVALID, "it is in the store's own folder; choose another");
    int filled = check_room(store, file.file, err) < 0 ? -1 : fill(store, real, backup, err);
    remove_journals(real);
    if (filled < 0)
        return -1;
    backup->size = (uint64_t)lseek(file.file, 0, SEEK_END);
    return atomic_file_publish(&file, err);
}

int backup_write(struct store *store, const char *path, struct backup *backup, struct error *err)
{
    return write_copy(store, path, backup, err) < 0 ? error_wrap(err, "the backup %s", path) : 0;
}
