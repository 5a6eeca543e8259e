/* Work on other threads. They take no signals, SIGPIPE among them, and there is no pool: a thread
 * lasts as long as its work, so nothing runs between the calls here but a thread not yet joined. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct thread {
    pthread_t id;
    bool running;
};

/* Takes a zeroed or joined thread. Returns 0, or the errno for which there is no thread. */
int thread_start(struct thread *thread, void *(*work)(void *), void *context);
void thread_join(struct thread *thread); /* it need not have started */

enum {
    THREADS_MAX_HANDS = 8,
};

/* No two calls that run at once for one threads_share have the same `hand`. The caller's is 0. */
typedef void threads_item(void *context, size_t item, size_t hand);

/* Does `count` items, the first on this thread, and the rest on as many cores as no other call has
 * taken, or gives up meanwhile. So calls may nest, and with no thread to be had the work is only
 * slower. A thread costs about 0.1 ms. */
void threads_share(size_t count, threads_item *work, void *context);
