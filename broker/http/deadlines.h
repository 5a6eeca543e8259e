/* Closes the connections of clients that are too slow. libmicrohttpd's own timeout is not enough.
 * It is reset by every byte, so a trickling client could keep a thread for ever, and it keeps
 * running while the server itself is working.
 *
 * struct deadlines holds all connections, and struct deadline is the state of one. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "broker/http/caller_quotas.h"

struct deadline;

/* Initialise the mutex, and zero the rest. */
struct deadlines {
    pthread_mutex_t mutex;
    LIST_HEAD(, deadline) all;
    size_t count; /* This counts the connections that have not been closed. */
};

size_t deadlines_count(struct deadlines *deadlines);
/* Closes each connection that is overdue, or that is transferring data for a revoked token. */
void deadlines_sweep(struct deadlines *deadlines);

/* Adds a connection, and returns NULL if memory runs out. If there are then more than `limit`, the
 * connection that has been unprotected longest is closed, so that idle connections shut nobody
 * out. */
struct deadline *deadlines_add(struct deadlines *deadlines, int socket, uint64_t idle_timeout_ms,
                               size_t limit);
void deadline_remove(struct deadline *deadline);

/* Keeps deadlines_add from closing the connection, because its request counts against `account`.
 * `account` is NULL for a cluster's worker, and for a tunnel. */
void deadline_protect(struct deadline *deadline, const struct account *account);
/* Makes each sweep call the interrupt, and write to the eventfd `cancel_fd` if that fails. */
void deadline_notify(struct deadline *deadline, struct store_interrupt interrupt, int cancel_fd);
/* Undoes deadline_protect and deadline_notify. */
void deadline_end_request(struct deadline *deadline);

/* Gives the client the full timeout from now. */
void deadline_restart(struct deadline *deadline);
/* Extends the deadline for bytes that were transferred, to at most the full timeout from now. */
void deadline_credit(struct deadline *deadline, uint64_t bytes);
/* The deadline is paused while the server, and not the client, is the one that is working. */
void deadline_pause(struct deadline *deadline);
void deadline_resume(struct deadline *deadline);
