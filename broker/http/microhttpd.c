#include "broker/http/microhttpd.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/shared_library.h"
#include "base/text.h"
#include "broker/http/deadlines.h"
#include "broker/http/exchange.h"
#include "broker/http/tls_relay.h"

enum {
    HEAD_BYTES = 64 * 1024, /* This covers a connection's headers and buffers together. */
    BLOCK_BYTES = 32 * 1024,
    SPARE_CONNECTIONS = 256, /* These are for connections that are closed but not yet freed. */
    LINGER_MS = 2000,
};

/* clang-format off */
#define EACH_FUNCTION(DO) \
    DO(start_daemon) DO(stop_daemon) DO(get_connection_info) DO(get_connection_values) \
    DO(create_response_from_callback) DO(add_response_header) DO(queue_response) DO(destroy_response) \
    DO(create_response_for_upgrade) DO(upgrade_action)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(MHD_##name) *name;
    EACH_FUNCTION(DECLARE)
} mhd;

struct microhttpd {
    struct MHD_Daemon *running;
    struct buffer certificate;
    struct buffer key;
    atomic_bool started;
    char first_error[256]; /* This is the library's first message while starting. */
};

/* Holds a request from its first line until its reply has been sent. */
struct microhttpd_request {
    struct exchange exchange;
    bool begun;
    bool body_unread;
    bool upgraded;
};

int microhttpd_load(struct error *err)
{
#define SYMBOL(name) "MHD_" #name "\0"
    static struct shared_library library = {
        .files = "libmicrohttpd.so.12\0", .functions = EACH_FUNCTION(SYMBOL), .table = &mhd};
    if (shared_library_load(&library, err) < 0)
        return error_set(err, ERROR_REFUSED, "cannot load libmicrohttpd.so.12; install it");
    return 0;
}

static int socket_of(struct MHD_Connection *connection)
{
    return mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **deadline,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *deadline = deadlines_add(&server->deadlines, socket_of(connection),
                                  server->settings.idle_timeout_ms, SERVER_MAX_CONNECTIONS);
    else if (*deadline)
        deadline_remove(*deadline);
}

static void name_peer(struct exchange *exchange, int socket)
{
    struct sockaddr_storage address = {0};
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof address;
    getpeername(socket, (struct sockaddr *)&address, &size);
    exchange->socket = socket;
    exchange->over_unix = address.ss_family == AF_UNIX;
    if (!exchange->over_unix) {
        if (getnameinfo((struct sockaddr *)&address, size, exchange->peer, sizeof exchange->peer,
                        NULL, 0, NI_NUMERICHOST) != 0)
            snprintf(exchange->peer, sizeof exchange->peer, "-");
        return;
    }
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    snprintf(exchange->peer, sizeof exchange->peer, "uid:%u", peer.uid);
    exchange->from_owner = peer.uid == geteuid() || peer.uid == 0;
}

/* Only this callback gets the target as it was sent, before %2F is turned into a slash. */
static void *on_target(void *server, const char *target, struct MHD_Connection *connection)
{
    struct deadline *deadline =
        mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct microhttpd_request *request = deadline ? calloc(1, sizeof *request) : NULL;
    if (!request)
        return NULL;
    exchange_open(&request->exchange, server, target);
    request->exchange.deadline = deadline;
    name_peer(&request->exchange, socket_of(connection));
    return request;
}

static enum MHD_Result on_header(void *head, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    size_t size = strlen(value ?: "");
    while (size > 0 && (value[size - 1] == ' ' || value[size - 1] == '\t'))
        size--;
    buffer_printf(head, "%s: %.*s", name, (int)size, value ?: "");
    buffer_append_item(head, "");
    return MHD_YES;
}

static ssize_t on_read_reply(void *context, uint64_t position, char *to, size_t room)
{
    struct microhttpd_request *request = context;
    deadline_pause(request->exchange.deadline);
    ssize_t size = exchange_read_reply(&request->exchange, to, room);
    deadline_resume(request->exchange.deadline);
    if (size <= 0)
        return size == 0 ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
    deadline_credit(request->exchange.deadline, (uint64_t)size);
    return size;
}

