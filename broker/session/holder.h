/* Holds a session, which is a container that stays alive on a channel for many commands. The holder
 * starts the container, serves the processes that use it (see broker/core/session_message.h), and
 * ends it.
 *
 * A session is one long run. That run's entry is the session's end, and its intent is what lets the
 * next process clean up if the holder dies. The session's start and each of its commands are
 * entries of their own, which go into the log while that run is under way.
 *
 * Invariants:
 *  - No command runs before the start is in the log.
 *  - The live outbox is the channel's head plus what the code has written since the last seal.
 *  - The container does not outlive the holder's process. */
#pragma once

#include "broker/run/run.h"

struct holder_settings {
    /* This has `starts_session` set. Its `cancel_fd` ends the session, as a stop would. */
    const struct run_request *request;
    bool binds_ports; /* Published ports listen on this host's loopback. */
    /* The process exits when the holder returns. `session stop` then waits for that exit. */
    bool owns_process;
    /* This is called once the start is in the log, with the object that describes the session. */
    void (*on_ready)(void *context, json_t *description);
    /* If this is set, it is called once the container has ended, before any command learns of that.
     * `end_id` is the id that the session's last entry will have. */
    void (*on_ending)(void *context, const char *end_id);
    void *context;
};

/* Returns when the session has ended and its end is in the log, or when it has failed to start. The
 * broker's reserved id, if it has one, becomes the session's id. */
int holder_run(const struct broker *broker, const struct holder_settings *settings,
               struct error *err);
