/* The life of a run.
 *
 * Invariants:
 *  - Code that has started gets exactly one entry: sealed here, or `interrupted` by the next
 *    process to open the store. A run that is refused gets none.
 *  - The outbox is read only once no process of the run is left.
 *  - A channel moves in the same durable commit as the receipt, or not at all. */
#pragma once

#include "broker/broker.h"

struct run_request {
    const char *channel; /* each of these three may be NULL */
    const char *from;
    const char *expect;
    const struct buffer *argv; /* and these three are lists of strings */
    const struct buffer *variables;
    const struct buffer *inputs;
    struct limits limits;
    bool atomic;
    bool scratch;
    int stdin_fd; /* read to its end before the run, or -1 */
    /* Optional: the run that this one replays. Its inputs and stdin then stand in for those above,
     * and `variables` is the whole environment. */
    const struct entry *repeats;

    const struct sink *live[2]; /* optional; written from other threads, as engine.h says */
    int cancel_fd;              /* or -1 */
    void (*on_start)(void);     /* optional; from then on, cancel_fd is listened to */
};

/* Whether runs can be kept in this store, and kept from it. */
int run_check_store(const struct broker *broker, struct error *err);

/* Succeeds if there is a receipt, whatever became of the command. Fills a zeroed entry. */
int run_execute(const struct broker *broker, const struct run_request *request, struct entry *entry,
                struct error *err);
