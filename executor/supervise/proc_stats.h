/* Reads what a container's processes use from the container's own /proc. Processes come and go
 * meanwhile, so every figure is a best effort and none can fail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_stats {
    uint64_t cpu_ms;
    /* Together, all that the kernel could not simply drop. Page cache is left out. */
    uint64_t own_memory;
    uint64_t shared_memory;
};

/* The quick figure counts a shared page once for each process. The exact one shares it out. */
struct proc_stats proc_stats_take(int proc, bool exact);

struct proc_stats_process {
    bool is_init;
    int dir;            /* the process's folder in /proc */
    int thread;         /* the folder of one of its threads that is alive */
    const char *status; /* that thread's status file */
};

/* Calls `visit` for each process that is alive, until it returns false. */
void proc_stats_each(int proc,
                     bool (*visit)(void *context, const struct proc_stats_process *process),
                     void *context);
bool proc_stats_is_alive(const struct proc_stats_process *process);
/* The page faults of a process, and of the children that it has waited for. */
uint64_t proc_stats_faults(const struct proc_stats_process *process);

/* Adds up some columns, counted from 0, of an open table of /proc that has a line of headings. */
uint64_t proc_stats_sum_table(int table, unsigned first, unsigned last);
