#include "broker/service/store_pool.h"

#include <pthread.h>

enum {
    MAX_IDLE = 24,
};

struct store_pool {
    const char *path;
    pthread_mutex_t mutex;
    struct store *idle[MAX_IDLE];
    size_t count;
};

struct store_pool *store_pool_new(const char *path)
{
    struct store_pool *handles = malloc(sizeof *handles);
    if (handles)
        *handles = (struct store_pool){.path = path, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return handles;
}

void store_pool_free(struct store_pool *handles)
{
    while (handles && handles->count > 0)
        store_close(handles->idle[--handles->count]);
    free(handles);
}

/* The trusted keys are read anew each time, since a command may change them while the server
 * runs. */
int loan_begin(struct store_pool *handles, const struct caller *caller, struct loan *loan,
               struct error *err)
{
    struct broker *broker = &loan->broker;
    *loan = (struct loan){.broker.caller = caller, .from = handles};
    pthread_mutex_lock(&handles->mutex);
    broker->store = handles->count > 0 ? handles->idle[--handles->count] : NULL;
    pthread_mutex_unlock(&handles->mutex);
    if (!broker->store && !store_is_at(handles->path))
        return error_set(err, ERROR_SYSTEM, "the store at %s was moved or deleted while in use",
                         handles->path);
    if (!broker->store && store_open(handles->path, &broker->store, err) < 0)
        return -1;
    return trust_open(broker->store, &(struct keyring){0}, &broker->trust, err);
}

void loan_end(struct loan *loan)
{
    struct store_pool *handles = TAKE(loan->from);
    if (!handles)
        return;
    trust_close(TAKE(loan->broker.trust));
    if (loan->broker.store)
        store_set_interrupt(loan->broker.store, (struct store_interrupt){0});
    pthread_mutex_lock(&handles->mutex);
    if (loan->broker.store && handles->count < MAX_IDLE)
        handles->idle[handles->count++] = TAKE(loan->broker.store);
    pthread_mutex_unlock(&handles->mutex);
    broker_close(&loan->broker);
}
