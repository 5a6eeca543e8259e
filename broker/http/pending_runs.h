/* Queues and carries out the runs that a server has accepted, and tracks them until they are in the
 * store's log. Requests can wait for such a run, follow its output or cancel it.
 *
 * A run stays here until its record is committed, so looking here first and then in the log always
 * finds it. Each run counts against its caller's quota, together with the memory of its request. A
 * run whose token is revoked does not start, or is cancelled if it has started. A run does not
 * depend on the connection that submitted it. */
#pragma once

#include "broker/core/idempotency.h"
#include "broker/http/live_input.h"
#include "broker/http/server_private.h"
#include "broker/service/run_request_json.h"

enum queued_run_phase {
    QUEUED_RUN_ARRIVING,
    QUEUED_RUN_QUEUED,
    QUEUED_RUN_RUNNING,
    QUEUED_RUN_DONE,
};

enum {
    /* Live output is kept up to this size for each stream. */
    QUEUED_RUN_MAX_OUTPUT = 64 * 1024 * 1024,
};

struct queued_run;
struct pending_runs;

#define OWNED_QUEUED_RUN OWNED(queued_run_release) struct queued_run

/* pending_runs_free must follow, whatever the result. */
int pending_runs_start(struct server *server, struct pending_runs **out, struct error *err);
void pending_runs_free(struct pending_runs *pending_runs);
void pending_runs_close(struct pending_runs *pending_runs); /* New runs are refused from now on. */
void pending_runs_cancel_all(struct pending_runs *pending_runs);
void pending_runs_cancel_revoked(struct pending_runs *pending_runs);

struct queued_run_counts {
    size_t held;
    size_t running;
};

struct queued_run_counts pending_runs_count(struct pending_runs *pending_runs);

/* Accepts the run in `document`, whose shape has been checked, under a reserved id that is not yet
 * claimed. If a run with that id is already here or in the log, `out` is that run instead. */
int pending_runs_submit(struct pending_runs *pending_runs, const struct broker *broker,
                        struct account *account, const struct reserved_id *reserved_id,
                        json_t *document, struct queued_run **out, struct error *err);
/* Finds a run by its full id. Returns NULL if there is none that the broker's caller may see. */
struct queued_run *pending_runs_find(struct pending_runs *pending_runs, const struct broker *broker,
                                     const char *id);
json_t *pending_runs_describe(struct pending_runs *pending_runs, const struct broker *broker,
                              bool with_command);
void queued_run_release(struct queued_run **held);

const char *queued_run_id(const struct queued_run *queued_run);
/* Waits until the run has reached `phase` or the interrupt fails. It also fails, with the reason,
 * if the run has ended without an entry. */
int queued_run_await(struct queued_run *queued_run, enum queued_run_phase phase,
                     struct store_interrupt interrupt, struct error *err);
/* Returns the current run object, or JSON null once the run is done. */
json_t *queued_run_describe(struct queued_run *queued_run);
/* Returns the run's input, which lasts as long as the run is held, or NULL if `caller` did not
 * start the run. Another caller may lack the grants that typing to the command would give it. */
struct live_input *queued_run_input(struct queued_run *queued_run, const struct caller *caller,
                                    struct error *err);
void queued_run_cancel(struct queued_run *queued_run);

struct queued_run_output {
    int file; /* This stays open until the queued run is released. */
    uint64_t size;
};

/* Waits up to `ms` for more output than `seen`, and updates `seen`. Returns whether the run is
 * done. */
bool queued_run_watch(struct queued_run *queued_run, struct queued_run_output seen[static 2],
                      unsigned ms);
