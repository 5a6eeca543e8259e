/* Serves the routes that start, list and stop sessions, that pass input to a session's command, and
 * that open a tunnel to a session's port. The commands themselves are runs. */
#include "artifacts/receipt/json_values.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"
#include "broker/service/request_once.h"
#include "broker/session/session_control.h"

enum {
    MAX_INPUT_BYTES = 256 * 1024,
    STOP_POLL_MS = 5,
};

int route_session_start(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct server *server = exchange->server;
    json_auto_t *document = NULL;
    OWNED_RESERVED_ID reserved_id = exchange_reserved_id(exchange, broker);
    OWNED_NAME_LOCK name_lock = {0};
    OWNED_ENTRY made = {0};
    if (exchange_read_json(exchange, parsed_request_check_session_shape, &document, err) < 0)
        return -1;
    if (server->draining)
        return error_set(err, ERROR_REFUSED, "the server is shutting down; try again");
    int found = exchange_claim_reserved_id(exchange, &reserved_id, &name_lock, &made, err);
    /* This route holds its permit while it waits for the channel, as route_seal does. */
    broker = found < 0 ? NULL : exchange_change_permit(exchange, RESOURCE_DOWNLOAD_PERMITS, err);
    int cancel_fd = broker ? exchange_cancel_fd(exchange, err) : -1;
    if (cancel_fd < 0)
        return -1;

    json_auto_t *description = NULL;
    OWNED_LIVE_SESSION earlier = {0};
    struct broker with_id = *broker;
    with_id.reserved_id = &reserved_id;
    if ((found ? session_registry_find(broker, made.channel, made.self.id, &earlier, err)
               : held_sessions_start(&server->sessions, &with_id, exchange->account, document,
                                     server->service.terms, cancel_fd, &description, err)) < 0)
        return -1;
    exchange->made = reserved_id.self;
    return reply_json(&exchange->reply, 200, json_incref(description ?: earlier.description), err);
}

int route_sessions(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_auto_t *items = NULL;
    if (session_registry_list(broker, &items, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200, json_pack("{sO sn}", "items", items, "next"), err);
}

int route_session(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_t *description;
    if (session_describe(broker, exchange->match.name.data, &description, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200, description, err);
}

int route_session_stop(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    OWNED_ENTRY end = {0};
    if (session_ask_to_stop(broker, exchange->match.name.data, exchange_query(exchange, "id"),
                            &session, err) < 0)
        return -1;
    exchange_release_permit(exchange);
    while (!session_registry_has_ended(&session))
        if (exchange_sleep(exchange, STOP_POLL_MS, err) < 0)
            return -1;
    broker = exchange_broker(exchange, err);
    if (!broker || session_read_end(broker, &session, &end, err) < 0)
        return -1;
    exchange->made = end.self;
    return exchange_reply_entry(exchange, broker, &end, err);
}

int route_session_port(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct published_port port;
    OWNED(tunnel_free) struct tunnel *tunnel = malloc(sizeof *tunnel);
    if (!tunnel)
        return error_memory(err);
    *tunnel = (struct tunnel){.relay = -1, .sent_all = -1};
    if (session_grants_parse_port(exchange->match.path.data, &port, err) < 0)
        return exchange_fail(exchange, 400);
    if (strchr(exchange->match.path.data, ':'))
        return exchange_refuse(exchange, 400, err, ERROR_INVALID,
                               "a server binds no port; name just the container's");
    if (session_check_port(broker, exchange->match.name.data, exchange_query(exchange, "id"),
                           port.port, &exchange->server->service.terms->grants, &tunnel->session,
                           err) < 0)
        return -1;
    if (strcmp(exchange->method, "GET") != 0 ||
        strcasecmp(exchange_header(exchange, "Upgrade") ?: "", SESSION_TUNNEL_PROTOCOL) != 0)
        return reply_json(&exchange->reply, 200, json_incref(tunnel->session.description), err);

    exchange->reply.status = 101;
    reply_header(&exchange->reply, "Upgrade", SESSION_TUNNEL_PROTOCOL);
    tunnel->port = port.port;
    tunnel->request = exchange->open_request;
    exchange->open_request = (struct claim){0};
    account_retain(exchange->account);
    exchange->tunnel = TAKE(tunnel);
    return 0;
}

/* JSON has one type of number, so 4.0 is as good as 4. */
static int check_offset(const json_t *value, struct error *err)
{
    double offset = json_number_value(value);
    return json_is_number(value) && offset >= 0 && offset < 1e15 &&
                   offset == (double)(uint64_t)offset
               ? 0
               : json_validate_wrong_type("a whole number", err);
}

static int check_input(const json_t *document, struct error *err)
{
    static const struct json_field fields[] = {
        {"offset", .check = check_offset},
        {"base64", .check_text = json_validate_check_any_text},
        {"end", .check = json_validate_check_boolean},
        {"terminal", .check_text = run_check_terminal},
        {0},
    };
    if (json_validate_check(document, fields, err) < 0)
        return -1;
    if (json_object_get(document, "base64") && !json_object_get(document, "offset"))
        return error_set(err, ERROR_INVALID, "offset is missing; give how many bytes came before");
    return 0;
}

static int read_piece(struct exchange *exchange, struct live_input_piece *piece, struct error *err)
{
    json_auto_t *document = NULL;
    if (exchange_read_json(exchange, check_input, &document, err) < 0)
        return -1;
    const char *terminal = value_text(document, "terminal");
    piece->offset = (uint64_t)json_number_value(json_object_get(document, "offset"));
    piece->ends_stdin = json_is_true(json_object_get(document, "end"));
    if (!base64_decode(value_text(document, "base64"), &piece->bytes) ||
        piece->bytes.size > MAX_INPUT_BYTES)
        return exchange_refuse(exchange, 400, err, ERROR_INVALID,
                               "base64 must hold at most %s, and have its padding",
                               units_size(MAX_INPUT_BYTES).text);
    return terminal[0] ? run_parse_terminal(terminal, &piece->terminal, err) : 0;
}

static void piece_free(struct live_input_piece *piece)
{
    buffer_free(&piece->bytes);
}

int route_input(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *ref = exchange->match.name.data;
    OWNED(piece_free) struct live_input_piece piece = {0};
    if (read_piece(exchange, &piece, err) < 0)
        return -1;
    claim_release(&exchange->parse_memory);
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    OWNED_ENTRY ended = {0};
    uint64_t offset = piece.offset;
    int is_open = queued_run ? 1 : ref_resolve(broker, ref, &ended, err);
    if (queued_run) {
        struct live_input *input = queued_run_input(queued_run, broker->caller, err);
        int cancel_fd = input ? exchange_cancel_fd(exchange, err) : -1;
        exchange_release_permit(exchange);
        is_open = cancel_fd < 0 ? -1 : live_input_write(input, &piece, cancel_fd, &offset, err);
    }
    if (is_open < 0)
        return -1;
    return reply_json(&exchange->reply, 200,
                      json_pack("{sI sb}", "offset", (json_int_t)offset, "open", is_open), err);
}
