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
    struct store_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct store_pool){.path = path, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return pool;
}

void store_pool_free(struct store_pool *pool)
{
    while (pool && pool->count > 0)
        store_close(pool->idle[--pool->count]);
    free(pool);
}

/* The trusted keys are read anew each time, since a command may change them while the server
 * runs. */
int store_pool_acquire(struct store_pool *pool, const struct caller *caller,
                       struct pooled_broker *pooled, struct error *err)
{
    struct broker *broker = &pooled->broker;
    *pooled = (struct pooled_broker){.broker.caller = caller, .from = pool};
    pthread_mutex_lock(&pool->mutex);
    broker->store = pool->count > 0 ? pool->idle[--pool->count] : NULL;
    pthread_mutex_unlock(&pool->mutex);
    if (!broker->store && !store_is_at(pool->path))
        return error_set(err, ERROR_SYSTEM, "the store at %s was moved or deleted while in use",
                         pool->path);
    if (!broker->store && store_open(pool->path, &broker->store, err) < 0)
        return -1;
    return trust_open(broker->store, &(struct keyring){0}, &broker->trust, err);
}

void store_pool_release(struct pooled_broker *pooled)
{
    struct store_pool *pool = TAKE(pooled->from);
    if (!pool)
        return;
    trust_close(TAKE(pooled->broker.trust));
    if (pooled->broker.store)
        store_set_interrupt(pooled->broker.store, (struct store_interrupt){0});
    pthread_mutex_lock(&pool->mutex);
    if (pooled->broker.store && pool->count < MAX_IDLE)
        pool->idle[pool->count++] = TAKE(pooled->broker.store);
    pthread_mutex_unlock(&pool->mutex);
    broker_close(&pooled->broker);
}
