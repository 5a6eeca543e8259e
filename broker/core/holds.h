/* Lets a writer mark content as in use, so that a concurrent prune or gc does not delete it.
 *
 * A writer appends a hold to a file of its own, waits until the gate is open, and only then looks
 * whether the content is there. A collector shuts the gate, reads every new hold, deletes one
 * batch, and opens it again. So either the collector sees the hold, or the writer sees the deletion
 * and stores the content anew.
 *
 * A collector reads the log only once, so a file of holds outlives its writer until any collector
 * that was under way has read it. Nothing is synced: a power cut ends both sides.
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
    struct entry_link name; /* only the id, which is empty until they are open */
    int folder;
    int file;
    int alive;
    off_t size;
    atomic_uint room_countdown; /* for cache_watch_room */
};

/* Takes zeroed holds. */
int holds_open(const struct broker *broker, struct holds *holds, struct error *err);
struct store_guard holds_guard(struct holds *holds);
/* Drops the holds after the first `size` bytes. The caller holds the lock of upkeep, because a
 * collector remembers how far it has read. */
int holds_truncate(struct holds *holds, off_t size, struct error *err);
void holds_close(struct holds *holds);

/* Removes the files of writers that have ended, unless a collector may need them. */
void holds_tidy(const struct broker *broker);

/* The collector's side, under the lock of upkeep. Set the first three, and zero the rest. */
struct hold_reader {
    const struct broker *broker;
    int lock;
    struct reachable *reach; /* NULL passes over the holds: all that has ended is then in the log */
    DIR *folder;             /* as it was first opened */
    struct digest_set names;
    struct buffer offsets;
};

void hold_reader_free(struct hold_reader *reader);
/* Adds every new hold to the reach, and removes the files of writers that have ended. */
int hold_reader_catch_up(struct hold_reader *reader, struct error *err);
