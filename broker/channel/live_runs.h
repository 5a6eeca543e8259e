/* Finds the runs that any process using the store has begun and not ended, and lets one process
 * cancel another's run.
 *
 * Such a run has an intent (artifacts/log/run_intent.h), and its process holds its lock. Once it
 * has its place on its channel, it also reads a FIFO in the store's cache, and any byte there
 * cancels it. */
#pragma once

#include "broker/channel/channel.h"

/* Visits the intent of each live run that the caller may see. A session is not itself such a run.
 */
int live_runs_visit(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err);
/* Returns 1 after filling a zeroed `intent`, or 0 if the caller sees no live run with this whole
 * id. */
int live_runs_find(const struct broker *broker, const char *id, struct entry *intent,
                   struct error *err);
/* Returns false while the run waits in a server's queue. */
bool live_runs_has_begun(const struct broker *broker, const char *id);
/* Returns 1 after asking a live run to end, or 0 if the run is not live. */
int live_runs_ask_to_cancel(const struct broker *broker, const char *id, struct error *err);
/* Cancels a live run, and waits until it is no longer live. */
int live_runs_cancel(const struct broker *broker, const char *id, struct error *err);

/* Joins a run's two ways of being cancelled. */
struct cancel_listener {
    int either; /* turns readable when the FIFO, or the request's own descriptor, does */
    int fifo;
    int folder;
    struct entry_link run; /* Only the id is set, once the FIFO exists. */
};

#define OWNED_CANCEL_LISTENER OWNED(cancel_listener_close) struct cancel_listener

/* `cancel_fd` may be -1. Call cancel_listener_close whatever the result. */
int cancel_listener_open(struct cancel_listener *listener, int cancel_fd, struct error *err);
/* Makes the run's FIFO. */
int cancel_listener_publish(struct cancel_listener *listener, const struct broker *broker,
                            const char *id, struct error *err);
void cancel_listener_close(struct cancel_listener *listener);
/* Removes the FIFO of a run whose process has died. */
void cancel_listener_remove(const struct broker *broker, const char *id);
