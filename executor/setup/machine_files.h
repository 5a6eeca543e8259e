/* Writes the files from which programs learn the size of the machine, so that they find the run's
 * limits there instead of the host's memory and CPUs. The files are made in the container's folder,
 * and the engine mounts each read-only over the kernel's own. The init gives the same figures to
 * programs that ask by a system call; see executor/init/intercept.h. */
#pragma once

#include "executor/engine.h"

struct machine_files {
    uint64_t memory; /* the limit, or the host's memory if that is less */
    /* The limit, rounded up. It is 0 if the run may use every CPU of the host, and the files about
     * CPUs are then left as they are. */
    uint64_t cpus;
    int dir;
    int meminfo;
    int stat;
    int cpuinfo;
    uint64_t boot_time;
    uint64_t filled_ms;
    uint64_t idle_ticks;
};

#define MACHINE_FILES_CLOSED \
    ((struct machine_files){.dir = -1, .meminfo = -1, .stat = -1, .cpuinfo = -1})

struct machine_mount {
    const char *name; /* in the container's folder */
    const char *target;
};

/* Makes empty files, which is enough to mount them. `files` starts as MACHINE_FILES_CLOSED. Call
 * machine_files_close afterwards, whatever the result. */
int machine_files_make(struct machine_files *files, const struct container_spec *spec,
                       struct error *err);
void machine_files_close(struct machine_files *files);

/* Returns the mounts that the engine must make, which end with a NULL name. */
const struct machine_mount *machine_files_mounts(const struct machine_files *files);

/* Writes the files. This is a separate step so that it can overlap with the container's start. */
int machine_files_fill(struct machine_files *files, struct error *err);
/* Rewrites the figures that change while the command runs. Fails with errno set. */
bool machine_files_update(struct machine_files *files, uint64_t memory_used, uint64_t cpu_ms);
