#include "broker/http/authorization.h"

#include <string.h>

#include "broker/cluster/cluster.h"

#define BEARER "Bearer "

static int check_token(struct exchange *exchange, const char *text, struct error *err)
{
    struct token token;
    const struct broker *broker = exchange_broker(exchange, err);
    int found = broker ? token_recognise(broker->store, text, &token, err) : -1;
    exchange_release_permit(exchange);
    if (found < 0)
        return -1;
    if (found && !token_has_expired(&token)) {
        exchange->caller = (struct caller){.token = token, .presented = true};
        return 0;
    }
    return exchange_refuse(exchange, 401, err, ERROR_DENIED,
                           "the token %s; the server's operator can make a new one",
                           found ? "has expired" : "is wrong, or has been revoked");
}

static int check_worker(struct exchange *exchange, const char *bearer, struct error *err)
{
    struct cluster *cluster = exchange->server->service.terms->cluster;
    if (worker_slot_find(cluster ? &cluster->worker_slots : NULL,
                         buffer_text(&exchange->match.name), bearer,
                         exchange_header(exchange, WORKER_VERSION_HEADER) ?: "",
                         &exchange->worker_slot, err) == 0)
        return 0;
    return exchange_fail(exchange, err->kind == ERROR_DENIED ? 401 : 0);
}

int authorization_identify(struct exchange *exchange, struct error *err)
{
    const struct route *route = exchange->match.route;
    const char *given = exchange_header(exchange, "Authorization");
    const char *bearer = given && strncasecmp(given, BEARER, strlen(BEARER)) == 0
                             ? given + strlen(BEARER) + strspn(given + strlen(BEARER), " ")
                             : NULL;
    if (route && route->access == ACCESS_WORKER)
        return check_worker(exchange, bearer ?: "", err);
    if (bearer)
        return check_token(exchange, bearer, err);
    if (!given && exchange->from_owner) {
        exchange->caller = (struct caller){.token.name = CALLER_SOCKET,
                                           .local = exchange->server->settings.parent >= 0};
        return 0;
    }
    return exchange_refuse(
        exchange, 401, err, ERROR_DENIED,
        "this needs a token from 'outseal token create', as 'Authorization: Bearer TOKEN'");
}

int authorization_check(const struct exchange *exchange, struct error *err)
{
    const struct route *route = exchange->match.route;
    const struct token *token = &exchange->caller.token;
    if (route->access == ACCESS_WRITE && token->read_only)
        return error_set(err, ERROR_DENIED, "this token can only read; use one that can write");
    if (route->access == ACCESS_READ_ALL && token->prefix[0])
        return error_set(err, ERROR_DENIED,
                         "this is about every caller; use a token with no prefix");
    /* A new run is refused later, because a request may be the retry of a run that is under way. */
    if (route->access == ACCESS_WRITE && route->duration == ROUTE_SLOW &&
        exchange->server->draining)
        return error_set(err, ERROR_REFUSED, "the server is shutting down; try again");
    return 0;
}
