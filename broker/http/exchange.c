#include "broker/http/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/http_client.h"
#include "broker/cluster/worker_slot.h"
#include "broker/core/json_validate.h"
#include "broker/http/authorization.h"
#include "broker/http/stream.h"
#include "broker/service/request_once.h"
#include "broker/view/describe.h"

#define KEY_HEADER "Idempotency-Key"

enum {
    SMALL_BODY = 64 * 1024,
    MAX_UNWANTED_BODY = 1024,
    MAX_KEY = 255,
    /* A refusal can be sent only after the body, so up to this much of it is read and dropped. */
    MAX_DISCARDED = 64 * 1024 * 1024,
    LOGGED_PATH = 512,
};

void exchange_open(struct exchange *exchange, struct server *server, const char *target)
{
    *exchange = (struct exchange){
        .server = server,
        .began_ms = clock_ms(),
        .cancel_fd = -1,
        .method = "-",
        .body.fd = -1,
        .spool = spool_new(NULL),
        .permit_kind = RESOURCE_QUICK_PERMITS,
    };
    buffer_printf(&exchange->target, "%s", target);
    hasher_start(&exchange->body_hasher);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return http_find_header(&exchange->head, name, NULL);
}

const char *exchange_query(const struct exchange *exchange, const char *name)
{
    return route_match_query(&exchange->match, name);
}

bool exchange_query_flag(const struct exchange *exchange, const char *name)
{
    return strcasecmp(exchange_query(exchange, name) ?: "", "true") == 0;
}

int exchange_fail(struct exchange *exchange, unsigned status)
{
    exchange->failure_status = status;
    return -1;
}

static int check_key(struct exchange *exchange, struct error *err)
{
    const char *key = exchange->match.route->body ? exchange_header(exchange, KEY_HEADER) : NULL;
    size_t size = 0;
    while (key && key[size] >= ' ' && key[size] <= '~')
        size++;
    if (!key || (size > 0 && size <= MAX_KEY && !key[size]))
        return 0;
    return exchange_refuse(exchange, 400, err, ERROR_INVALID,
                           "an " KEY_HEADER " has 1 to %d characters of ASCII", MAX_KEY);
}

static uint64_t body_limit(const struct exchange *exchange)
{
    enum route_body body = exchange->match.route->body;
    if (body == BODY_BYTES && exchange->worker_slot)
        return worker_slot_setup(exchange->worker_slot)->max_result_bytes;
    return body == BODY_BYTES  ? exchange->server->settings.max_upload
           : body == BODY_JSON ? JSON_VALIDATE_MAX_BYTES
                               : MAX_UNWANTED_BODY;
}

static int check_size(struct exchange *exchange, uint64_t size, struct error *err)
{
    static const char *const advice[] = {
        [BODY_NONE] = "send none",
        [BODY_JSON] = "upload large files first, to /v1/channels/NAME/files or /v1/uploads",
        [BODY_BYTES] = "send it in parts, or ask the operator to raise --max-upload",
    };
    if (size <= body_limit(exchange))
        return 0;
    return exchange_refuse(
        exchange, 413, err, ERROR_INVALID, "the body is over the limit of %s; %s",
        units_size(body_limit(exchange)).text, advice[exchange->match.route->body]);
}

static int check_body(struct exchange *exchange, struct error *err)
{
    const char *coding = exchange_header(exchange, "Content-Encoding");
    if (coding && strcasecmp(coding, "identity") != 0)
        return exchange_refuse(exchange, 415, err, ERROR_INVALID,
                               "no Content-Encoding is taken; send the body as it is");
    return check_size(exchange,
                      strtoull(exchange_header(exchange, "Content-Length") ?: "", NULL, 10), err);
}

static int count_against_account(struct exchange *exchange, struct error *err)
{
    struct account *account = account_open(exchange->server->accounts, &exchange->caller);
    if (!account)
        return error_memory(err);
    exchange->account = account;
    exchange->spool = spool_new(account);
    if (claim_try(&exchange->open_request,
                  (struct claim){.account = account, .resource = RESOURCE_REQUESTS, .amount = 1}))
        return 0;
    return error_set(err, ERROR_BUSY,
                     "this caller has %" PRIu64 " requests open, which is its share of the "
                     "server's; try again when one has ended",
                     account_held(account, RESOURCE_REQUESTS));
}

