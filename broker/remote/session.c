/* Starts, lists and stops the sessions of a server, and opens tunnels to their ports. */
#include <sys/socket.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/socket_relay.h"
#include "base/threads.h"
#include "broker/channel/ref.h"
#include "broker/remote/connection.h"
#include "broker/session/session_control.h"

enum {
    UPGRADE_TIMEOUT_S = 60,
    MAX_HEAD_BYTES = 16 * 1024,
};

/* Appends the path of the channel's session, or of one of its ports if `port` is not 0. */
static int append_target(struct buffer *target, const char *channel, uint16_t port,
                         struct error *err)
{
    connection_append(target, "/v1/channels/", channel);
    buffer_printf(target, "/session");
    if (port)
        buffer_printf(target, "/ports/%u", port);
    return channel_check_name(channel, err) < 0 ? -1 : buffer_check(target, err);
}

int remote_session_check_port(const struct broker *broker, const char *channel, uint16_t port,
                              json_t **description, struct error *err)
{
    OWNED_BUFFER target = {0};
    if (append_target(&target, channel, port, err) < 0 ||
        connection_get_json(remote_of(broker), target.data, description, err) < 0)
        return -1;
    return entry_id_is_valid(value_text(*description, "id"))
               ? 0
               : connection_distrust("its answer has no id", err);
}

int remote_session_describe(const struct broker *broker, const char *channel, json_t **description,
                            struct error *err)
{
    return remote_session_check_port(broker, channel, 0, description, err);
}

int remote_session_list(const struct broker *broker, json_t **descriptions, struct error *err)
{
    json_auto_t *page = NULL;
    if (connection_get_json(remote_of(broker), "/v1/sessions", &page, err) < 0)
        return -1;
    *descriptions = json_incref(json_object_get(page, "items"));
    return json_is_array(*descriptions) ? 0 : connection_distrust("its list is malformed", err);
}

int remote_session_start(struct broker *broker, const struct run_request *request,
                         json_t **description, struct error *err)
{
    struct remote *remote = remote_of(broker);
    OWNED_WRITE_REQUEST post = {0};
    OWNED_ENTRY start = {0};
    buffer_printf(&post.target, "/v1/sessions");
    if (connection_write_request(remote, request, &post.json, err) < 0)
        return -1;
    if (write_request_send(remote, &post, err) < 0)
        return connection_hide_typed_secret(request, err);
    if (write_request_confirm(remote, &post, &start, err) < 0 ||
        remote_session_describe(broker, request->channel, description, err) < 0)
        return -1;
    if (strcmp(value_text(*description, "id"), start.self.id) != 0)
        return error_set(err, ERROR_CONFLICT, "the session %s has ended already", start.self.id);
    return 0;
}

int remote_session_stop(const struct broker *broker, const char *channel, struct entry *end,
                        struct error *err)
{
    json_auto_t *session = NULL;
    OWNED_BUFFER target = {0};
    OWNED_CALL call = {.method = "POST", .body = &(struct buffer){0}, .waits = true};
    if (remote_session_describe(broker, channel, &session, err) < 0)
        return -1;
    append_target(&target, channel, 0, err);
    buffer_printf(&target, "/stop?id=%s", value_text(session, "id"));
    if (buffer_check(&target, err) < 0 ||
        connection_call(remote_of(broker), &call, target.data, NULL, err) < 0)
        return -1;
    json_auto_t *made = http_answer_json(&call, JSON_ALLOW_NUL);
    if (!entry_id_is_valid(value_text(made, "id")))
        return connection_distrust("its answer has no id", err);
    if (ref_resolve(broker, value_text(made, "id"), end, err) < 0)
        return -1;
    const json_t *signed_for = json_object_get(end->request, "session");
    if (strcmp(value_text(signed_for, "id"), value_text(session, "id")) != 0 ||
        strcmp(value_text(signed_for, "event"), "end") != 0 || strcmp(end->channel, channel) != 0)
        return connection_distrust("its receipt is not for the end of that session", err);
    return remote_prefetch_entry(broker, end, err);
}

struct remote_tunnel {
    struct relay_end server; /* Its context is a struct http, which the tunnel owns. */
    int socket;
    int owner; /* Its other end is what remote_session_connect returned. */
};

