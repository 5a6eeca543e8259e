/* A launched container, as seen through its init. */
#pragma once

#include "executor/cgroup.h"
#include "executor/init/protocol.h"

struct container {
    pid_t monitor; /* our child, which outlives the init */
    int control;
    int views[INIT_VIEWS]; /* -1 until the init is ready */
    const struct cgroup *cgroup;
    bool ready;
    bool paused;
    bool over;                 /* the init has had its last word, or is gone */
    struct init_report report; /* that word; its `news` is 0 if there was none */
};

/* Takes `control`. container_end must follow. */
void container_adopt(struct container *container, pid_t monitor, int control,
                     const struct cgroup *cgroup);
/* Takes in what the init has to say, once `control` is readable, and returns it or 0. */
enum init_news container_listen(struct container *container);

/* Pausing again stops whatever has woken itself meanwhile. */
void container_pause(struct container *container);
void container_resume(struct container *container);

/* On return, no process of the container is left. */
void container_end(struct container *container);
