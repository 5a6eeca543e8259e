#include "broker/mcp/session.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "artifacts/value.h"
#include "base/mutex.h"
#include "broker/channel.h"
#include "broker/mcp/call.h"
#include "broker/shape.h"

enum {
    WORKERS = 4,
    MAX_PENDING = 64,
};

struct session {
    struct service service;
    struct caller caller;
    const char *agreed; /* the version of the last `initialize` */
    struct buffer line;
    bool overlong; /* the rest of this line is dropped */

    pthread_mutex_t output;
    pthread_mutex_t mutex;
    LIST_HEAD(, pending) pending;
    size_t pending_count;
};

/* A request that has a thread, or waits for one. */
struct pending {
    struct task task; /* first, so that the pool's pointer is to this */
    LIST_ENTRY(pending) link;
    struct session *session;
    const struct method *method;
    json_t *message;
    struct call call;
    bool withdrawn; /* by the client, who must then hear no more of it */
};

/* Takes `body`. A client that has gone is noticed on stdin. */
static void respond(struct session *session, const json_t *id, const char *key, json_t *body)
{
    OWNED_BUFFER line = {0};
    json_auto_t *message = json_pack("{ss so so}", "jsonrpc", "2.0", "id",
                                     json_deep_copy(id ?: json_null()), key, body);
    if (value_dump(message, JSON_COMPACT | JSON_ENSURE_ASCII, &line, &(struct error){0}) < 0)
        return;
    buffer_append(&line, "\n", 1);
    HOLD(&session->output);
    io_write(STDOUT_FILENO, line.data, line.size);
}

static void respond_error(struct session *session, const json_t *id, enum rpc_code code,
                          json_t *data, const struct error *problem)
{
    respond(session, id, "error",
            json_pack("{si so so*}", "code", code, "message",
                      value_from_lossy(problem->message, strlen(problem->message)), "data", data));
}

static void respond_failure(struct session *session, const json_t *id, struct call *call,
                            const struct error *problem)
{
    bool theirs = problem->kind == ERROR_INVALID || problem->kind == ERROR_NOT_FOUND;
    respond_error(session, id,
                  call->code
                      ?: theirs ? RPC_INVALID_PARAMS
                                : RPC_INTERNAL_ERROR,
                  TAKE(call->data), problem);
}

static int carry_out(struct session *session, const struct method *method, struct call *call,
                     json_t **result, struct error *err)
{
    OWNED_LOAN loan = {0};
    if (loan_begin(session->service.handles, &session->caller, &loan, err) < 0)
        return -1;
    call->broker = &loan.broker;
    int outcome = methods_call(method, call, result, err);
    call->broker = NULL;
    return outcome;
}

static bool is_withdrawn(const struct pending *pending)
{
    HOLD(&pending->session->mutex);
    return pending->withdrawn;
}

static void pending_free(struct pending *pending)
{
    HOLD(&pending->session->mutex);
    LIST_REMOVE(pending, link);
    pending->session->pending_count--;
    json_decref(pending->message);
    json_decref(pending->call.data);
    fd_close(&pending->call.cancel_fd);
    free(pending);
}

static void work(struct task *task)
{
    struct pending *pending = (struct pending *)task;
    const json_t *id = json_object_get(pending->message, "id");
    json_auto_t *result = NULL;
    struct error err;
    int outcome = is_withdrawn(pending)
                      ? 0
                      : carry_out(pending->session, pending->method, &pending->call, &result, &err);
    bool wanted = !is_withdrawn(pending);
    if (wanted && outcome < 0)
        respond_failure(pending->session, id, &pending->call, &err);
    else if (wanted)
        respond(pending->session, id, "result", TAKE(result));
    pending_free(pending);
}

/* Takes the message if it succeeds. */
static int defer(struct session *session, const struct method *method, json_t **message,
                 const struct call *call, struct error *err)
{
    HOLD(&session->mutex);
    if (session->pending_count == MAX_PENDING)
        return error_set(err, ERROR_BUSY, "%d requests are under way already; wait for one of them",
                         MAX_PENDING);
    OWNED_FD cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct pending *pending = cancel < 0 ? NULL : malloc(sizeof *pending);
    if (!pending)
        return error_errno(err, errno, "cannot take on the request");
    *pending =
        (struct pending){.task.work = work, .session = session, method, TAKE(*message), *call};
    pending->call.cancel_fd = fd_take(&cancel);
    tools_find_lane(&session->caller, call->params, pending->task.lane);
    LIST_INSERT_HEAD(&session->pending, pending, link);
    session->pending_count++;
    pool_add(session->service.pool, &pending->task);
    return 0;
}

