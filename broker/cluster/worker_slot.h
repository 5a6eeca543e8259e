/* Where a run that is in a cluster meets its worker. The run's thread has one side, and the threads
 * of the worker's requests the other.
 *
 * Invariants:
 *  - One worker is ever heard, and is given nothing until the run has admitted it.
 *  - One result is ever taken. From then on, or once the worker slot is closed, the worker can
 * change nothing, and its credential is good for nothing. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/pack/state_transfer.h"
#include "broker/cluster/protocol.h"

enum {
    WORKER_SLOT_NAME_BYTES = 253,
};

enum worker_slot_stage {
    WORKER_SLOT_OPEN,
    WORKER_SLOT_CLAIMED,
    WORKER_SLOT_ADMITTED,
    WORKER_SLOT_DELIVERED,
};

struct worker_slot_state {
    enum worker_slot_stage stage;
    char pod[WORKER_SLOT_NAME_BYTES + 1]; /* by its own word */
    uint64_t last_contact_ms;
    bool started;
    bool failed;
    struct error failure;
};

struct worker_slots {
    pthread_mutex_t mutex;
    LIST_HEAD(, worker_slot) open;
};

/* What the run sets before it opens the worker slot, and what then never changes. */
struct worker_slot_terms {
    struct entry_link run; /* only the id */
    struct protocol_text token;
    struct buffer assignment;
    struct transfer_set transfer_set;
    uint64_t most_result;
    struct sink parts[UPDATE_PARTS]; /* borrowed until it is closed */
};

void worker_slot_setup_free(struct worker_slot_terms *setup);

struct worker_slot;

#define OWNED_WORKER_SLOT OWNED(worker_slot_release) struct worker_slot

void worker_slot_release(struct worker_slot **held);
const struct worker_slot_terms *worker_slot_terms(const struct worker_slot *slot);

/* The run's side. This takes the terms, and leaves them zeroed. */
int worker_slot_open(struct worker_slots *slots, struct worker_slot_terms *setup,
                     struct worker_slot **slot, struct error *err);
/* Waits up to `ms` for a change of stage, or for `cancel_fd`. */
struct worker_slot_state worker_slot_await(struct worker_slot *slot, int cancel_fd, unsigned ms);
void worker_slot_admit(struct worker_slot *slot);
void worker_slot_cancel(struct worker_slot *slot);
/* Returns the result's file and the digest of its account, or -1 if none came. */
int worker_slot_close(struct worker_slot *slot, struct digest *report);

/* The worker's side. A credential that is not good is ERROR_DENIED. */
int worker_slot_find(struct worker_slots *slots, const char *id, const char *bearer,
                     const char *version, struct worker_slot **slot, struct error *err);
/* Waits to be admitted, and is ERROR_BUSY if that takes long. */
int worker_slot_claim(struct worker_slot *slot, const char *pod, struct error *err);
int worker_slot_check_admitted(struct worker_slot *slot, struct error *err);
/* Returns whether the run is cancelled, or -1. */
int worker_slot_hear(struct worker_slot *slot, const struct worker_update *update,
                     struct error *err);
/* Takes `file`, unless it fails. */
int worker_slot_deliver(struct worker_slot *slot, int *file, const struct digest *report,
                        struct error *err);
void worker_slot_fail(struct worker_slot *slot, const struct error *cause); /* which ends the run */
