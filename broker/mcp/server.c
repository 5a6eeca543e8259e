#include "broker/mcp/server.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "artifacts/receipt/json_values.h"
#include "base/mutex.h"
#include "base/text.h"
#include "broker/channel/channel.h"
#include "broker/mcp/call.h"
#include "broker/mcp/default_channel.h"
#include "broker/mcp/tool_terms.h"

enum {
    WORKERS = 4,
    MAX_PENDING = 64,
    PROGRESS_INTERVAL_MS = 2000,
};

struct mcp_server {
    struct service service;
    const struct mcp_settings *settings;
    const char *store;               /* its path */
    char announced[CHANNEL_MAX + 1]; /* the channel that the log last named */
    int stop_fd;                     /* ends the thread that reports progress */
    struct session_table *sessions;  /* or NULL without --session */
    struct caller caller;            /* for the request that is being read */
    const char *folder; /* the working folder's real path, or NULL if a channel was chosen */
    const char *agreed; /* the version of the last `initialize` */
    pthread_mutex_t mutex;
    LIST_HEAD(, pending_call) pending;
    size_t pending_count;
};

/* A request that is running, or is waiting in the thread pool. The pool does all of the queueing.
 * The server lists these requests only to cancel them, and to choose the lane of a later
 * request. */
struct pending_call {
    struct task task; /* comes first, so that a task can be cast to its call */
    LIST_ENTRY(pending_call) link;
    struct mcp_server *server;
    const struct mcp_method *method;
    json_t *message;
    struct mcp_call call;
    struct caller caller;
    struct touched_channels touched;
    bool cancelled; /* by the client, which must then get no answer */
    bool finished;  /* so no more progress may be reported */
};

static void send_failure(const json_t *id, struct mcp_call *call, const struct error *problem)
{
    bool theirs = problem->kind == ERROR_INVALID || problem->kind == ERROR_NOT_FOUND;
    enum rpc_code usual = theirs ? RPC_INVALID_PARAMS : RPC_INTERNAL_ERROR;
    json_rpc_send_error(id, call->code ?: usual, TAKE(call->data), problem);
}

static int call_method(struct mcp_server *server, const struct caller *caller,
                       const struct mcp_method *method, struct mcp_call *call, json_t **result,
                       struct error *err)
{
    OWNED_POOLED_BROKER pooled = {0};
    if (store_pool_acquire(server->service.handles, caller, &pooled, err) < 0)
        return -1;
    call->broker = &pooled.broker;
    int outcome = methods_call(method, call, result, err);
    call->broker = NULL;
    return outcome;
}

static bool is_cancelled(const struct pending_call *pending)
{
    MUTEX_GUARD(&pending->server->mutex);
    return pending->cancelled;
}

/* Returns whether the client still wants the answer. */
static bool finish(struct pending_call *pending)
{
    MUTEX_GUARD(&pending->server->mutex);
    pending->finished = true;
    return !pending->cancelled;
}

static void pending_free(struct pending_call *pending)
{
    MUTEX_GUARD(&pending->server->mutex);
    LIST_REMOVE(pending, link);
    pending->server->pending_count--;
    json_decref(pending->message);
    json_decref(pending->call.data);
    fd_close(&pending->call.cancel_fd);
    free(pending);
}

static void work(struct task *task)
{
    struct pending_call *pending = (struct pending_call *)task;
    const json_t *id = json_object_get(pending->message, "id");
    json_auto_t *result = NULL;
    struct error err;
    int outcome = is_cancelled(pending)
                      ? 0
                      : call_method(pending->server, &pending->caller, pending->method,
                                    &pending->call, &result, &err);
    bool wanted = finish(pending);
    if (wanted && outcome < 0)
        send_failure(id, &pending->call, &err);
    else if (wanted)
        json_rpc_send_result(id, TAKE(result));
    pending_free(pending);
}

/* Returns the lane of the latest pending call that uses the channel. That call may be a fork that
 * will create the channel, and that waits in the lane of its source. */