/* All of them, if `id` is NULL. An answer after a client has left makes some clients fail. */
static void cancel(struct session *session, const json_t *id)
{
    HOLD(&session->mutex);
    for (struct pending *each = LIST_FIRST(&session->pending); each; each = LIST_NEXT(each, link)) {
        if (id && !json_equal(id, json_object_get(each->message, "id")))
            continue;
        each->withdrawn = true;
        eventfd_write(each->call.cancel_fd, 1);
    }
}

static int serve(struct session *session, json_t **message, struct call *call, struct error *err)
{
    const char *name = value_text(*message, "method");
    const struct method *method = methods_find(name);
    json_auto_t *result = NULL;
    if (!method) {
        call->code = RPC_METHOD_NOT_FOUND;
        return error_set(err, ERROR_NOT_FOUND, "there is no method '%s'", name);
    }
    if (call->params && !json_is_object(call->params))
        return error_set(err, ERROR_INVALID, "params must be an object");
    if (methods_choose_version(call, &session->agreed, method, err) < 0)
        return -1;
    if (method->slow)
        return defer(session, method, message, call, err);
    if (carry_out(session, method, call, &result, err) < 0)
        return -1;
    respond(session, json_object_get(*message, "id"), "result", TAKE(result));
    return 0;
}

static void take_message(struct session *session, json_t *given)
{
    json_auto_t *message = given;
    struct error err;
    const json_t *id = json_object_get(message, "id");
    const json_t *method = json_object_get(message, "method");
    struct call call = {
        .terms = session->service.terms, json_object_get(message, "params"), .cancel_fd = -1};
    bool has_id = json_is_string(id) || json_is_number(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* an answer, though nothing was asked */
    if (strcmp(value_text(message, "jsonrpc"), "2.0") != 0 || !json_is_string(method) ||
        (id && !has_id)) {
        error_record(&err, ERROR_INVALID,
                     "a request is one object, with jsonrpc \"2.0\", a method, and an id that is a "
                     "string or a number");
        respond_error(session, has_id ? id : NULL, RPC_INVALID_REQUEST, NULL, &err);
    } else if (!id) {
        if (strcmp(json_string_value(method), "notifications/cancelled") == 0)
            cancel(session, json_object_get(call.params, "requestId") ?: json_null());
    } else if (serve(session, &message, &call, &err) < 0) {
        respond_failure(session, id, &call, &err);
    }
}

static void take_line(struct session *session)
{
    struct error err;
    json_auto_t *message = NULL;
    const struct buffer *line = &session->line;
    if (!session->overlong && strspn(buffer_text(line), " \t\r") < line->size) {
        if (buffer_check(line, &err) < 0 || shape_parse(line->data, line->size, &message, &err) < 0)
            respond_error(session, NULL, RPC_PARSE_ERROR, NULL, &err);
        else
            take_message(session, TAKE(message));
    }
    buffer_free(&session->line);
    session->overlong = false;
}

static void take_bytes(struct session *session, const char *at, size_t size)
{
    for (const char *stop = at + size; at < stop;) {
        const char *end = memchr(at, '\n', (size_t)(stop - at));
        if (!session->overlong)
            buffer_append(&session->line, at, (size_t)((end ?: stop) - at));
        if (!session->overlong && session->line.size > SHAPE_MAX_BYTES) {
            struct error err;
            error_record(&err, ERROR_INVALID,
                         "a message is over the limit of %s; send less at once",
                         units_size(SHAPE_MAX_BYTES).text);
            respond_error(session, NULL, RPC_INVALID_REQUEST, NULL, &err);
            session->overlong = true;
        }
        if (!end)
            break;
        take_line(session);
        at = end + 1;
    }
}

static void listen_to_client(struct session *session)
{
    char block[64 * 1024];
    /* Nothing is asked of stdout. It is there to say when its reader has gone. */
    struct pollfd events[] = {{STDIN_FILENO, .events = POLLIN},
                              {session->service.signals, .events = POLLIN},
                              {.fd = STDOUT_FILENO}};
    while ((poll(events, COUNT_OF(events), -1) >= 0 || errno == EINTR) && !events[1].revents &&
           !events[2].revents) {
        ssize_t size = events[0].revents ? io_read(STDIN_FILENO, block, sizeof block) : 0;
        if (events[0].revents && size <= 0) {
            take_line(session);
            break;
        }
        take_bytes(session, block, (size_t)size);
    }
}

int session_serve(const struct broker *broker, const char *channel, const struct run_request *terms,
                  struct error *err)
{
    struct session session = {.caller.token.name = CALLER_MCP,
                              .output = PTHREAD_MUTEX_INITIALIZER,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (channel_check_name(channel, err) < 0)
        return -1;
    snprintf(session.caller.token.prefix, sizeof session.caller.token.prefix, "%s", channel);
    int result = service_start(&session.service, broker, terms, WORKERS, err);
    if (result == 0)
        listen_to_client(&session);
    cancel(&session, NULL);
    service_stop(&session.service);
    buffer_free(&session.line);
    return result;
}
