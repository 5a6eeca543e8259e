#include "broker/service/run_scheduler.h"

#include <string.h>

#include "base/mutex.h"

struct pool_thread {
    struct run_scheduler *pool;
    pthread_t thread;
    /* These members describe the running task, because the task may free itself. */
    bool busy;
    char lane[CHANNEL_MAX + 1];
    const void *owner;
};

struct run_scheduler {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct task *waiting;
    uint64_t clock; /* counts each task's arrival, start and end */
    bool stopping;
    size_t count;
    struct pool_thread workers[];
};

static bool is_same_lane(const char *a, const char *b)
{
    return a[0] && strcmp(a, b) == 0;
}

/* Call this when the first task of a lane has ended, or has been withdrawn. */
static void unblock_lane(struct run_scheduler *pool, const char *lane)
{
    struct task *next = lane[0] ? pool->waiting : NULL;
    while (next && !is_same_lane(lane, next->lane))
        next = next->next;
    if (!next)
        return;
    next->blocked = false;
    pthread_cond_signal(&pool->changed);
}

static size_t count_running(const struct run_scheduler *pool, const void *owner)
{
    size_t count = 0;
    for (size_t i = 0; i < pool->count; i++)
        count += pool->workers[i].busy && pool->workers[i].owner == owner;
    return count;
}

/* Call this when a task of the owner has started or ended. */
static void update_owner(struct run_scheduler *pool, const void *owner)
{
    size_t running = count_running(pool, owner);
    pool->clock++;
    for (struct task *task = pool->waiting; task; task = task->next) {
        if (task->owner == owner) {
            task->owner_running = running;
            task->owner_last_seen = pool->clock;
        }
    }
}

static bool goes_before(const struct task *a, const struct task *b)
{
    if (a->owner_running != b->owner_running)
        return a->owner_running < b->owner_running;
    return a->owner_last_seen < b->owner_last_seen;
}

/* Returns the link to the task that should start next, or NULL if none can. */
static struct task **choose(struct run_scheduler *pool)
{
    struct task **best = NULL;
    for (struct task **link = &pool->waiting; *link; link = &(*link)->next)
        if (!(*link)->blocked && (!best || goes_before(*link, *best)))
            best = link;
    return best;
}

/* Returns NULL when the pool stops. Any task that still waits then is in the lane of a running
 * task, whose thread will take it. */
static struct task *take_next(struct pool_thread *worker)
{
    struct run_scheduler *pool = worker->pool;
    MUTEX_GUARD(&pool->mutex);
    if (worker->busy) {
        worker->busy = false;
        update_owner(pool, worker->owner);
        unblock_lane(pool, worker->lane);
    }
    struct task **link;
    while (!(link = choose(pool))) {
        if (pool->stopping)
            return NULL;
        pthread_cond_wait(&pool->changed, &pool->mutex);
    }
    struct task *task = *link;
    *link = task->next;
    worker->busy = true;
    worker->owner = task->owner;
    memcpy(worker->lane, task->lane, sizeof worker->lane);
    update_owner(pool, task->owner);
    return task;
}

static void *work(void *worker)
{
    for (struct task *task; (task = take_next(worker));)
        task->work(task);
    return NULL;
}

int run_scheduler_start(size_t threads, struct run_scheduler **out, struct error *err)
{
    struct run_scheduler *pool = *out = calloc(1, sizeof *pool + threads * sizeof *pool->workers);
    if (!pool)
        return error_memory(err);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->changed, NULL);
    MUTEX_GUARD(&pool->mutex);
    for (; pool->count < threads; pool->count++) {
        struct pool_thread *worker = &pool->workers[pool->count];
        worker->pool = pool;
        int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return error_errno(err, failure, "cannot start a thread");
    }
    return 0;
}

void run_scheduler_add(struct run_scheduler *pool, struct task *task)
{
    MUTEX_GUARD(&pool->mutex);
    task->next = NULL;
    task->blocked = false;
    task->owner_running = count_running(pool, task->owner);
    task->owner_last_seen = ++pool->clock;
    for (size_t i = 0; i < pool->count; i++)
        task->blocked |= pool->workers[i].busy && is_same_lane(task->lane, pool->workers[i].lane);
    struct task **link = &pool->waiting;
    for (; *link; link = &(*link)->next)
        task->blocked |= is_same_lane(task->lane, (*link)->lane);
    *link = task;
    pthread_cond_signal(&pool->changed);
}

bool run_scheduler_withdraw(struct run_scheduler *pool, struct task *task)
{
    MUTEX_GUARD(&pool->mutex);
    for (struct task **link = &pool->waiting; *link; link = &(*link)->next) {
        if (*link == task) {
            *link = task->next;
            if (!task->blocked)
                unblock_lane(pool, task->lane);
            return true;
        }
    }
    return false;
}

void run_scheduler_stop(struct run_scheduler *pool)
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
