/* Hands a run's request to the worker that carries it out in a Kubernetes pod, and waits for the
 * result. A slot holds the data that the broker's threads share for one such run. The run's own
 * thread puts the request in the slot and waits. The threads that serve the worker's HTTP requests
 * read the request from the slot, and put the result in it.
 *
 * Invariants:
 *  - A slot accepts only one worker, and gives it nothing until the run's thread has admitted it.
 *    The thread does that once Kubernetes confirms that the pod which the worker named belongs to
 *    the run.
 *  - A slot accepts only one result. After that result, or once the slot is closed, the worker can
 *    change nothing and its credential is useless. */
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
    char pod[WORKER_SLOT_NAME_BYTES + 1]; /* as the worker gave it, unchecked */
    uint64_t last_contact_ms;
    bool started;
    bool failed;
    struct error failure;
};

struct worker_slots {
    pthread_mutex_t mutex;
    LIST_HEAD(, worker_slot) open;
};

/* The run sets these values before it opens the slot, and they never change afterwards. */
struct worker_slot_setup {
    struct entry_link run; /* only the id is set */
    struct protocol_text token;
    struct buffer assignment;
    struct transfer_set transfer_set;
    uint64_t max_result_bytes;
    struct sink parts[UPDATE_PARTS]; /* borrowed until the slot is closed */
};

void worker_slot_setup_free(struct worker_slot_setup *setup);

struct worker_slot;

#define OWNED_WORKER_SLOT OWNED(worker_slot_release) struct worker_slot

void worker_slot_release(struct worker_slot **held);
const struct worker_slot_setup *worker_slot_setup(const struct worker_slot *slot);

/* The run's thread calls the following functions. Opening a slot takes ownership of `setup`, and
 * leaves it zeroed. */
int worker_slot_open(struct worker_slots *slots, struct worker_slot_setup *setup,
                     struct worker_slot **slot, struct error *err);
/* Waits up to `ms` for a change of stage, or for `cancel_fd`. */
struct worker_slot_state worker_slot_await(struct worker_slot *slot, int cancel_fd, unsigned ms);
void worker_slot_admit(struct worker_slot *slot);
void worker_slot_cancel(struct worker_slot *slot);
/* Returns the result's file and sets the digest of its report, or returns -1 if no result came. */
int worker_slot_close(struct worker_slot *slot, struct digest *report);

/* The threads that serve the worker call the following functions. A wrong credential fails with
 * ERROR_DENIED. */
int worker_slot_find(struct worker_slots *slots, const char *id, const char *bearer,
                     const char *version, struct worker_slot **slot, struct error *err);
/* Waits for the run to admit the worker, and fails with ERROR_BUSY if that takes a whole
 * heartbeat. */
int worker_slot_claim(struct worker_slot *slot, const char *pod, struct error *err);
int worker_slot_check_admitted(struct worker_slot *slot, struct error *err);
/* Returns 1 if the run is cancelled, and otherwise 0 or -1. */
int worker_slot_take_update(struct worker_slot *slot, const struct worker_update *update,
                            struct error *err);
/* Takes ownership of `file` if it succeeds. */
int worker_slot_deliver(struct worker_slot *slot, int *file, const struct digest *report,
                        struct error *err);
/* Ends the run with this error. */
void worker_slot_fail(struct worker_slot *slot, const struct error *cause);
