/* A process that runs code for others, for as long as it lives. */
#pragma once

#include "broker/run/run.h"
#include "broker/service/store_pool.h"
#include "broker/service/thread_pool.h"

struct service {
    /* What the operator has set for every run: grants, limits, variables, image and engine. */
    const struct run_request *terms;
    struct store_pool *handles;
    struct pool *pool;
    int signals; /* readable after SIGTERM, SIGINT or SIGHUP, which no longer end the process */
};

/* Before there is any other thread. Refuses terms under which no run could start. service_stop
 * follows, whatever the result. */
int service_start(struct service *service, const struct broker *broker,
                  const struct run_request *terms, size_t workers, struct error *err);
bool service_take_signal(const struct service *service);
void service_stop(struct service *service); /* waits for the pool */
