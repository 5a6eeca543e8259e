/* Manages the cgroups of one container, under cgroup v1, v2 or a mix. It makes and removes them,
 * sets their limits on memory, CPU and processes, freezes and thaws them, and reads their usage. It
 * can also check the cgroups that a Docker daemon made. A host may offer any of the controllers, or
 * none.
 *
 * The cgroups are named before they are made, so that the caller can record the names first, and
 * the cgroups can be removed after a crash. */
#pragma once

#include "executor/cgroup/cgroup_parent.h"
#include "executor/engine.h"

enum {
    CGROUP_CPU_PERIOD_US = 100000,
};

struct cgroup;

/* Returns the CPU limit in microseconds for each CGROUP_CPU_PERIOD_US. */
uint64_t cgroup_cpu_quota(const struct limits *limits);

/* Chooses the cgroups' paths, and adds each folder that cgroup_create will make to `residue`. */
int cgroup_plan(const char *id, struct cgroup **out, struct buffer *residue, struct error *err);
int cgroup_create(struct cgroup *cgroup, const struct limits *limits, struct error *err);
void cgroup_free(struct cgroup *cgroup); /* also removes the cgroups that were made */
/* Removes one cgroup that a dead broker left, and refuses a path that is not a cgroup of the run
 * `id`. If `waits` is set, it waits a while for the cgroup's processes to end. */
int cgroup_sweep(const char *id, const char *path, bool waits, struct error *err);

/* Opens the cgroups of a process that something else started, such as a daemon. Their paths must
 * contain `name`, which guards against a pid from another namespace. */
int cgroup_observe(pid_t pid, const char *name, struct cgroup **out, struct error *err);
/* Returns the first of `limits` that the cgroup does not enforce, or LIMIT_COUNT if it enforces
 * all. */
enum limit cgroup_find_missing_limit(const struct cgroup *cgroup, const struct limits *limits);

/* cgroup v1 leaves TCP and UDP buffers out of the memory limit. This function gives them a separate
 * limit of the same size, if the cgroup is writable. cgroup_create calls it. */
void cgroup_limit_network_buffers(const struct cgroup *cgroup, const struct limits *limits);

bool cgroup_has(const struct cgroup *cgroup, enum controller controller);
enum enforcement cgroup_enforcement(const struct cgroup *cgroup, enum controller controller,
                                    enum enforcement otherwise);

/* Moves the calling process, a forked child, into the cgroups. Fails with errno set. */
int cgroup_enter(const struct cgroup *cgroup);

void cgroup_freeze(const struct cgroup *cgroup); /* waits a moment for the freeze to take hold */
bool cgroup_is_frozen(const struct cgroup *cgroup);
void cgroup_thaw(const struct cgroup *cgroup);
/* A frozen init cannot end its container when the broker dies. This function starts a "thawer"
 * process that thaws the cgroup once `*alive` closes, as happens at the broker's death. Returns the
 * thawer's pid, or -1. */
pid_t cgroup_start_thawer(const struct cgroup *cgroup, int *alive);
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);
/* Returns false if there is no CPU controller, or if cgroup v1 mounts cpuacct apart from cpu. */
bool cgroup_counts_cpu(const struct cgroup *cgroup);
/* These functions return 0 if the figure is unknown. */
uint64_t cgroup_memory(const struct cgroup *cgroup); /* leaves out the page cache */
uint64_t cgroup_peak_memory(const struct cgroup *cgroup);
uint64_t cgroup_cpu_ms(const struct cgroup *cgroup);