static void close_upgraded(void *handle)
{
    mhd.upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

/* The library leaves the TLS session alone until on_upgrade returns, so the connection's thread
 * stays here for as long as the tunnel is in use. `closed` turns readable at close_upgraded. */
static void relay_over_tls(struct exchange *exchange, struct MHD_Connection *connection,
                           struct tunnel *tunnel, int closed)
{
    struct server *server = exchange->server;
    void *session =
        mhd.get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    int plain[2] = {-1, -1};
    int sent[2] = {-1, -1};
    bool is_ready = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, plain) == 0 &&
                    pipe2(sent, O_CLOEXEC) == 0;
    tunnel->sent_all = sent[0];
    deadline_pause(exchange->deadline);
    held_sessions_add_tunnel(&server->sessions, server->owner, tunnel, is_ready ? plain[1] : -1);
    fd_close(&plain[1]);
    if (is_ready)
        tls_relay_run(session, exchange->socket, plain[0], closed);
    fd_close(&plain[0]);
    fd_close(&sent[1]);
}

/* A client must wait for the reply before it sends, so a tunnel that has early bytes gets no socket
 * and is closed. */
static void on_upgrade(void *unused, struct MHD_Connection *connection, void *context,
                       const char *early, size_t early_size, MHD_socket socket,
                       struct MHD_UpgradeResponseHandle *handle)
{
    struct microhttpd_request *request = context;
    struct server *server = request->exchange.server;
    struct tunnel *tunnel = TAKE(request->exchange.tunnel);
    tunnel->close = close_upgraded;
    tunnel->connection = handle;
    request->upgraded = true;
    if (server->settings.certificate && early_size == 0)
        relay_over_tls(&request->exchange, connection, tunnel, socket);
    else
        held_sessions_add_tunnel(&server->sessions, server->owner, tunnel,
                                 early_size ? -1 : socket);
}

static enum MHD_Result answer(struct microhttpd_request *request, struct MHD_Connection *connection)
{
    const struct reply *reply = &request->exchange.reply;
    deadline_restart(request->exchange.deadline);
    struct MHD_Response *response =
        request->exchange.tunnel
            ? mhd.create_response_for_upgrade(on_upgrade, NULL)
            : mhd.create_response_from_callback(reply->length == REPLY_UNSIZED ? MHD_SIZE_UNKNOWN
                                                                               : reply->length,
                                                BLOCK_BYTES, on_read_reply, request, NULL);
    bool whole = response && !reply->headers.failed;
    for (const char *name, *value = NULL;
         whole && (name = buffer_next_item(&reply->headers, value));)
        whole = mhd.add_response_header(response, name,
                                        value = buffer_next_item(&reply->headers, name));
    whole = whole && mhd.queue_response(connection, reply->status, response);
    if (response)
        mhd.destroy_response(response);
    return whole ? MHD_YES : MHD_NO;
}

/* The library calls this for the head, for each piece of the body, and at the body's end. A reply
 * can be queued only in the first and the last call. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context)
{
    struct microhttpd_request *request = *context;
    if (!request)
        return MHD_NO;
    struct exchange *exchange = &request->exchange;
    deadline_pause(exchange->deadline);
    if (!request->begun) {
        request->begun = true;
        mhd.get_connection_values(connection, MHD_HEADER_KIND, on_header, &exchange->head);
        request->body_unread = !exchange_admit(exchange, method);
        if (exchange->open_request.account || exchange->worker_slot)
            deadline_protect(exchange->deadline, exchange->account);
        if (request->body_unread)
            return answer(request, connection);
        deadline_restart(exchange->deadline);
        return MHD_YES;
    }
    if (*size == 0) {
        exchange_serve(exchange);
        return answer(request, connection);
    }
    bool goes_on = exchange_receive(exchange, data, *size);
    deadline_resume(exchange->deadline);
    deadline_credit(exchange->deadline, *size);
    *size = 0;
    return goes_on ? MHD_YES : MHD_NO;
}

/* Closing with a body unread resets the connection, and most clients then never see the answer. */
static void linger(int socket)
{
    char block[BLOCK_BYTES];
    for (uint64_t now, end = clock_ms() + LINGER_MS; (now = clock_ms()) < end;)
        if (!io_await(socket, (int)(end - now)) ||
            recv(socket, block, sizeof block, MSG_DONTWAIT) <= 0)
            break;
}

