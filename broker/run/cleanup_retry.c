#include "broker/run/cleanup_retry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "artifacts/receipt/entry.h"
#include "base/clock.h"

#define FOLDER "unswept"

enum {
    GIVE_UP_AFTER_S = 7 * 24 * 3600,
    SLOW_ATTEMPT_MS = 500,
    DELAY_AFTER_SLOW_ATTEMPT_S = 300,
    MAX_RECORD_BYTES = 64 * 1024,
};

/* A record is a list of strings: the time to give up, the engine's name, and the residue. Its
 * file's mtime is the earliest time for the next attempt. */
int cleanup_retry_add(const struct broker *broker, const char *id, const struct engine *engine,
                      const struct buffer *residue, struct error *err)
{
    OWNED_BUFFER record = {0};
    buffer_append_item(&record, units_count((uint64_t)time(NULL) + GIVE_UP_AFTER_S).text);
    buffer_append_item(&record, engine->name);
    buffer_append(&record, residue->data, residue->size);
    OWNED_FD folder = dir_ensure(store_dir(broker->store), FOLDER, 0700);
    if (folder < 0)
        return error_errno(err, errno, "cannot make %s/" FOLDER, store_path(broker->store));
    return io_save_file(folder, id, &record, err);
}

/* Returns whether the record can be deleted. */
static bool attempt(const char *id, const struct buffer *record)
{
    struct error ignored;
    const struct engine *engine;
    const char *give_up = buffer_next_item(record, NULL);
    const char *name = give_up ? buffer_next_item(record, give_up) : NULL;
    if (!name || engine_find(name, &engine, &ignored) < 0)
        return true;
    OWNED_BUFFER residue = {0};
    for (const char *item = name; (item = buffer_next_item(record, item));)
        buffer_append_item(&residue, item);
    return buffer_check(&residue, &ignored) == 0 &&
           (engine->sweep(id, &residue, true, &ignored) == 0 ||
            time(NULL) > strtoimax(give_up, NULL, 10));
}

static bool is_postponed(const struct stat *status)
{
    /* A wait that is longer than the usual delay can only come from a clock that was set back. */
    time_t wait = status->st_mtime - time(NULL);
    return wait > 1 && wait <= DELAY_AFTER_SLOW_ATTEMPT_S;
}

/* Returns false if the attempt was slow. */
static bool retry(int folder, const char *id)
{
    struct stat status;
    OWNED_BUFFER record = {0};
    struct sink sink = sink_to_buffer(&record);
    OWNED_FD file = openat(folder, id, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || flock(file, LOCK_EX | LOCK_NB) < 0 || fstat(file, &status) < 0 ||
        is_postponed(&status) || io_drain(file, MAX_RECORD_BYTES, &sink, &(struct error){0}) < 0)
        return true;

    uint64_t began = clock_ms();
    bool done = attempt(id, &record);
    bool slow = clock_ms() - began >= SLOW_ATTEMPT_MS;
    struct timespec next = {.tv_sec = time(NULL) + DELAY_AFTER_SLOW_ATTEMPT_S};
    if (done)
        unlinkat(folder, id, 0);
    else if (slow)
        futimens(file, (struct timespec[]){next, next});
    return !slow;
}

void cleanup_retry_all(const struct broker *broker)
{
    OWNED_FD folder = dir_open(store_dir(broker->store), FOLDER);
    OWNED_DIR_STREAM *stream = folder < 0 ? NULL : dir_stream(folder);
    /* One slow attempt is enough for one command. */
    for (const struct dirent *entry; stream && (entry = dir_next(stream));)
        if (entry_id_is_valid(entry->d_name) && !retry(folder, entry->d_name))
            return;
}
