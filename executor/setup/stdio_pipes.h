/* Makes the pipes of a containerised command's stdin, stdout and stderr, and copies the caller's
 * input into them and the output out of them. Each pipe has a thread of its own, so a caller who
 * stops reading slows down the command, and never the thread that enforces the limits. */
#pragma once

#include "base/threads.h"
#include "executor/engine.h"

struct stdio_pipes {
    bool opened;                 /* A zeroed struct may be closed without having been opened. */
    int inner[1 + EXEC_STREAMS]; /* the command's ends; the last is -1 if it has no such pipe */
    int stop;                    /* turns readable when the command has ended */
    /* This turns readable if stdin cannot be read or copied. The command must not mistake that for
     * the end of its input, so its pipe stays open until `stop`. */
    int stdin_failed;
    /* A pump copies from a descriptor to `sink`, and for stdin also to `to`. */
    struct pump {
        int from;
        int to;
        const struct stdio_pipes *pipes;
        const struct sink *sink;
        struct error failure;
        struct thread thread;
    } pumps[1 + EXEC_STREAMS];
};

/* Makes the pipes and starts their threads. Call stdio_pipes_close whatever the result. */
int stdio_pipes_open(struct stdio_pipes *pipes, const struct exec_request *request,
                     struct error *err);
/* Closes the broker's copies of the command's ends, once those ends have been sent to the init. */
void stdio_pipes_close_inner(struct stdio_pipes *pipes);
/* Stops feeding stdin, and waits until the sinks have all that has been written so far. A pump's
 * `from` stays open only if some process can still write to it. */
void stdio_pipes_finish(struct stdio_pipes *pipes);
/* Calls stdio_pipes_finish, and closes the pipes. */
void stdio_pipes_close(struct stdio_pipes *pipes);
