/* Holds the state of a running container that is the same under every engine, and pauses, resumes
 * and stops the container. Each engine's own struct begins with a struct container. */
#pragma once

#include <pthread.h>

#include "executor/cgroup/cgroup.h"
#include "executor/setup/machine_files.h"
#include "executor/supervise/disk_usage.h"
#include "executor/supervise/init_client.h"

struct container {
    /* The engine sets these fields before it calls container_open. */
    const struct engine *engine;
    struct container_spec spec;
    /* Runs after the init's socket has closed, and returns once no process is left. */
    void (*reap)(struct container *container);
    /* Turns the output of a container that never became ready into an error. */
    int (*explain_start_failure)(const char *output, struct error *err);

    struct cgroup *cgroup;  /* The engine sets this field, and container_close frees it. */
    bool ran_out_of_memory; /* `reap` sets this field if it knows more than the cgroup does. */
    int error_fd;           /* a file in memory that is the stderr of the engine and the init */
    struct disk_usage quota;
    struct buffer made_in_home; /* see executor/setup/mounts_in_home.h */
    struct machine_files machine;

    pthread_mutex_t mutex; /* guards the remaining fields, and every call on `init` */
    struct init_client init;
    bool running;
    bool has_command;
    unsigned pause_count;
    pid_t thawer; /* see cgroup_start_thawer; 0 until the first pause, and -1 if there is none */
    int thawer_pipe;

    /* The remaining fields are for a session. */
    atomic_uint command_count;
    struct disk_usage quota_at_start; /* is copied for the count before each seal */
    char found_excess[256];           /* is what such a count found, for the watchdog to act on */
};

/* Prepares what a container needs before its first process starts. Call container_close afterwards,
 * whatever the result. */
int container_open(struct container *container, struct error *err);
/* Takes ownership of the socket to an init that the engine has started. */
void container_attach(struct container *container, int control);

/* These functions are `engine.pause` and `engine.resume`. A pause of a paused container also stops
 * any process that has woken itself. */
void container_pause(struct container *container);
void container_resume(struct container *container);

/* Ends the process that would thaw the container, unless it is paused. That process is a fork of
 * the broker, and would keep old copies of the broker's memory for as long as a session lasts. */
void container_release_thawer(struct container *container);

/* Ends every process in the container, and waits until all are gone. */
void container_stop(struct container *container);
/* Stops the container, and frees everything in the struct. */
void container_close(struct container *container);
