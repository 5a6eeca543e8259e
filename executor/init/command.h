/* Reads a command that the broker has sent to the init (the container's PID 1), and starts it as a
 * child of the init, under the restrictions that apply to commands only. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "executor/init/protocol.h"

struct command {
    struct init_command header;
    char **argv;
    char **environment;
    const char *cwd;
    rlim_t tag;    /* marks the processes of a session's command, or is 0; see children.h */
    void *mapping; /* holds the strings */
    size_t mapping_size;
};

/* Reads the file that INIT_EXEC_COMMAND describes. */
struct command command_read(int file);
void command_free(struct command *command);

/* Starts the command in the init's present folder, with these descriptors as its stdin, stdout,
 * stderr and result. Returns its pid, or -1 with errno set. `setup` gets a socket that turns
 * readable when command_finish_setup can be called without waiting. */
pid_t command_start(const struct init_spec *spec, const struct command *command,
                    const int stdio[static 4], int *setup);
/* Begins to answer the command's intercepted system calls (see intercept.h), and closes `setup`. */
void command_finish_setup(const struct init_spec *spec, int *setup);
