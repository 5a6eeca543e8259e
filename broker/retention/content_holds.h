/* Lets a writer mark content as in use, so that a concurrent prune or gc does not delete it.
 *
 * A hold names one piece of content that must stay. A collector is a prune or a gc. A writer
 * appends a hold to its own file, waits until no collector has the deletion lock, and only then
 * checks whether the content is stored. A collector takes the deletion lock, reads every new hold,
 * deletes one batch, and releases the lock. So either the collector sees the hold, or the writer
 * sees the deletion and stores the content again.
 *
 * A collector reads the log only once, so a file of holds outlives its writer until any collector
 * that was under way has read the file. Nothing is synced, because a power cut ends both sides.
 *
 * The files are in the store's folder holds/. If someone deletes them or the lock file, the
 * writer's next commit fails, and so does the collector's next batch. */
#pragma once

#include <stdatomic.h>

#include "artifacts/gc/reachable.h"
#include "base/os/dir.h"
#include "broker/core/broker.h"

struct holds {
    const struct broker *broker;
    /* Only the id is used. It names the file, and is empty until holds_open. */
    struct entry_link name;
    int folder;
    int file;
    int live_lock;
    off_t size;
    atomic_uint room_countdown; /* This is the state of cache_watch_room. */
};

/* Creates a writer's file of holds. `holds` must be zeroed. */
int holds_open(const struct broker *broker, struct holds *holds, struct error *err);
struct store_guard holds_guard(struct holds *holds);
/* Drops the holds after the first `size` bytes. The caller must have the upkeep lock, because a
 * collector remembers how far it has read. */
int holds_truncate(struct holds *holds, off_t size, struct error *err);
void holds_close(struct holds *holds);

/* Removes the files of writers that have ended, unless a collector may need them. */
void holds_remove_ended(const struct broker *broker);

/* A collector reads the holds of all writers with this, while it has the upkeep lock. Set the first
 * three fields, and zero the rest. */
struct hold_reader {
    const struct broker *broker;
    int lock;
    /* If this is NULL the holds are skipped, since the work of every writer that has ended is in
     * the log by then. */
    struct reachable *reach;
    DIR *folder; /* This is kept open, to notice if the folder is replaced. */
    struct digest_set names;
    struct buffer offsets;
};

void hold_reader_free(struct hold_reader *reader);
/* Marks the content of every new hold as reachable, and removes the files of writers that have
 * ended. */
int hold_reader_catch_up(struct hold_reader *reader, struct error *err);
