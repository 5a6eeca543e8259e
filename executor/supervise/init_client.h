/* Talks to a container's init (PID 1) from outside the container. It describes the container, sends
 * the command, asks for pauses and ends the init, and it keeps what the init has reported, such as
 * how the command ended. executor/init/protocol.h defines the messages. These functions take no
 * lock. */
#pragma once

#include <stdatomic.h>

#include "executor/engine.h"
#include "executor/init/protocol.h"

struct init_client {
    const struct container_spec *spec;
    int control;
    int views[INIT_VIEWS]; /* -1 until the init is ready, and always under gVisor */
    atomic_bool ready;
    atomic_bool ended;         /* The init has sent its final report, or is gone. */
    struct init_report report; /* the final report, whose `type` is 0 if none came */

    bool paused;   /* by INIT_PAUSE */
    bool counting; /* An INIT_COUNT has not been answered yet. */
    uint64_t deleted_bytes;

    bool wants_space; /* An INIT_WANTS_SPACE has not been answered yet. */
    uint64_t wanted_bytes;
    bool wants_memory; /* `wanted_bytes` is for a memfd, and not for the disk. */
};

/* Sends the messages that describe the container. `error_fd` may be -1. Fails with errno set. */
bool init_client_describe(int control, struct init_spec init_spec,
                          const struct container_spec *spec, int error_fd);
/* Takes ownership of `control`, which may be -1. */
void init_client_open(struct init_client *init, const struct container_spec *spec, int control);
/* Reads one report if any is waiting, and returns its type or 0. */
enum init_report_type init_client_receive(struct init_client *init);

/* Sends the command, with the descriptors that become its stdio. `socket` is the init's end of
 * the command's own socket in a session, and is otherwise -1. Fails with errno set. */
bool init_client_exec(const struct init_client *init, const struct exec_request *request,
                      const int stdio[static 4], int socket);
/* Sets the outcome's status and returns true, if the report says that the command ended by itself.
 */
bool init_client_read_exit(const struct init_report *report, struct exec_outcome *outcome);
void init_client_pause(struct init_client *init);
void init_client_resume(struct init_client *init);
/* Returns the size of the open deleted files under gVisor, whose /proc the host cannot read. Unless
 * the container is paused, the figure is from an earlier count, and a new count is requested. */
uint64_t init_client_deleted_bytes(struct init_client *init);

void init_client_answer_space(struct init_client *init, bool granted);

/* Ends the init and closes the descriptors. If the init was ready and sent its views, every process
 * in the container is gone on return. If the init was never ready, it will start no command. */
void init_client_close(struct init_client *init);
