/* Makes the command's CPU affinity mask show only as many CPUs as the run's CPU limit allows,
 * numbered from 0.
 *
 * The host's CPUs that the command may use are assigned round-robin to these "shown" CPUs. With
 * eight CPUs and a limit of two, shown CPU 0 stands for the host's CPUs 0, 2, 4 and 6. A thread
 * that binds itself to a shown CPU is really bound to all the host's CPUs that the shown CPU stands
 * for. So the kernel still keeps each thread's affinity and passes it to children, and runs that
 * all choose CPU 0 are not crowded onto one core. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

/* This set has room for the most CPUs that Linux supports. */
struct cpu_mask {
    cpu_set_t bits[8];
};

/* Chooses the host's CPUs that the command may use. If `pins` is set it gets only `shown` of them,
 * and otherwise all. Fails with errno set. */
bool cpu_affinity_choose(uint64_t shown, bool pins);
/* Holds the calling process to the chosen CPUs. Fails with errno set. */
bool cpu_affinity_enter(void);

struct cpu_mask cpu_affinity_to_shown(const struct cpu_mask *real);
struct cpu_mask cpu_affinity_to_real(const struct cpu_mask *shown);
