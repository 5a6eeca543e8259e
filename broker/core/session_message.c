/* The JSON travels in a file in memory, so that a message may be of any size. */
#include "broker/core/session_message.h"

#include "artifacts/receipt/json_values.h"
#include "executor/init/protocol.h"

static int report_lost(struct error *err)
{
    return error_set_code(
        err, ERROR_CONFLICT, ECONNRESET,
        "the session ended, or the process that held it died; the channel has its last "
        "sealed state");
}

int session_message_send(int socket, json_t *message, const int *fds, size_t count,
                         struct error *err)
{
    json_auto_t *owned = message;
    OWNED_BUFFER text = {0};
    if (value_dump(owned, JSON_COMPACT, &text, err) < 0)
        return -1;
    OWNED_FD file = io_memory_file(text.data, text.size);
    int all[1 + SESSION_MESSAGE_FDS] = {file};
    for (size_t i = 0; i < count; i++)
        all[1 + i] = fds[i];
    if (file >= 0 && init_send(socket, "", 1, all, 1 + count))
        return 0;
    return errno == EPIPE || errno == ECONNRESET
               ? report_lost(err)
               : error_errno(err, errno, "cannot reach the session");
}

void session_message_send_error(int socket, const struct error *failure)
{
    session_message_send(socket,
                         json_pack("{so si si}", "error", value_from_bytes(failure->message),
                                   "kind", (int)failure->kind, "code", failure->code),
                         NULL, 0, &(struct error){0});
}

static int read_error(const json_t *message, struct error *err)
{
    OWNED_BUFFER text = {0};
    value_to_bytes(json_object_get(message, "error"), &text);
    error_record(err, (enum error_kind)value_number(message, "kind"), "%s", buffer_text(&text));
    err->code = (int)value_number(message, "code");
    return -1;
}

int session_message_receive(int socket, json_t **message, int *fds, struct error *err)
{
    int all[1 + SESSION_MESSAGE_FDS] = {-1, -1, -1, -1, -1};
    ssize_t size;
    /* A peer that leaves with a message unread resets the socket, but its own messages stay. */
    while ((size = init_receive(socket, &(char){0}, 1, all, fds ? COUNT_OF(all) : 1, 0)) < 0 &&
           (errno == EINTR || errno == ECONNRESET))
        ;
    OWNED_FD file = all[0];
    if (fds)
        memcpy(fds, all + 1, SESSION_MESSAGE_FDS * sizeof *fds);
    if (size <= 0)
        return report_lost(err);
    OWNED_BUFFER text = {0};
    struct sink sink = sink_to_buffer(&text);
    if (lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, errno, "cannot read the session's message");
    if (io_drain(file, UINT64_MAX, &sink, err) < 0 ||
        value_parse(buffer_text(&text), text.size, 0, message, NULL, err) < 0)
        return -1;
    return json_object_get(*message, "error") ? read_error(*message, err) : 0;
}

int session_message_begin(const struct broker *broker, const struct live_session *session,
                          json_t *request, const int *fds, size_t count, struct error *err)
{
    json_auto_t *owned = request;
    value_set(&owned, "session", json_string(session->id));
    OWNED_FD connection = session_registry_connect(broker, session, err);
    if (connection < 0 || session_message_send(connection, TAKE(owned), fds, count, err) < 0)
        return -1;
    return fd_take(&connection);
}

int session_message_call(const struct broker *broker, const struct live_session *session,
                         json_t *request, struct error *err)
{
    OWNED_FD connection = session_message_begin(broker, session, request, NULL, 0, err);
    json_auto_t *answer = NULL;
    return connection < 0 ? -1 : session_message_receive(connection, &answer, NULL, err);
}

json_t *session_message_bytes(const struct buffer *bytes)
{
    return bytes->failed ? NULL : value_from_base64(buffer_text(bytes), bytes->size);
}

int session_message_read_bytes(const json_t *message, const char *key, struct buffer *to,
                               struct error *err)
{
    return base64_decode(value_text(message, key), to) ? 0 : error_memory(err);
}
