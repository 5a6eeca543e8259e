/* Lets a writer mark content as in use, so that a concurrent prune or gc does not delete it.
 *
 * A writer appends a pin to a file of its own, waits until the gate is open, and only then looks
 * whether the content is there. A collector shuts the gate, reads every new pin, deletes one batch,
 * and opens it again. So either the collector sees the pin, or the writer sees the deletion and
 * stores the content anew.
 *
 * A collector reads the log only once, so a file of pins outlives its writer until any collector
 * that was under way has read it. Nothing is synced: a power cut ends both sides.
 *
 * The files are in the store's folder pins/. If someone deletes them or the lock file, the writer's
 * next commit fails, and so does the collector's next batch. */
#pragma once

#include <stdatomic.h>

#include "artifacts/gc/reachable.h"
#include "base/os/dir.h"
#include "broker/core/broker.h"

struct pins {
    const struct broker *broker;
    struct entry_link name; /* only the id, which is empty until they are open */
    int folder;
    int file;
    int alive;
    off_t size;
    atomic_uint room_countdown; /* for cache_watch_room */
};

/* Takes zeroed pins. */
int pins_open(const struct broker *broker, struct pins *pins, struct error *err);
struct store_guard pins_guard(struct pins *pins);
/* Drops the pins after the first `size` bytes. The caller holds the lock of upkeep, because a
 * collector remembers how far it has read. */
int pins_truncate(struct pins *pins, off_t size, struct error *err);
void pins_close(struct pins *pins);

/* Removes the files of writers that have ended, unless a collector may need them. */
void pins_tidy(const struct broker *broker);

/* The collector's side, under the lock of upkeep. Set the first three, and zero the rest. */
struct pin_reader {
    const struct broker *broker;
    int lock;
    struct reach *reach; /* NULL passes over the pins: all that has ended is then in the log */
    DIR *folder;         /* as it was first opened */
    struct digest_set names;
    struct buffer offsets;
};

void pin_reader_free(struct pin_reader *reader);
/* Adds every new pin to the reach, and removes the files of writers that have ended. */
int pin_reader_catch_up(struct pin_reader *reader, struct error *err);