static void reply_failure(struct exchange *exchange, const struct error *failure)
{
    struct error revocation;
    if (account_check_not_revoked(exchange->account, &revocation) < 0)
        reply_problem(&exchange->reply, 401, &revocation);
    else
        reply_problem(&exchange->reply, exchange->hung_up ? 499 : exchange->failure_status,
                      failure);
    if (exchange->reply.status == 405)
        reply_header(&exchange->reply, "Allow", "%s", buffer_text(&exchange->match.allowed));
    if (exchange->reply.status >= 500)
        exchange->cause = *failure;
    /* The worker would only retry, and could not report why the run has no result. */
    if (exchange->worker_slot && (exchange->reply.status >= 500 || exchange->reply.status == 413))
        worker_slot_fail(exchange->worker_slot, failure);

    /* The message may quote the policy, which names other callers. */
    if (exchange->reply.status >= 500 && exchange->caller.token.prefix[0] &&
        strstr(failure->message, store_path(exchange->server->owner->store))) {
        struct error vague;
        error_record(&vague, failure->kind,
                     "the store or its policy has a fault; the server's log has the cause");
        reply_problem(&exchange->reply, 0, &vague);
    }
}

static int admit(struct exchange *exchange, struct error *err)
{
    struct route_match *match = &exchange->match;
    struct error mismatch;
    if (buffer_check(&exchange->head, err) < 0 || buffer_check(&exchange->target, err) < 0)
        return -1;
    unsigned status = routes_match(exchange->method, exchange->target.data, match, &mismatch);
    if (!(match->route && match->route->access == ACCESS_OPEN) &&
        (authorization_identify(exchange, err) < 0 ||
         (!exchange->worker_slot && count_against_account(exchange, err) < 0)))
        return -1;
    if (status != 0 || !match->route) {
        *err = mismatch;
        return exchange_fail(exchange, status);
    }
    if (authorization_check(exchange, err) < 0 || check_key(exchange, err) < 0 ||
        check_body(exchange, err) < 0)
        return -1;
    if (match->route->duration == ROUTE_SLOW)
        exchange->permit_kind =
            match->route->streams ? RESOURCE_DOWNLOAD_PERMITS : RESOURCE_WORK_PERMITS;
    return 0;
}

bool exchange_admit(struct exchange *exchange, const char *method)
{
    struct error err;
    exchange->server->requests++;
    exchange->counted = true;
    exchange->served_ms = clock_ms();
    snprintf(exchange->method, sizeof exchange->method, "%s", method);
    if (admit(exchange, &err) == 0)
        return true;
    reply_failure(exchange, &err);
    /* If there is no body, the reply can wait for the request's end, which keeps the connection
     * open. */
    const char *length = exchange_header(exchange, "Content-Length") ?: "0";
    return strcmp(length, "0") == 0 && !exchange_header(exchange, "Transfer-Encoding");
}

static int store_body(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    struct blob *body = &exchange->body;
    if (check_size(exchange, body->size, err) < 0)
        return -1;
    hasher_add(&exchange->body_hasher, data, size);
    buffer_append(&exchange->small, data, size);
    if (exchange->small.size < SMALL_BODY && size > 0)
        return buffer_check(&exchange->small, err);
    if (buffer_check(&exchange->small, err) < 0 ||
        spool_write(&exchange->spool, exchange->server->owner, exchange->small.data,
                    exchange->small.size, err) < 0)
        return -1;
    body->fd = exchange->spool.file;
    buffer_truncate(&exchange->small, 0);
    return 0;
}

bool exchange_receive(struct exchange *exchange, const char *data, size_t size)
{
    struct error err;
    exchange->body.size += size;
    if (account_is_revoked(exchange->account))
        return false;
    if (exchange->reply.status == 0 && store_body(exchange, data, size, &err) < 0) {
        /* The file is freed at once, since the rest of the body may be slow to come. */
        spool_close(&exchange->spool);
        reply_failure(exchange, &err);
    }
    return exchange->reply.status == 0 ||
           (exchange->match.route && exchange->body.size < body_limit(exchange) + MAX_DISCARDED);
}

static int handle(void *context, const struct sink *to, struct error *err)
{
    struct exchange *exchange = context;
    const struct route *route = exchange->match.route;
    exchange->out = to;
    bool needs_none = route->access == ACCESS_OPEN || route->access == ACCESS_WORKER;
    const struct broker *broker = needs_none ? NULL : exchange_broker(exchange, err);
    int result = broker || needs_none ? route->handle(exchange, broker, err) : -1;
    /* The reply is spooled while the permit is held, which bounds how many large replies are in
     * memory. A reply to a worker has secrets, and so stays off the disk. */
    if (result == 0 && broker)
        result = reply_spool(&exchange->reply, exchange->server->owner, exchange->account, err);
    exchange_release_permit(exchange);
    return result;
}

static int wait_for_parse_memory(struct exchange *exchange, struct error *err)
{
    if (!exchange->account || exchange->match.route->body != BODY_JSON)
        return 0;
    struct claim wanted = {.account = exchange->account,
                           .resource = RESOURCE_PARSE_MEMORY,
                           .amount = json_validate_parse_memory(exchange->body.size)};
    return claim_wait(&exchange->parse_memory, wanted, exchange_interrupt(exchange), err);
}