static const char *find_lane(const struct mcp_server *server, const char *channel)
{
    for (struct pending_call *each = LIST_FIRST(&server->pending); each && channel[0];
         each = LIST_NEXT(each, link))
        if (strcmp(each->touched.channel, channel) == 0 || strcmp(each->touched.made, channel) == 0)
            return each->task.lane;
    return channel;
}

/* Adds the call to the thread pool. Takes ownership of the message if it succeeds. */
static int queue_call(struct mcp_server *server, const struct mcp_method *method, json_t **message,
                      const struct mcp_call *call, struct error *err)
{
    MUTEX_GUARD(&server->mutex);
    if (server->pending_count == MAX_PENDING)
        return error_set(err, ERROR_BUSY, "%d requests are under way already; wait for one of them",
                         MAX_PENDING);
    OWNED_FD cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct pending_call *pending = cancel < 0 ? NULL : malloc(sizeof *pending);
    if (!pending)
        return error_errno(err, errno, "cannot take on the request");
    *pending = (struct pending_call){
        .task.work = work,
        .server = server,
        .method = method,
        .message = TAKE(*message),
        .call = *call,
        .caller = server->caller,
    };
    pending->call.cancel_fd = fd_take(&cancel);
    pending->touched = tools_find_channels(&server->caller, call->params);
    memcpy(pending->task.lane, find_lane(server, pending->touched.channel),
           sizeof pending->task.lane);
    LIST_INSERT_HEAD(&server->pending, pending, link);
    server->pending_count++;
    run_scheduler_add(server->service.pool, &pending->task);
    return 0;
}

/* Cancels the pending call with this id, or every call if `id` is NULL. A cancelled call gets no
 * answer, because some clients fail if an answer comes after they have left. */
static void cancel(struct mcp_server *server, const json_t *id)
{
    MUTEX_GUARD(&server->mutex);
    for (struct pending_call *each = LIST_FIRST(&server->pending); each;
         each = LIST_NEXT(each, link)) {
        if (id && !json_equal(id, json_object_get(each->message, "id")))
            continue;
        each->cancelled = true;
        eventfd_write(each->call.cancel_fd, 1);
    }
}

/* The mutex is held while sending, because a client fails on progress that follows the answer. */
static void send_progress(struct mcp_server *server)
{
    MUTEX_GUARD(&server->mutex);
    for (struct pending_call *each = LIST_FIRST(&server->pending); each;
         each = LIST_NEXT(each, link)) {
        json_t *token =
            json_object_get(json_object_get(each->call.params, "_meta"), "progressToken");
        uint64_t seconds = (clock_ms() - each->call.arrived_ms) / 1000;
        if (each->finished || each->cancelled || seconds == 0 ||
            !(json_is_string(token) || json_is_integer(token)))
            continue;
        json_rpc_send_notification("notifications/progress",
                                   json_pack("{so sI}", "progressToken", json_deep_copy(token),
                                             "progress", (json_int_t)seconds));
    }
}

/* A client may use progress to show that a call is alive, and to put off its own timeout. */
static void *report_progress(void *context)
{
    struct mcp_server *server = context;
    while (!io_await(server->stop_fd, PROGRESS_INTERVAL_MS))
        send_progress(server);
    return NULL;
}

/* A client passes on few of the user's variables, so this may not be the store that the user's
 * shell opens. The line goes to the client's log. */
static void announce_channel(struct mcp_server *server)
{
    const char *channel = server->caller.token.prefix;
    OWNED_BUFFER store = {0};
    if (strcmp(server->announced, channel) == 0)
        return;
    snprintf(server->announced, sizeof server->announced, "%s", channel);
    text_append_escaped(&store, server->store, strlen(server->store));
    fprintf(stderr, "outseal: the model works in the channel %s of the store %s\n", channel,
            buffer_text(&store));
}

