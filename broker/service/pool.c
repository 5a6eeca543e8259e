#include "broker/service/pool.h"

#include <string.h>

#include "base/mutex.h"

struct worker {
    struct pool *pool;
    pthread_t thread;
    char lane[CHANNEL_MAX + 1]; /* of the task in hand */
};

struct pool {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct task *waiting;
    bool stopping;
    size_t count;
    struct worker workers[];
};

static bool may_start(const struct pool *pool, const struct task *task)
{
    for (size_t i = 0; task->lane[0] && i < pool->count; i++)
        if (strcmp(pool->workers[i].lane, task->lane) == 0)
            return false;
    return true;
}

/* NULL when the pool stops. Whatever still waits then is behind another worker, who will take it.
 */
static struct task *take_next(struct worker *worker)
{
    struct pool *pool = worker->pool;
    HOLD(&pool->mutex);
    if (worker->lane[0] && pool->waiting)
        pthread_cond_signal(&pool->changed); /* in case this one takes a task of another lane */
    worker->lane[0] = '\0';
    for (;; pthread_cond_wait(&pool->changed, &pool->mutex)) {
        for (struct task **link = &pool->waiting, *task; (task = *link); link = &task->next) {
            if (may_start(pool, task)) {
                *link = task->next;
                memcpy(worker->lane, task->lane, sizeof worker->lane);
                return task;
            }
        }
        if (pool->stopping)
            return NULL;
    }
}

static void *work(void *worker)
{
    for (struct task *task; (task = take_next(worker));)
        task->work(task);
    return NULL;
}

int pool_start(size_t threads, struct pool **out, struct error *err)
{
    struct pool *pool = *out = calloc(1, sizeof *pool + threads * sizeof *pool->workers);
    if (!pool)
        return error_memory(err);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->changed, NULL);
    HOLD(&pool->mutex);
    for (; pool->count < threads; pool->count++) {
        struct worker *worker = &pool->workers[pool->count];
        worker->pool = pool;
        int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return error_errno(err, failure, "cannot start a thread");
    }
    return 0;
}

void pool_add(struct pool *pool, struct task *task)
{
    HOLD(&pool->mutex);
    struct task **link = &pool->waiting;
    while (*link)
        link = &(*link)->next;
    task->next = NULL;
    *link = task;
    pthread_cond_signal(&pool->changed);
}

bool pool_withdraw(struct pool *pool, struct task *task)
{
    HOLD(&pool->mutex);
    for (struct task **link = &pool->waiting; *link; link = &(*link)->next) {
        if (*link == task) {
            *link = task->next;
            return true;
        }
    }
    return false;
}

void pool_stop(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < pool->count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    free(pool);
}
