/* Holds a session on a thread of this process, as a server does for its callers. A session is a
 * container that stays alive on a channel, and here it ends when this process does. */
#pragma once

#include "broker/run/run.h"

struct holder_thread;

/* Returns once the session is ready, with the object that describes it. The thread opens the
 * broker's store for itself, and copies the broker's caller. Whatever the request points to must
 * last until holder_thread_join, which must follow whatever the result. */
int holder_thread_start(const struct broker *broker, const struct run_request *request,
                        bool binds_ports, struct holder_thread **out, json_t **description,
                        struct error *err);
/* Asks the session to end, and does not wait. */
void holder_thread_cancel(struct holder_thread *thread);
/* Returns NULL while the session's container is alive. After that, returns the id of the session's
 * last entry, which is in the log once the thread has ended. */
const char *holder_thread_end_id(const struct holder_thread *thread);
bool holder_thread_has_ended(const struct holder_thread *thread);
/* Ends the session if it is still live, waits until its end is in the log, and frees the thread.
 * `held` may point to NULL. */
void holder_thread_join(struct holder_thread **held);
