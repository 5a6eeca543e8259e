/* Sends the program a signal at chosen moments of its use of store.db, and changes nothing else.
 *
 * PAUSE_AT lists moments, with commas, and each fires once. The signal is the number PAUSE_SIGNAL,
 * or SIGSTOP. The moments are:
 *
 *   write        it has just taken SQLite's write lock
 *   helper       the same, on a thread other than the first
 *   checkpoint   it is about to take the checkpoint lock
 *   copy         that checkpoint has read the log's length and is about to copy the log, which
 *                SQLite lets us see only if another connection has committed since "checkpoint"
 *   close        it has locked the whole file, to close the last connection */
#include <signal.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/faults/faults.h"

/* From https://sqlite.org/walformat.html#wal_locks. */
enum {
    WRITE_LOCK = 0,
    CHECKPOINT_LOCK = 1,
};

enum {
    /* A signal may go to another thread, which needs time to act on it. */
    DELIVERY_MICROSECONDS = 200000,
};

enum moment {
    AT_WRITE,
    AT_HELPER,
    AT_CHECKPOINT,
    AT_COPY,
    AT_CLOSE,
    MOMENTS
};

static const sqlite3_io_methods *real_methods;
static sqlite3_io_methods watched_methods;
static _Thread_local bool checkpointing __attribute__((tls_model("initial-exec")));

static bool reach(enum moment moment)
{
    static const char *const names[MOMENTS] = {"write", "helper", "checkpoint", "copy", "close"};
    static atomic_bool fired[MOMENTS];
    if (!strstr(getenv("PAUSE_AT") ?: "", names[moment]) || atomic_exchange(&fired[moment], true))
        return false;
    const char *number = getenv("PAUSE_SIGNAL");
    kill(getpid(), number ? (int)strtol(number, NULL, 10) : SIGSTOP);
    usleep(DELIVERY_MICROSECONDS);
    return true;
}

static int lock_log(sqlite3_file *file, int lock, int count, int flags)
{
    /* SQLite holds the write lock while it recovers the log too, but has not then read from it. */
    static _Atomic bool has_read;
    bool takes_one = count == 1 && flags == (SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE);
    if (lock == CHECKPOINT_LOCK)
        checkpointing = takes_one && reach(AT_CHECKPOINT);
    int result = real_methods->xShmLock(file, lock, count, flags);
    if (flags == (SQLITE_SHM_LOCK | SQLITE_SHM_SHARED))
        has_read = true;
    if (result == SQLITE_OK && takes_one && lock == WRITE_LOCK && has_read)
        reach(gettid() == getpid() ? AT_WRITE : AT_HELPER);
    return result;
}

static int drop_mapped_pages(sqlite3_file *file, sqlite3_int64 offset, void *page)
{
    if (checkpointing)
        reach(AT_COPY);
    return real_methods->xUnfetch(file, offset, page);
}

static int lock_file(sqlite3_file *file, int level)
{
    int result = real_methods->xLock(file, level);
    if (result == SQLITE_OK && level == SQLITE_LOCK_EXCLUSIVE)
        reach(AT_CLOSE);
    return result;
}

STAND_IN(int, sqlite3_open_v2, (const char *path, sqlite3 **handle, int flags, const char *vfs))
{
    int result = REAL(sqlite3_open_v2)(path, handle, flags, vfs);
    if (result != SQLITE_OK || !getenv("PAUSE_AT"))
        return result;
    /* The function is looked up by name, because this library is also loaded into programs that
     * have no SQLite. */
    __typeof__(&sqlite3_file_control) control =
        (__typeof__(control))dlsym(RTLD_NEXT, "sqlite3_file_control");
    sqlite3_file *file = NULL;
    control(*handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (!real_methods) {
        real_methods = file->pMethods;
        watched_methods = *real_methods;
        watched_methods.xShmLock = lock_log;
        watched_methods.xUnfetch = drop_mapped_pages;
        watched_methods.xLock = lock_file;
    }
    file->pMethods = &watched_methods;
    return result;
}
