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

enum errand_phase {
    ERRAND_ARRIVING,
    ERRAND_QUEUED,
    ERRAND_RUNNING,
    ERRAND_DONE,
};

enum {
    ERRAND_MAX_OUTPUT = 64 * 1024 * 1024, /* of each stream, for those who follow it */
};

struct errand;
struct errands;

#define OWNED_ERRAND OWNED(errand_release) struct errand

/* errands_free follows, whatever the result. */
int errands_start(struct server *server, struct errands **out, struct error *err);
void errands_free(struct errands *errands);
void errands_close(struct errands *errands); /* to new runs */
void errands_cancel_all(struct errands *errands);
void errands_cancel_revoked(struct errands *errands); /* the runs of accounts with that mark */

struct errand_counts {
    size_t held;
    size_t running;
};

struct errand_counts errands_count(struct errands *errands);

/* Takes on the run in `document`, which has the right shape, under a ticket that is not yet
 * claimed. If that ticket is here or in the log already, it gives that one instead. */
int errands_submit(struct errands *errands, const struct broker *broker, struct account *account,
                   const struct ticket *ticket, json_t *document, struct errand **out,
                   struct error *err);
/* By its whole id, if the broker's caller may see it; or NULL. */
struct errand *errands_find(struct errands *errands, const struct broker *broker, const char *id);
json_t *errands_describe(struct errands *errands, const struct broker *broker);
void errand_release(struct errand **held);

const char *errand_id(const struct errand *errand);
/* Waits until it has got so far, or the interrupt fails. It also fails, with the reason, if the run
 * has ended with no entry. */
int errand_await(struct errand *errand, enum errand_phase phase, struct store_interrupt interrupt,
                 struct error *err);
/* The run object as it stands, or JSON's null once it is done. */
json_t *errand_describe(struct errand *errand);
void errand_cancel(struct errand *errand);

struct errand_output {
    int file; /* good while the errand is held */
    uint64_t size;
};

/* Waits up to `ms` for more output than `seen`, which it updates, and returns whether it is done.
 */
bool errand_watch(struct errand *errand, struct errand_output seen[static 2], unsigned ms);
