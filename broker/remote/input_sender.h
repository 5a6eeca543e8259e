/* Sends stdin and terminal sizes to a command that runs in a session on a server, as they arrive.
 * It has a thread and a connection of its own, because the command's output is read meanwhile. */
#pragma once

#include "base/threads.h"
#include "broker/remote/connection.h"

/* Zeroed, this has not been started. */
struct input_sender {
    struct remote remote; /* shares everything but its `http` with the original */
    const struct run_request *request;
    const char *id;
    int stop_fd;
    struct thread thread;
    bool has_failed;
    struct error failure;
};

/* Does nothing unless the request streams its stdin. If input cannot be sent, the run `id` is
 * cancelled, so that it does not go on with part of its input. */
int input_sender_start(struct input_sender *sender, const struct remote *remote,
                       const struct run_request *request, const char *id, struct error *err);
void input_sender_stop(struct input_sender *sender);
/* Stops the sender, and fails if input was lost. */
int input_sender_finish(struct input_sender *sender, struct error *err);
