/* Sends and receives the messages between the process that holds a session (a container that stays
 * alive for many commands) and the processes that use it. Both sides belong to the store's owner.
 *
 * A message is a JSON object, and may carry descriptors. The first message of a connection has the
 * session's id under "session", and one of these requests under "op":
 *
 *   check     asks whether the texts that a command would sign hold one of the session's secrets
 *   exec      runs a command, and is answered with its outcome; then follow
 *     cancel    optionally, before that answer
 *     seal      stores the session's files, and is answered with their trees, or with "too_late"
 *     sealed    says that an entry with those trees is now the channel's head
 *   put       copies stored files into the live outbox, and removes the paths that it lists,
 *             unless it names an "expected" file that the outbox no longer has
 *   connect   relays a socket to a published port, until either side closes
 *   stop      ends the session
 *
 * The sender of "seal" and of "put" has the channel's lock, so that these requests take turns. */
#pragma once

#include "broker/core/session_registry.h"

enum {
    SESSION_MESSAGE_FDS = 4,
};

/* Takes ownership of `message`. */
int session_message_send(int socket, json_t *message, const int *fds, size_t count,
                         struct error *err);
/* Sends an answer that makes the other side's session_message_receive fail with this error. */
void session_message_send_error(int socket, const struct error *failure);
/* Waits for a message. `fds` is NULL, or has SESSION_MESSAGE_FDS elements that are -1. If the other
 * side is gone, this fails with the code ECONNRESET. */
int session_message_receive(int socket, json_t **message, int *fds, struct error *err);

/* Connects to the holder, and sends `request` with the session's id added. Takes ownership of the
 * request, and returns the connection or -1. */
int session_message_begin(const struct broker *broker, const struct live_session *session,
                          json_t *request, const int *fds, size_t count, struct error *err);
/* Makes a request whose answer says only that it succeeded. */
int session_message_call(const struct broker *broker, const struct live_session *session,
                         json_t *request, struct error *err);

/* These functions convert any bytes, such as a list of strings, to and from a message's member. */
json_t *session_message_bytes(const struct buffer *bytes);
int session_message_read_bytes(const json_t *message, const char *key, struct buffer *to,
                               struct error *err);
