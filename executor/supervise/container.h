/* A launched container, as seen through its init. */
#pragma once

#include "executor/cgroup/cgroup.h"
#include "executor/init/protocol.h"

struct container {
    int control;
    int views[INIT_VIEWS]; /* -1 until the init is ready, and always for a guest */
    const struct cgroup *cgroup;
    /* Ends whatever the engine started, and returns once no process of it is left. */
    void (*finish)(struct container *container);
    void *context;

    pid_t thawer; /* see cgroup_start_thawer; 0 until the first pause, and -1 if there is none */
    int thawer_pipe;

    bool ready;
    bool paused;
    bool over;                 /* the init has had its last word, or is gone */
    struct init_report report; /* that word; its `news` is 0 if there was none */
    uint64_t unnamed;          /* what a guest last said */
    bool counting;
    bool ran_out_of_memory;
};

/* Takes `control`. container_end must follow. */
void container_adopt(struct container *container, int control, const struct cgroup *cgroup,
                     void (*finish)(struct container *), void *context);
/* Takes in what the init has to say, once `control` is readable, and returns it or 0. */
enum init_news container_listen(struct container *container);

void container_go(const struct container *container); /* lets the command start */
/* Pausing again stops whatever has woken itself meanwhile. */
void container_pause(struct container *container);
void container_resume(struct container *container);

/* For a guest, whose /proc is out of sight: the size of the deleted files that it holds. Unless it
 * is paused, that is an earlier figure, and a new one is asked for. */
uint64_t container_unnamed(struct container *container);

/* On return, no process of the container is left. */
void container_end(struct container *container);
