/* The cgroups of one job, under v1, v2 or a mix. A host may offer any of the controllers, or none.
 * They are named before they are made, so that the names can be recorded first. */
#pragma once

#include "executor/cgroup/cgroup_parent.h"
#include "executor/engine.h"

enum {
    CGROUP_CPU_PERIOD_US = 100000,
};

struct cgroup;

uint64_t cgroup_cpu_quota(const struct limits *limits);

/* Adds each folder that cgroup_create will make to `residue`. */
int cgroup_plan(const char *id, struct cgroup **out, struct buffer *residue, struct error *err);
int cgroup_create(struct cgroup *cgroup, const struct limits *limits, struct error *err);
void cgroup_free(struct cgroup *cgroup); /* removes what was made */
/* Removes one folder of a dead broker's residue, once its processes have gone. It refuses a path
 * that is not a cgroup of job `id`. Only if it is `patient` does it wait for them. */
int cgroup_sweep(const char *id, const char *path, bool patient, struct error *err);

/* Opens the cgroups of a process that a daemon started. They must have `name`
 * in their path, or the pid was one of another namespace. */
int cgroup_observe(pid_t pid, const char *name, struct cgroup **out, struct error *err);
/* The first limit that the kernel does not hold it to, or LIMIT_COUNT. */
enum limit cgroup_find_lacking(const struct cgroup *cgroup, const struct limits *limits);

/* v1 leaves TCP and UDP buffers out of the limit on memory. This gives them a limit of the same
 * size, if the cgroup can be written to. cgroup_create includes it. */
void cgroup_limit_network_buffers(const struct cgroup *cgroup, const struct limits *limits);

bool cgroup_has(const struct cgroup *cgroup, enum controller controller);
enum enforcement cgroup_enforcement(const struct cgroup *cgroup, enum controller controller,
                                    enum enforcement otherwise);

/* For a forked child, on itself. It fails with errno set. */
int cgroup_enter(const struct cgroup *cgroup);

void cgroup_freeze(const struct cgroup *cgroup); /* waits a moment for it to take hold */
void cgroup_thaw(const struct cgroup *cgroup);
/* A frozen init cannot end its container when the broker dies. This starts a process that thaws the
 * cgroup once `*alive` is closed, as it is by the broker's death, and returns its id or -1. */
pid_t cgroup_start_thawer(const struct cgroup *cgroup, int *alive);
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);
/* False under v1 if cpuacct is mounted apart from cpu, and wherever there is no CPU controller. */
bool cgroup_counts_cpu(const struct cgroup *cgroup);
/* Both are 0 if unknown. */
uint64_t cgroup_peak_memory(const struct cgroup *cgroup);
uint64_t cgroup_cpu_ms(const struct cgroup *cgroup);