static void tunnel_free(struct remote_tunnel **held)
{
    struct remote_tunnel *tunnel = TAKE(*held);
    if (!tunnel)
        return;
    http_close((struct http *[]){tunnel->server.context});
    fd_close(&tunnel->socket);
    fd_close(&tunnel->owner);
    free(tunnel);
}

/* The reply is read a byte at a time, since whatever follows its head is the tunnel's. */
static int upgrade(const struct remote *remote, const struct relay_end *server, const char *target,
                   struct error *err)
{
    const char *authority = strstr(remote->base.data, "//") + strlen("//");
    int authority_size = (int)strcspn(authority, "/");
    const char *token = remote->settings.token;
    OWNED_BUFFER text = {0};
    buffer_printf(&text,
                  "GET %s%s HTTP/1.1\r\nHost: %.*s\r\n%s%s%s"
                  "Connection: Upgrade\r\nUpgrade: " SESSION_TUNNEL_PROTOCOL "\r\n\r\n",
                  authority + authority_size, target, authority_size, authority,
                  token ? "Authorization: Bearer " : "", token ?: "", token ? "\r\n" : "");
    if (buffer_check(&text, err) < 0)
        return -1;
    if (http_transfer_bytes(server->context, true, text.data, text.size) != (ssize_t)text.size)
        return error_set(err, ERROR_SYSTEM, "cannot send the request for a tunnel");

    char head[MAX_HEAD_BYTES] = "";
    for (size_t size = 0; size < 4 || memcmp(head + size - 4, "\r\n\r\n", 4) != 0;) {
        ssize_t got = size + 1 < sizeof head
                          ? http_transfer_bytes(server->context, false, head + size, 1)
                          : 0;
        if (got == 0 ||
            (got < 0 && (errno != EAGAIN || !io_await(server->fd, UPGRADE_TIMEOUT_S * 1000))))
            return error_set(err, ERROR_SYSTEM,
                             "the server did not answer the request for a tunnel");
        size += got > 0;
    }
    if (strncmp(head, "HTTP/1.1 101 ", strlen("HTTP/1.1 101 ")) == 0)
        return 0;
    return error_set(err, ERROR_SYSTEM,
                     "the server answered '%.*s' and opened no tunnel; a proxy in front of it must "
                     "pass on the header Upgrade",
                     (int)strcspn(head, "\r\n"), head);
}

static void *relay(void *context)
{
    OWNED(tunnel_free) struct remote_tunnel *tunnel = context;
    socket_relay_run(&tunnel->server, &(struct relay_end){.fd = tunnel->socket},
                     (int[]){tunnel->owner, -1});
    return NULL;
}

int remote_session_connect(const struct broker *broker, const char *channel, uint16_t port,
                           int socket, struct error *err)
{
    const struct remote *remote = remote_of(broker);
    OWNED_BUFFER target = {0};
    struct http *http = NULL;
    int ends[2];
    OWNED(tunnel_free) struct remote_tunnel *tunnel = NULL;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "cannot make a socket");
    OWNED_FD ours = ends[0];
    OWNED_FD theirs = ends[1];
    if (!(tunnel = malloc(sizeof *tunnel)))
        return error_memory(err);
    int opened = http_open(&http, err);
    *tunnel = (struct remote_tunnel){
        .server = {.is_framed = true, .transfer = http_transfer_bytes, .context = http},
        .socket = dup(socket),
        .owner = fd_take(&theirs)};
    OWNED_CALL call = {.method = "GET",
                       .url = remote->base.data,
                       .socket = remote->socket,
                       .direct = remote->direct,
                       .stall_timeout_s = UPGRADE_TIMEOUT_S};
    if (opened < 0 || append_target(&target, channel, port, err) < 0 ||
        (tunnel->server.fd = http_connect(http, &call, err)) < 0 ||
        upgrade(remote, &tunnel->server, target.data, err) < 0) {
        /* An ordinary request gets the server's reason, if the server has one. */
        json_auto_t *session = NULL;
        remote_session_check_port(broker, channel, port, &session, err);
        return -1;
    }
    struct thread thread = {0};
    int failure = thread_start(&thread, relay, tunnel);
    if (failure)
        return error_errno(err, failure, "cannot start a thread");
    pthread_detach(thread.id);
    tunnel = NULL;
    return fd_take(&ours);
}
