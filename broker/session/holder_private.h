/* Declares the state that the threads of a session's holder share. holder.h says what a holder is.
 *
 * holder.c starts and ends the session, and its thread enforces the limits in between.
 * holder_listen.c accepts connections, and gives each a thread. Those threads run commands
 * (holder_command.c), store and add files (holder_files.c), and relay ports (holder_ports.c). */
#pragma once

#include "base/os/socket_relay.h"
#include "base/threads.h"
#include "broker/core/session_message.h"
#include "broker/run/run_private.h"
#include "broker/session/holder.h"

struct holder {
    struct run run; /* must be first, because its address is cast to the holder's */
    struct entry end;
    struct run_request request;
    struct broker broker;         /* has no reserved id */
    const struct broker *starter; /* signs the start */
    const struct holder_settings *settings;
    struct entry_link start; /* Only the id is set. */
    struct session_claim claim;
    struct container *container;
    uint64_t most_bytes; /* the most that any tree can hold within the quota */

    int listener;
    int port_listeners[SESSION_MAX_PORTS]; /* each is -1 if no port is bound */
    struct thread listener_thread;

    /* Each of these descriptors turns readable once, in this order. */
    int stop_fd;  /* The container is to end. */
    int ended_fd; /* It has ended, and the next three fields say how. */
    int abort_fd; /* The holder waits no longer for the processes that use it. */
    struct exec_outcome ending;
    bool has_failed;
    struct error failure;

    /* Whoever uses the store, the working copies or the network log must have this mutex. */
    pthread_mutex_t store_mutex;

    pthread_mutex_t mutex; /* guards the remaining fields */
    pthread_cond_t changed;
    const char *reason; /* why the session ends, or NULL */
    bool has_ended;     /* This is set just before `ended_fd` turns readable. */
    unsigned connection_count;
    unsigned relay_count;
    uint64_t last_used_ms;
};

/* Ends the container. The first reason that is given goes into the session's last entry. */
void holder_stop(struct holder *holder, const char *reason);

/* Starts the thread that accepts connections and notices when the session is idle. */
int holder_listen_start(struct holder *holder, struct error *err);
/* After the container has ended, lets the commands finish their seals, and ends every thread. */
void holder_listen_finish(struct holder *holder);
/* Waits until the container has ended, after which `ending` and `failure` may be read. */
void holder_await_end(struct holder *holder);
/* Waits for a connection's next message, unless the holder has stopped waiting. */
int holder_receive(const struct holder *holder, int connection, json_t **message, int *fds,
                   struct error *err);

/* Each of these functions serves one request, and answers it if it succeeds. */
typedef int holder_handler(struct holder *holder, int connection, const json_t *message, int *fds,
                           struct error *err);
holder_handler holder_check, holder_exec, holder_put, holder_connect;

/* Stores the files after a command that had this outcome, and answers its "seal". Returns once the
 * other side has said that its entry is in the log, or has gone. */
int holder_seal(struct holder *holder, int connection, struct exec_outcome outcome,
                struct error *err);
/* Makes the next scan of the working copies compare them with the parent of this entry. */
int holder_follow_parent(struct holder *holder, const struct entry *next, struct error *err);
/* Copies a command's inputs into the inbox, and lists their names in `names`. */
int holder_add_inputs(struct holder *holder, const struct digest *inbox, struct buffer *names,
                      struct error *err);
void holder_remove_inputs(struct holder *holder, const struct buffer *names);

/* Binds the published ports, and returns the array that describes them, or NULL. */
json_t *holder_open_ports(struct holder *holder, struct error *err);
/* Copies between a socket and a port of the container, until both have finished. `watched` is a
 * connection whose end stops the copying, or is -1. */
int holder_relay(struct holder *holder, struct relay_end outer, uint16_t port, int watched,
                 struct error *err);