static int serve(struct mcp_server *server, json_t **message, struct mcp_call *call,
                 struct error *err)
{
    const char *name = value_text(*message, "method");
    const struct mcp_method *method = methods_find(name);
    json_auto_t *result = NULL;
    if (!method) {
        call->code = RPC_METHOD_NOT_FOUND;
        return error_set(err, ERROR_NOT_FOUND, "there is no method '%s'", name);
    }
    if (call->params && !json_is_object(call->params))
        return error_set(err, ERROR_INVALID, "params must be an object");
    if (methods_choose_version(call, &server->agreed, method, err) < 0)
        return -1;
    /* In the versions without a handshake, any request may name the client. The latest name
     * applies. */
    const char *client = methods_client_name(call, method);
    if (server->folder && client[0])
        default_channel_name(client, server->folder, server->caller.token.prefix);
    announce_channel(server);
    if (method->slow)
        return queue_call(server, method, message, call, err);
    if (call_method(server, &server->caller, method, call, &result, err) < 0)
        return -1;
    json_rpc_send_result(json_object_get(*message, "id"), TAKE(result));
    return 0;
}

static void take_message(void *context, json_t *given)
{
    struct mcp_server *server = context;
    json_auto_t *message = given;
    struct error err;
    const json_t *id = json_object_get(message, "id");
    const json_t *method = json_object_get(message, "method");
    struct mcp_call call = {.terms = server->service.terms,
                            .venv = server->settings->venv,
                            .arrived_ms = clock_ms(),
                            .sessions = server->sessions,
                            .stores = server->service.handles,
                            .params = json_object_get(message, "params"),
                            .cancel_fd = -1};
    bool has_id = json_is_string(id) || json_is_number(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* the message is a response, although the server asked nothing */
    if (strcmp(value_text(message, "jsonrpc"), "2.0") != 0 || !json_is_string(method) ||
        (id && !has_id)) {
        error_record(&err, ERROR_INVALID,
                     "a request is one object, with jsonrpc \"2.0\", a method, and an id that is a "
                     "string or a number");
        json_rpc_send_error(has_id ? id : NULL, RPC_INVALID_REQUEST, NULL, &err);
    } else if (!id) {
        if (strcmp(json_string_value(method), "notifications/cancelled") == 0)
            cancel(server, json_object_get(call.params, "requestId") ?: json_null());
    } else if (serve(server, &message, &call, &err) < 0) {
        send_failure(id, &call, &err);
    }
}

static int converse(struct mcp_server *server, const struct broker *broker, struct error *err)
{
    struct thread reporter = {0};
    OWNED_FD stop = server->stop_fd = eventfd(0, EFD_CLOEXEC);
    int failure = stop < 0 ? errno : thread_start(&reporter, report_progress, server);
    if (failure)
        return error_errno(err, failure, "cannot start a thread");
    broker_ready(broker);
    json_rpc_listen(server->service.signals, take_message, server);
    eventfd_write(stop, 1);
    thread_join(&reporter);
    return 0;
}

int mcp_serve(const struct broker *broker, const struct mcp_settings *settings, struct error *err)
{
    const struct run_request *terms = settings->terms;
    const char *channel = terms->channel;
    OWNED_MEMORY char *folder = channel ? NULL : realpath(".", NULL);
    if (!channel && !folder)
        return error_set(err, ERROR_INVALID,
                         "the channel is named after the working folder, which cannot be found; "
                         "start in another folder, or name a channel with -c");
    if ((channel && channel_check_name(channel, err) < 0) ||
        tool_terms_check_inputs(terms, err) < 0)
        return -1;
    struct mcp_server server = {.settings = settings,
                                .store = store_path(broker->store),
                                .caller.token.name = CALLER_MCP,
                                .folder = folder,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (channel)
        snprintf(server.caller.token.prefix, sizeof server.caller.token.prefix, "%s", channel);
    else
        default_channel_name("", folder, server.caller.token.prefix);
    int result = service_start(&server.service, broker, terms, WORKERS, err);
    if (result == 0 && settings->has_sessions)
        result = session_table_new(broker, terms, &server.sessions, err);
    if (result == 0)
        result = converse(&server, broker, err);
    cancel(&server, NULL);
    /* The calls use the sessions, and the sessions' commands use the service's stores. */
    run_scheduler_stop(TAKE(server.service.pool));
    session_table_free(server.sessions);
    service_stop(&server.service);
    return result;
}
