/* Reads the CPU time and memory that a container's processes use from the container's own /proc, so
 * that limits can be enforced without a cgroup. It also lets other code visit each process.
 * Processes come and go during a read, so every figure is a best effort and no function fails. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_stats {
    uint64_t cpu_ms;
    /* These two figures add up to all the memory that the kernel could not simply drop, so they
     * leave out the page cache. */
    uint64_t own_memory;
    uint64_t shared_memory;
};

/* An `exact` reading divides a shared page among its processes. The quicker reading counts the page
 * once for each process. */
struct proc_stats proc_stats_read(int proc, bool exact);

struct proc_stats_process {
    bool is_init;
    int dir;            /* the process's folder in /proc */
    int thread;         /* the folder of one of the process's live threads */
    const char *status; /* that thread's status file */
};

/* Calls `visit` for each live process, until `visit` returns false. */
void proc_stats_each(int proc,
                     bool (*visit)(void *context, const struct proc_stats_process *process),
                     void *context);
/* Returns whether a signal has stopped every thread other than the init. */
bool proc_stats_all_stopped(int proc);
bool proc_stats_is_alive(const struct proc_stats_process *process);
/* Returns the page faults of a process and of the children that it has waited for. */
uint64_t proc_stats_faults(const struct proc_stats_process *process);

/* Adds up the columns from `first` to `last`, counted from 0, of an open table in /proc whose first
 * line holds headings. */
uint64_t proc_stats_sum_table(int table, unsigned first, unsigned last);