void exchange_serve(struct exchange *exchange)
{
    struct error err;
    const struct route *route = exchange->match.route;
    struct stream *stream = NULL;
    if (exchange->reply.status != 0)
        return;
    exchange->served_ms = clock_ms();
    int result =
        exchange->body.fd >= 0 || route->body == BODY_BYTES ? store_body(exchange, "", 0, &err) : 0;
    if (result == 0)
        result = wait_for_parse_memory(exchange, &err);
    if (result == 0)
        result = route->streams ? stream_start(handle, exchange, &stream, &err)
                                : handle(exchange, NULL, &err);
    exchange->reply.stream = stream;
    claim_release(&exchange->parse_memory);
    if (result < 0)
        reply_failure(exchange, &err);
}

ssize_t exchange_read_reply(struct exchange *exchange, char *to, size_t room)
{
    exchange->answering = true;
    if (exchange->reply.stream && account_is_revoked(exchange->account))
        return -1;
    return reply_read(&exchange->reply, to, room);
}

/* The query is left out, in case someone has put a token there. */
static void log_exchange(const struct exchange *exchange, bool delivered)
{
    const struct reply *reply = &exchange->reply;
    const char *target = buffer_text(&exchange->target);
    const char *cause = (stream_failure(reply->stream) ?: &exchange->cause)->message;
    size_t size = strcspn(target, "?");
    server_log(
        "%s %s %s %s %.*s %u %" PRIu64 " %" PRIu64 "ms%s%s%s%s%s", clock_now().text, exchange->peer,
        exchange->caller.token.name[0] ? caller_label(&exchange->caller).text : "-",
        exchange->method, size < LOGGED_PATH ? (int)size : LOGGED_PATH, target, reply->status,
        reply->sent, clock_ms() - exchange->began_ms, exchange->made.id[0] ? " " : "",
        exchange->made.id, delivered ? "" : " (cut off)", cause[0] ? " " : "", cause);
}

void exchange_close(struct exchange *exchange, bool delivered)
{
    struct server *server = exchange->server;
    if (!exchange->unlogged)
        log_exchange(exchange, delivered);
    metrics_count_request(&server->metrics, exchange->match.route, exchange->reply.status);
    /* The reply goes first, because its stream may be using the other fields. */
    reply_free(&exchange->reply);
    tunnel_free(&exchange->tunnel);
    route_match_free(&exchange->match);
    worker_slot_release(&exchange->worker_slot);
    buffer_free(&exchange->target);
    buffer_free(&exchange->head);
    buffer_free(&exchange->small);
    spool_close(&exchange->spool);
    fd_close(&exchange->cancel_fd);
    claim_release(&exchange->open_request);
    account_release(&exchange->account);
    server->last_request_ms = clock_ms();
    server->requests -= exchange->counted;
}

int exchange_read_body(struct exchange *exchange, struct buffer *to, struct error *err)
{
    struct sink sink = sink_to_buffer(to);
    return exchange->body.fd >= 0
               ? blob_drain(&exchange->body, &sink, err)
               : sink_write(&sink, exchange->small.data, exchange->small.size, err);
}

int exchange_read_json(struct exchange *exchange, int (*check)(const json_t *, struct error *),
                       json_t **document, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (exchange_read_body(exchange, &text, err) < 0)
        return -1;
    if (json_validate_parse(buffer_text(&text), text.size, document, err) < 0)
        return exchange_fail(exchange, 400);
    if (check(*document, err) == 0)
        return 0;
    error_record_context(err, "the body");
    return exchange_fail(exchange, 400);
}

struct reserved_id exchange_reserved_id(struct exchange *exchange, const struct broker *broker)
{
    const char *key = exchange_header(exchange, KEY_HEADER);
    struct digest body = hasher_finish(&exchange->body_hasher);
    struct digest fingerprint =
        idempotency_fingerprint(key ?: "", exchange->method, exchange->target.data, &body);
    return reserved_id_make(broker, key, &fingerprint);
}

int exchange_claim_reserved_id(struct exchange *exchange, struct reserved_id *reserved_id,
                               struct name_lock *name_lock, struct entry *entry, struct error *err)
{
    if (reserved_id->keyed) {
        exchange_release_permit(exchange);
        if (name_lock_take(name_lock, &exchange->server->names, reserved_id->self.id,
                           exchange_interrupt(exchange), err) < 0)
            return -1;
    }
    for (;;) {
        const struct broker *broker = exchange_broker(exchange, err);
        int found = broker ? reserved_id_claim(broker, reserved_id, entry, err) : -1;
        if (found >= 0 || err->kind != ERROR_CONFLICT || err->code != EBUSY)
            return found;
        exchange_release_permit(exchange);
        if (exchange_sleep(exchange, WAIT_CHECK_MS, err) < 0)
            return -1;
    }
}

int exchange_reply_entry(struct exchange *exchange, const struct broker *broker,
                         const struct entry *entry, struct error *err)
{
    json_auto_t *description = NULL;
    if (describe_entry(broker, entry, &description, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200, TAKE(description), err);
}
