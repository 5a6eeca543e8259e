/* Runs a command of a session on a thread of its own, and keeps its new output for the model to
 * read. A session is a container that stays alive for many commands. The command is an ordinary
 * run, so it is sealed and signed when it ends.
 *
 * Only one thread at a time may call these functions on a command. */
#pragma once

#include "base/threads.h"
#include "broker/core/idempotency.h"
#include "broker/mcp/unread_output.h"
#include "broker/service/run_request_json.h"
#include "broker/service/store_pool.h"

/* A command goes through these stages in order, and skips some if it fails. */
enum background_stage {
    BACKGROUND_STARTING,
    BACKGROUND_RUNNING,
    BACKGROUND_SEALING,
    BACKGROUND_ENDED,
};

struct background_stream {
    struct background_command *command;
    struct sink sink;
    struct unread_output unread;
};

struct background_command {
    /* The caller fills in the request before the start. It is freed when the command ends. */
    struct parsed_request parsed;
    struct reserved_id reserved_id; /* has the id that the command's entry will get */
    struct buffer line; /* the start of the shell command, by which the model recognises it */
    bool was_reported;  /* The model has been told how the command ended. */

    /* These may be read once the command has ended. A command that has failed has no entry. */
    bool has_failed;
    struct error failure;
    struct entry entry;

    /* The rest belongs to background_command.c. */
    struct thread thread;
    struct store_pool *stores;
    struct caller caller;
    int cancel_fd;
    int changed_fd; /* turns readable when there is new output, or a new stage */
    pthread_mutex_t mutex;
    enum background_stage stage;
    struct background_stream streams[2];
};

#define OWNED_BACKGROUND_COMMAND OWNED(background_command_free) struct background_command

struct background_command *background_command_new(struct error *err);
/* Stops the command if it still runs. `owner` may point to NULL. */
void background_command_free(struct background_command **owner);

/* Returns once the command has been handed to the session, or has failed. The command runs for the
 * broker's caller, with a store from the pool. */
int background_command_start(struct background_command *command, const struct broker *broker,
                             struct store_pool *stores, struct error *err);
/* Kills the command's processes, and waits until its entry is in the log. */
void background_command_stop(struct background_command *command);
bool background_command_has_ended(struct background_command *command);

/* Waits until the command has ended, the time is over or `cancel_fd` is readable. With
 * `for_output`, unread output ends the wait too. If the command is being sealed at that moment, the
 * seal is waited for, so that a command that has exited is never said to run. */
void background_command_await(struct background_command *command, bool for_output, uint64_t ms,
                              int cancel_fd);

struct background_output {
    struct buffer text[2]; /* stdout and stderr */
    uint64_t dropped;      /* bytes, of both streams */
    bool is_last;          /* The command has ended, so no more output will come. */
};

#define OWNED_BACKGROUND_OUTPUT OWNED(background_output_free) struct background_output

void background_output_free(struct background_output *output);
/* Moves the unread output into a zeroed `output`. */
void background_command_read(struct background_command *command, struct background_output *output);
