#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/auto_cleanup.h"

int thread_start(struct thread *thread, void *(*work)(void *), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread->id, NULL, work, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    thread->running = failure == 0;
    return failure;
}

void thread_join(struct thread *thread)
{
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread->running = false;
}

static atomic_int spare_cores;

static void count_cores(void)
{
    cpu_set_t allowed[8];
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        spare_cores = CPU_COUNT_S(sizeof allowed, allowed) - 1;
}

static bool take_core(void)
{
    for (int spare = spare_cores; spare > 0;)
        if (atomic_compare_exchange_weak(&spare_cores, &spare, spare - 1))
            return true;
    return false;
}

struct parallel_loop {
    threads_item *work;
    void *context;
    size_t count;
    struct parallel_loop *outer; /* This is the enclosing loop on the same thread, if any. */
    atomic_size_t next;
    atomic_size_t workers_begun;
    atomic_int busy;
    struct thread threads[THREADS_MAX_WORKERS - 1];
    size_t started;
};

static _Thread_local struct parallel_loop *innermost;

static void *worker_main(void *context);

/* Spare cores go to the outermost loop that has items left, because its items are the largest. */
static void add_workers(struct parallel_loop *loop)
{
    if (!loop || spare_cores <= 0)
        return;
    add_workers(loop->outer);
    while (loop->started < COUNT_OF(loop->threads) &&
           loop->next + (loop->started + 1 - loop->workers_begun) < loop->count && take_core()) {
        loop->busy++;
        if (thread_start(&loop->threads[loop->started++], worker_main, loop) != 0) {
            loop->busy--;
            spare_cores++;
        }
    }
}

/* Each worker frees its core when it finishes, except the last, whose core goes back to the thread
 * that started the loop. */
static void run_items(struct parallel_loop *loop, size_t worker, size_t item)
{
    for (; item < loop->count; item = loop->next++) {
        add_workers(innermost);
        loop->work(loop->context, item, worker);
    }
    if (--loop->busy > 0)
        spare_cores++;
}

static void *worker_main(void *context)
{
    struct parallel_loop *loop = context;
    size_t item = loop->next++;
    run_items(loop, loop->workers_begun++, item);
    return NULL;
}

void threads_share(size_t count, threads_item *work, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    struct parallel_loop loop = {.work = work,
                                 .context = context,
                                 .count = count,
                                 .outer = innermost,
                                 .next = 1,
                                 .workers_begun = 1,
                                 .busy = 1};
    innermost = &loop;
    run_items(&loop, 0, 0);
    innermost = loop.outer;
    while (loop.started > 0)
        thread_join(&loop.threads[--loop.started]);
}
