#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/owned.h"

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

struct share {
    threads_item *work;
    void *context;
    size_t count;
    struct share *outer; /* the call on the same thread that this one is nested in */
    atomic_size_t next;
    atomic_size_t hands; /* that have begun */
    atomic_int busy;
    struct thread helpers[THREADS_MAX_HANDS - 1];
    size_t started;
};

static _Thread_local struct share *innermost;

static void *help(void *context);

/* Spare cores go to the outermost call that has items left, since those are the largest. */
static void recruit(struct share *share)
{
    if (!share || spare_cores <= 0)
        return;
    recruit(share->outer);
    while (share->started < COUNT_OF(share->helpers) &&
           share->next + (share->started + 1 - share->hands) < share->count && take_core()) {
        share->busy++;
        if (thread_start(&share->helpers[share->started++], help, share) != 0) {
            share->busy--;
            spare_cores++;
        }
    }
}

/* The last hand to finish leaves its core to the caller, whichever hand that is. */
static void work_through(struct share *share, size_t hand, size_t item)
{
    for (; item < share->count; item = share->next++) {
        recruit(innermost);
        share->work(share->context, item, hand);
    }
    if (--share->busy > 0)
        spare_cores++;
}

static void *help(void *context)
{
    struct share *share = context;
    size_t item = share->next++;
    work_through(share, share->hands++, item);
    return NULL;
}

void threads_share(size_t count, threads_item *work, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    struct share share = {work, context, count, innermost, .next = 1, .hands = 1, .busy = 1};
    innermost = &share;
    work_through(&share, 0, 0);
    innermost = share.outer;
    while (share.started > 0)
        thread_join(&share.helpers[--share.started]);
}
