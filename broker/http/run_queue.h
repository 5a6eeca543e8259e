/* The runs that a server has taken on, and that are not yet in the log.
 *
 * Invariants:
 *  - A run is here until its entry is committed, so whoever looks here and then in the log finds
 * it.
 *  - Each counts against its caller's account, with the memory that its request occupies.
 *  - The run of a token that was revoked does not start, and is cancelled if it has started.
 *  - A run does not depend on the connection that brought it. */
#pragma once

#include "broker/core/idempotency.h"
#include "broker/http/server_private.h"
#include "broker/service/run_request_json.h"

enum queued_run_phase {
    QUEUED_RUN_ARRIVING,
    QUEUED_RUN_QUEUED,
    QUEUED_RUN_RUNNING,
    QUEUED_RUN_DONE,
};

enum {
    QUEUED_RUN_MAX_OUTPUT = 64 * 1024 * 1024, /* of each stream, for those who follow it */
};

struct queued_run;
struct run_queue;

#define OWNED_QUEUED_RUN OWNED(queued_run_release) struct queued_run

/* run_queue_free follows, whatever the result. */
int run_queue_start(struct server *server, struct run_queue **out, struct error *err);
void run_queue_free(struct run_queue *run_queue);
void run_queue_close(struct run_queue *run_queue); /* to new runs */
void run_queue_cancel_all(struct run_queue *run_queue);
void run_queue_cancel_revoked(
    struct run_queue *run_queue); /* the runs of accounts with that mark */

struct queued_run_counts {
    size_t held;
    size_t running;
};

struct queued_run_counts run_queue_count(struct run_queue *run_queue);

/* Takes on the run in `document`, which has the right shape, under a reserved id that is not yet
 * claimed. If that reserved id is here or in the log already, it gives that one instead. */
int run_queue_submit(struct run_queue *run_queue, const struct broker *broker,
                     struct account *account, const struct reserved_id *reserved_id,
                     json_t *document, struct queued_run **out, struct error *err);
/* By its whole id, if the broker's caller may see it; or NULL. */
struct queued_run *run_queue_find(struct run_queue *run_queue, const struct broker *broker,
                                  const char *id);
json_t *run_queue_describe(struct run_queue *run_queue, const struct broker *broker);
void queued_run_release(struct queued_run **held);

const char *queued_run_id(const struct queued_run *queued_run);
/* Waits until it has got so far, or the interrupt fails. It also fails, with the reason, if the run
 * has ended with no entry. */
int queued_run_await(struct queued_run *queued_run, enum queued_run_phase phase,
                     struct store_interrupt interrupt, struct error *err);
/* The run object as it stands, or JSON's null once it is done. */
json_t *queued_run_describe(struct queued_run *queued_run);
void queued_run_cancel(struct queued_run *queued_run);

struct queued_run_output {
    int file; /* good while the queued run is held */
    uint64_t size;
};

/* Waits up to `ms` for more output than `seen`, which it updates, and returns whether it is done.
 */
bool queued_run_watch(struct queued_run *queued_run, struct queued_run_output seen[static 2],
                      unsigned ms);
