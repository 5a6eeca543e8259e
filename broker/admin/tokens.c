#include "broker/admin/tokens.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "broker/channel/channel.h"

#define LONGEST_LIFE_MS (UINT64_C(100) * 365 * 24 * 3600 * 1000)

static int check_name(const char *name, struct error *err)
{
    if (strcmp(name, CALLER_SOCKET) == 0 || strcmp(name, CALLER_MCP) == 0)
        return error_set(err, ERROR_INVALID,
                         "in policy.json '%s' is a caller that has no token; choose another name",
                         name);
    if (strlen(name) > TOKEN_NAME_MAX || strchr(name, '/') || channel_check_name(name, err) < 0)
        return error_set(
            err, ERROR_INVALID,
            "'%s' cannot name a token; use up to %d letters, digits, '.', '_' and '-', "
            "beginning with a letter or digit",
            name, TOKEN_NAME_MAX);
    return 0;
}

/* A prefix always matches whole components of a name, so a trailing slash changes nothing and is
 * dropped. */
static int read_prefix(const char *text, struct token *token, struct error *err)
{
    size_t size = strlen(text);
    OWNED_MEMORY char *name = strndup(text, size - (size > 0 && text[size - 1] == '/'));
    if (!name)
        return error_memory(err);
    if (channel_check_name(name, err) < 0)
        return error_wrap(err, "--prefix");
    snprintf(token->prefix, sizeof token->prefix, "%s", name);
    return 0;
}

static int read_expiry(const char *text, struct token *token, struct error *err)
{
    uint64_t ms;
    struct timespec then;
    clock_gettime(CLOCK_REALTIME, &then);
    /* A number without a unit is refused, because it would be read as seconds when days were
     * probably meant. */
    bool is_bare = units_is_bare(text);
    bool is_time = !is_bare && units_parse_time(text, &ms, err) == 0;
    if ((!is_bare && !is_time && err->code == UNITS_AMBIGUOUS) || clock_check_zone(text, err) < 0)
        return error_wrap(err, "--expires");
    if (is_time && ms > 0 && ms <= LONGEST_LIFE_MS) {
        ms += (uint64_t)then.tv_nsec / 1000000;
        token->expires = clock_format((struct timespec){.tv_sec = then.tv_sec + (time_t)(ms / 1000),
                                                        .tv_nsec = (long)(ms % 1000) * 1000000});
        return 0;
    }
    if (!clock_parse_date(text, &token->expires))
        return error_set(err, ERROR_INVALID,
                         "--expires: '%s' is not a time; write it like 12h, 30d or 2030-01-31",
                         text);
    if (token_has_expired(token))
        return error_set(err, ERROR_INVALID, "--expires: %s is past; give a later time", text);
    return 0;
}

int tokens_create(const struct broker *broker, const struct token_request *request,
                  struct token *token, struct buffer *text, struct error *err)
{
    *token = (struct token){.read_only = request->read_only, .created = clock_now()};
    snprintf(token->name, sizeof token->name, "%s", request->name);
    if (check_name(request->name, err) < 0 ||
        (request->prefix && read_prefix(request->prefix, token, err) < 0) ||
        (request->expires && read_expiry(request->expires, token, err) < 0) ||
        log_check_signer(broker->store, err) < 0)
        return -1;
    return token_create(broker->store, token, text, err);
}

int tokens_revoke(const struct broker *broker, const char *name, struct error *err)
{
    int found =
        store_check_ours(broker->store, err) < 0 ? -1 : token_remove(broker->store, name, err);
    /* The message does not quote the name, which may be the secret token itself. */
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "no token has that name; 'outseal token ls' lists them");
    return found < 0 ? -1 : 0;
}
