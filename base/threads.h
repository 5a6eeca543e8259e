/* Starts threads, and runs loops in parallel on the spare cores. The threads block all signals,
 * including SIGPIPE. There is no pool: a thread exists only until it is joined or its loop ends. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct thread {
    pthread_t id;
    bool running;
};

/* `thread` must be zeroed or already joined. Returns 0 or an errno. */
int thread_start(struct thread *thread, void *(*work)(void *), void *context);
/* Does nothing if the thread was never started. */
void thread_join(struct thread *thread);

enum {
    THREADS_MAX_WORKERS = 8,
};

/* Processes one item of a parallel loop. `worker` is below THREADS_MAX_WORKERS, and differs between
 * calls that run at the same time in one loop. The thread that started the loop is worker 0. */
typedef void threads_item(void *context, size_t item, size_t worker);

/* Calls `work` for each of `count` items. This thread takes the first item, and shares the rest
 * with threads on cores that no other loop is using. Loops may nest, and if no thread can be
 * started the loop only runs more slowly. Starting a thread costs about 0.1 ms. */
void threads_share(size_t count, threads_item *work, void *context);
