/* Keeps the sessions that a server has started for its callers, and the tunnels that lead to the
 * ports of sessions. A session is a container that stays alive for many commands. Both end when
 * their caller's token is revoked, and when the server stops. */
#pragma once

#include <sys/queue.h>

#include "broker/core/session_registry.h"
#include "broker/http/caller_quotas.h"
#include "broker/run/run.h"

/* Initialise the mutex, and zero the rest. */
struct held_sessions {
    pthread_mutex_t mutex;
    LIST_HEAD(, held_session) sessions;
    LIST_HEAD(, tunnel) tunnels;
};

/* Starts the session that `document` asks for, and returns once it is ready. `terms` are the
 * operator's settings, and `cancel_fd` can end the wait. */
int held_sessions_start(struct held_sessions *all, const struct broker *broker,
                        struct account *account, json_t *document, const struct run_request *terms,
                        int cancel_fd, json_t **description, struct error *err);

/* A connection that has been upgraded from HTTP, and is relayed to a session's port. */
struct tunnel {
    LIST_ENTRY(tunnel) link;
    struct live_session session;
    uint16_t port;
    struct claim request; /* The tunnel counts as an open request, and retains its account. */
    int relay;            /* is from session_connect, or is -1 */
    /* Under TLS, the server may still have bytes to send when the relay has ended. This then turns
     * readable once it has sent them. Otherwise it is -1. */
    int sent_all;
    void (*close)(void *connection);
    void *connection;
};

/* `held` may point to NULL. */
void tunnel_free(struct tunnel **held);
/* Takes ownership of the tunnel, and has the session's holder relay `socket`. */
void held_sessions_add_tunnel(struct held_sessions *all, const struct broker *owner,
                              struct tunnel *tunnel, int socket);

/* Frees what has ended, and ends what belongs to a revoked token, or everything if `ends_all` is
 * set. Returns how many sessions and tunnels are left. */
size_t held_sessions_sweep(struct held_sessions *all, bool ends_all);
