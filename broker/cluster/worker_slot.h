/* Where a run that is in a cluster meets its worker. The run's thread has one side, and the threads
 * of the worker's requests the other.
 *
 * Invariants:
 *  - One worker is ever heard, and is given nothing until the run has admitted it.
 *  - One result is ever taken. From then on, or once the seat is closed, the worker can change
 *    nothing, and its credential is good for nothing. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/pack/state_transfer.h"
#include "broker/cluster/protocol.h"

enum {
    SEAT_NAME_BYTES = 253,
};

enum seat_stage {
    SEAT_OPEN,
    SEAT_CLAIMED,
    SEAT_ADMITTED,
    SEAT_DELIVERED,
};

struct seat_state {
    enum seat_stage stage;
    char pod[SEAT_NAME_BYTES + 1]; /* by its own word */
    uint64_t heard_ms;
    bool started;
    bool failed;
    struct error failure;
};

struct seats {
    pthread_mutex_t mutex;
    LIST_HEAD(, seat) open;
};

/* What the run sets before it opens the seat, and what then never changes. */
struct seat_terms {
    struct entry_link run; /* only the id */
    struct protocol_word token;
    struct buffer assignment;
    struct cargo cargo;
    uint64_t most_result;
    struct sink parts[NEWS_PARTS]; /* borrowed until it is closed */
};

void seat_terms_free(struct seat_terms *terms);

struct seat;

#define OWNED_SEAT OWNED(seat_release) struct seat

void seat_release(struct seat **held);
const struct seat_terms *seat_terms(const struct seat *seat);

/* The run's side. This takes the terms, and leaves them zeroed. */
int seat_open(struct seats *seats, struct seat_terms *terms, struct seat **seat, struct error *err);
/* Waits up to `ms` for a change of stage, or for `cancel_fd`. */
struct seat_state seat_await(struct seat *seat, int cancel_fd, unsigned ms);
void seat_admit(struct seat *seat);
void seat_cancel(struct seat *seat);
/* Returns the result's file and the digest of its account, or -1 if none came. */
int seat_close(struct seat *seat, struct digest *account);

/* The worker's side. A credential that is not good is ERROR_DENIED. */
int seat_find(struct seats *seats, const char *id, const char *bearer, const char *version,
              struct seat **seat, struct error *err);
/* Waits to be admitted, and is ERROR_BUSY if that takes long. */
int seat_claim(struct seat *seat, const char *pod, struct error *err);
int seat_check_admitted(struct seat *seat, struct error *err);
/* Returns whether the run is cancelled, or -1. */
int seat_hear(struct seat *seat, const struct news *news, struct error *err);
/* Takes `file`, unless it fails. */
int seat_deliver(struct seat *seat, int *file, const struct digest *account, struct error *err);
void seat_fail(struct seat *seat, const struct error *cause); /* which ends the run */