static void on_end(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    struct microhttpd_request *request = TAKE(*context);
    if (!request)
        return;
    bool well = how == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    deadline_pause(request->exchange.deadline);
    deadline_end_request(request->exchange.deadline);
    exchange_close(&request->exchange, well);
    if (request->upgraded)
        deadline_protect(request->exchange.deadline, NULL);
    else
        deadline_restart(request->exchange.deadline);
    if (well && request->body_unread)
        linger(socket_of(connection));
    free(request);
}

/* Later messages are dropped. They are about clients that have gone, and each request is logged
 * anyway. */
static void PRINTF_LIKE(2, 0) on_library_error(void *context, const char *format, va_list args)
{
    struct microhttpd *daemon = context;
    if (!daemon->started && !daemon->first_error[0])
        vsnprintf(daemon->first_error, sizeof daemon->first_error, format, args);
}

static int read_pem(const char *flag, const char *path, struct buffer *to, struct error *err)
{
    if (io_read_file(AT_FDCWD, path, MIB, to, err) < 0)
        return error_wrap(err, "%s", flag);
    if (text_require_utf8(to, err) < 0)
        return error_wrap(err, "%s: %s is not in PEM form", flag, path);
    if (!strstr(buffer_text(to), "-----BEGIN "))
        return error_set(err, ERROR_INVALID, "%s: %s is not in PEM form; convert it", flag, path);
    return 0;
}

int microhttpd_start(struct server *server, struct listener *listener, struct microhttpd **out,
                     struct error *err)
{
    const struct server_settings *settings = &server->settings;
    struct microhttpd *daemon = *out = calloc(1, sizeof *daemon);
    bool tls = settings->certificate;
    if (!daemon)
        return error_memory(err);
    if (microhttpd_load(err) < 0 ||
        (tls && (tls_relay_load(err) < 0 ||
                 read_pem("--tls-cert", settings->certificate, &daemon->certificate, err) < 0 ||
                 read_pem("--tls-key", settings->key, &daemon->key, err) < 0)))
        return -1;
    struct MHD_OptionItem secure[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, daemon->certificate.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, daemon->key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (char[]){"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"}},
        {MHD_OPTION_END, 0, NULL},
    };
    /* clang-format off */
    daemon->running = mhd.start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
            MHD_ALLOW_UPGRADE | MHD_USE_ERROR_LOG | (tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server,
        MHD_OPTION_EXTERNAL_LOGGER, on_library_error, daemon,
        MHD_OPTION_LISTEN_SOCKET, fd_take(&listener->socket),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(SERVER_MAX_CONNECTIONS + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEAD_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, server,
        MHD_OPTION_ARRAY, secure,
        MHD_OPTION_END);
    /* clang-format on */
    daemon->started = true;
    if (daemon->running)
        return 0;
    return error_set(err, ERROR_INVALID, "cannot start (%.*s)%s",
                     (int)strcspn(daemon->first_error, "\n"), daemon->first_error,
                     tls ? "; --tls-key must be the certificate's own, with no password" : "");
}

void microhttpd_stop(struct microhttpd *daemon)
{
    if (!daemon)
        return;
    if (daemon->running)
        mhd.stop_daemon(daemon->running);
    buffer_free(&daemon->certificate);
    buffer_free(&daemon->key);
    free(daemon);
}
