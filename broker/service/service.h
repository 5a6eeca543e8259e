/* Sets up what `serve` and `mcp` have in common as long-lived processes that run code for others: a
 * pool of threads, a pool of open stores, and the handling of signals. */
#pragma once

#include "broker/run/run.h"
#include "broker/service/run_scheduler.h"
#include "broker/service/store_pool.h"

struct service {
    /* The terms are the settings that the operator has given for every run: grants, limits,
     * variables, inputs, image and engine. */
    const struct run_request *terms;
    struct store_pool *handles;
    struct run_scheduler *pool;
    /* This descriptor becomes readable after SIGTERM, SIGINT or SIGHUP, which no longer end the
     * process. */
    int signals;
};

/* Call this before any other thread starts. It refuses terms under which no run could start. Call
 * service_stop afterwards, whatever the result. */
int service_start(struct service *service, const struct broker *broker,
                  const struct run_request *terms, size_t workers, struct error *err);
/* Consumes one pending signal, and returns whether there was one. */
bool service_take_signal(const struct service *service);
/* Waits for every task of the pool to finish. */
void service_stop(struct service *service);
