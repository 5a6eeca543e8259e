/* Operates the container of a session, which stays alive for many commands. These functions work
 * the same under every engine, on a container whose spec has `session_ms`.
 *
 * One thread calls session_container_await and then session_container_watch. While it watches, any
 * number of other threads may call the remaining functions. They may also call them afterwards,
 * until the engine destroys the container. */
#pragma once

#include "executor/engine.h"

/* Waits until the container can take commands. */
int session_container_await(struct container *container, struct error *err);
/* Enforces the limits until one is exceeded, the lifetime is over or `cancel_fd` turns readable.
 * Then ends every process, and fills in a zeroed outcome for the container as a whole. */
int session_container_watch(struct container *container, int cancel_fd,
                            struct exec_outcome *outcome, struct error *err);

enum {
    SESSION_CONTAINER_ENDED = 1,
};

/* Runs one command, and fills in a zeroed outcome. A timeout or a cancel kills that command's own
 * processes. Otherwise the processes that it leaves keep running, and what they write is dropped.
 * Returns SESSION_CONTAINER_ENDED if the container has ended or is about to, in which case the
 * status comes from session_container_watch. */
int session_container_exec(struct container *container, const struct exec_request *request,
                           struct exec_outcome *outcome, struct error *err);
/* Returns a socket that leads to a port of the container's loopback, or -1 with errno set. If
 * nothing listens on the port, the socket is closed from the other side. */
int session_container_connect(struct container *container, uint16_t port);

/* Says how firmly a container is paused. */
enum pause_kind {
    PAUSE_FREEZER,    /* by a cgroup freezer, which the code cannot undo */
    PAUSE_SIGNALS,    /* by SIGSTOP, which hostile code can undo */
    PAUSE_INCOMPLETE, /* Some process was seen running. */
    PAUSE_ENDED,      /* No process is left, or none will be. */
};

const char *session_container_pause_name(enum pause_kind kind);
/* Pauses the container, and waits a while for the pause to hold. Call `engine.resume` afterwards,
 * whatever the result. */
enum pause_kind session_container_pause(struct container *container);
/* Returns how firmly a paused container is paused now. */
enum pause_kind session_container_check_pause(struct container *container);
/* Counts the volume of a paused container, and returns whether it is within the limits. If it is
 * not, the container is about to end. `stat_tree` is the volume's, or NULL. */
bool session_container_fits(struct container *container, const struct stat_tree *stat_tree);
/* Returns whether the volume of a paused container would be within the limits after this change. */
bool session_container_has_room(const struct container *container, const struct dir_usage *added,
                                const struct dir_usage *freed);
/* Lists the mount points that Outseal has made in home, as paths that are relative to home. */
void session_container_list_mount_points(struct container *container, struct buffer *paths);
