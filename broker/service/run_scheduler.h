/* Runs tasks on a fixed number of threads, and divides the threads fairly among the tasks' owners.
 * This is the one queue of waiting runs for both the HTTP server and the MCP server.
 *
 * A free thread takes a task of the owner that has the fewest tasks running. Among equals, it picks
 * the owner that has gone longest without a thread. One owner's tasks start in the order in which
 * they were added.
 *
 * A lane is a name, usually a channel's, that puts tasks in sequence. The tasks of one lane run one
 * at a time and in order, whoever owns them. They hold no thread while they wait, so a long queue
 * on one channel delays no other channel. */
#pragma once

#include "artifacts/receipt/entry.h"

struct task {
    char lane[CHANNEL_MAX + 1];      /* or empty for none */
    void (*work)(struct task *task); /* may free the task */
    const void *owner;               /* is only compared, and may be NULL */

    /* The rest belongs to the pool. */
    struct task *next;
    bool blocked;         /* an earlier task of its lane is waiting or running */
    size_t owner_running; /* how many tasks of its owner have a thread */
    /* The pool's clock when the task was added, or when its owner last had a thread. */
    uint64_t owner_last_seen;
};

struct run_scheduler;

int run_scheduler_start(size_t threads, struct run_scheduler **out, struct error *err);
void run_scheduler_add(struct run_scheduler *pool, struct task *task);
/* Removes a task that has not started, and returns whether it did. The caller then owns the task
 * again. */
bool run_scheduler_withdraw(struct run_scheduler *pool, struct task *task);
/* Waits until every task is done, and frees the pool. */
void run_scheduler_stop(struct run_scheduler *pool);
