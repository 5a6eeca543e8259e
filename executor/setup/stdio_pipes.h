/* The command's stdio: three pipes, each served by a thread, so that a caller who stops reading
 * slows the command down and never the watchdog. */
#pragma once

#include "base/threads.h"
#include "executor/engine.h"

struct pipes {
    int inner[3]; /* the command's ends */
    struct pump {
        int from;
        int to; /* for stdin; the other two have a sink */
        const struct sink *sink;
        struct thread thread;
    } pumps[3];
};

/* pipes_close follows, whatever the result. */
int pipes_open(struct pipes *pipes, const struct job *job, struct error *err);
/* After the fork: lets go of the command's ends, and starts the threads. */
int pipes_start(struct pipes *pipes, struct error *err);
/* Once no process of the job is left: waits until the sinks have had all its output. */
void pipes_close(struct pipes *pipes);
