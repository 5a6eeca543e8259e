#include "net/registry/registry.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/http_client.h"
#include "base/json_text.h"
#include "base/os/disk.h"
#include "base/units.h"
#include "net/egress/url.h"
#include "net/registry/challenge.h"
#include "net/registry/login.h"

#define MANIFEST_TYPES \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, " \
    "application/vnd.docker.distribution.manifest.v2+json"

enum {
    MAX_REDIRECTS = 10,
    MAX_GUEST_TOKENS = 4,
    MAX_TRIES = 5, /* This counts consecutive tries that made no progress. */
    FIRST_WAIT_MS = 250,
    LONGEST_WAIT_S = 30,
    STALL_TIMEOUT_S = 30,
};

/* An anonymous token for a host that the registry redirects to. */
struct guest_token {
    struct url origin;
    struct buffer bearer;
};

struct registry {
    struct http *http;
    const char *host;
    const char *repository;
    struct url origin;
    bool answered; /* The registry has answered over the scheme in `origin`. */
    bool has_looked_for_login;
    struct login login;
    /* At most one of these is set, according to the registry's last challenge. */
    struct buffer bearer;
    const char *basic;
    struct guest_token guests[MAX_GUEST_TOKENS]; /* The newest replaces the oldest. */
    size_t guest_count;
};

int registry_open(const char *host, const char *repository, struct registry **registry,
                  struct error *err)
{
    struct registry *opened = *registry = calloc(1, sizeof *opened);
    if (!opened)
        return error_memory(err);
    opened->host = host;
    opened->repository = repository;
    opened->origin.tls = true;
    if (host_parse(strcmp(host, "docker.io") == 0 ? "registry-1.docker.io" : host, PORT_HTTPS,
                   &opened->origin.host, err) < 0)
        return -1;
    return http_open(&opened->http, err);
}

void registry_close(struct registry **registry)
{
    if (*registry) {
        http_close(&(*registry)->http);
        login_free(&(*registry)->login);
        buffer_free(&(*registry)->bearer);
        for (size_t i = 0; i < MAX_GUEST_TOKENS; i++)
            buffer_free(&(*registry)->guests[i].bearer);
    }
    free(TAKE(*registry));
}

/* Describes one request, including the redirects that it follows. */
struct registry_request {
    struct url url;
    const char *bearer; /* `bearer` and `basic` are sent only to the URL's own origin. */
    const char *basic;
    const char *header;
    const struct buffer *form; /* This makes the request a POST, which is not redirected. */
    bool head_only;
    struct sink to;

    struct http_call *call; /* This receives the last call that was made. */
    struct url last_url;
    struct host_text host;
    bool at_origin;
};

static const char *find_guest_token(const struct registry *registry, const struct url *url)
{
    for (size_t i = 0; i < MAX_GUEST_TOKENS; i++)
        if (registry->guests[i].bearer.size > 0 &&
            url_same_origin(url, &registry->guests[i].origin))
            return registry->guests[i].bearer.data;
    return NULL;
}

static int perform(const struct registry *registry, struct registry_request *request,
                   struct error *err)
{
    struct url url = request->url;
    for (unsigned hops = 0; hops <= MAX_REDIRECTS; hops++) {
        struct url_text text = url_format(&url);
        request->last_url = url;
        request->at_origin = url_same_origin(&url, &request->url);
        request->host = host_format_short(&url.host, PORT_HTTPS);
        http_call_free(request->call);
        *request->call = (struct http_call){
            .method = request->form        ? "POST"
                      : request->head_only ? "HEAD"
                                           : "GET",
            .url = text.text,
            .direct = host_is_loopback(&url.host),
            .bearer = request->at_origin ? request->bearer : find_guest_token(registry, &url),
            .basic = request->at_origin ? request->basic : NULL,
            .header = request->header,
            .body = request->form,
            .stall_timeout_s = STALL_TIMEOUT_S,
            .to = request->to};
        if (http_perform(registry->http, request->call, err) < 0)
            return error_wrap(err, "%s", request->host.text);
        if (request->call->location.size == 0 || request->form)
            return 0;
        bool was_tls = url.tls;
        if (url_parse(request->call->location.data, &url, err) < 0)
            return error_wrap(err, "it is redirected");
        if (was_tls && !url.tls)
            return error_set(err, ERROR_REFUSED,
                             "it is redirected from https to http; serve the registry's storage "
                             "over https");
    }
    return error_set(err, ERROR_SYSTEM, "there are too many redirects");
}

static int denied(const struct registry *registry, struct error *err)
{
    const struct login *login = &registry->login;
    if (login->from_variable)
        return error_set(err, ERROR_REFUSED,
                         "%s refused the login in " LOGIN_VARIABLE ", or has no such image; check "
                         "the name, or mend or unset that variable",
                         registry->host);
    if (login_is_set(login))
        return error_set(err, ERROR_REFUSED,
                         "%s refused your login, or has no such image; check the name, or run "
                         "'docker login %s' again",
                         registry->host, registry->host);
    return error_set(err, ERROR_REFUSED,
                     "%s wants a login, or has no such image%s%s; check the name, or run 'docker "
                     "login %s'",
                     registry->host, login->helper_error.size > 0 ? ", and " : "",
                     buffer_text(&login->helper_error), registry->host);
}

/* Turns a status into an error, and sets `wait_ms` if the request is worth retrying. */
static int explain_status(const struct registry *registry, const struct registry_request *request,
                          unsigned *wait_ms, struct error *err)
{
    const struct http_call *call = request->call;
    if (!request->at_origin && call->status >= 401 && call->status <= 404)
        return error_set(err, ERROR_REFUSED,
                         "it is redirected to %s, which answered %ld and is given no login; try "
                         "again, or pull from there by name",
                         request->host.text, call->status);
    if (call->status == 401 || call->status == 403)
        return denied(registry, err);
    if (call->status == 404)
        return error_set(err, ERROR_NOT_FOUND, "%s does not have it; check the name and the tag",
                         registry->host);
    unsigned long asked =
        strtoul(http_find_header(&call->head, "Retry-After", NULL) ?: "", NULL, 10);
    if ((call->status == 408 || call->status == 429 || call->status >= 500) &&
        asked <= LONGEST_WAIT_S)
        *wait_ms = (unsigned)asked * 1000 + 1;
    const char *said = json_string_value(json_object_get(
        json_array_get(json_object_get(call->refusal_json, "errors"), 0), "message"));
    return error_set(err, ERROR_SYSTEM, "%s answered %ld%s%.200s; try again later",
                     request->host.text, call->status, said ? ": " : "", said ?: "");
}

/* Describes the request for one token. */
struct token_request {
    const struct challenge *challenge;
    const struct url *challenger;
    const struct login *login; /* This is NULL for an anonymous token of another host. */
};

/* With a login, the scope does not come from the challenge, so that the token is good only for this
 * pull. Another host may know the repository by another name, and so may choose its scope. */
static void write_token_query(const struct registry *registry, const struct token_request *wanted,
                              struct buffer *to)
{
    const struct challenge *challenge = wanted->challenge;
    buffer_printf(to, "scope=");
    if (!wanted->login && challenge->scope.size > 0) {
        http_append_escaped(to, challenge->scope.data);
    } else {
        buffer_printf(to, "repository%%3A");
        http_append_escaped(to, registry->repository);
        buffer_printf(to, "%%3Apull");
    }
    buffer_printf(to, "%s", challenge->service.size > 0 ? "&service=" : "");
    http_append_escaped(to, buffer_text(&challenge->service));
    if (wanted->login && wanted->login->identity_token.size > 0) {
        buffer_printf(to, "&grant_type=refresh_token&client_id=outseal&refresh_token=");
        http_append_escaped(to, wanted->login->identity_token.data);
    }
}

static int fetch_token(const struct registry *registry, const struct token_request *wanted,
                       struct buffer *bearer, unsigned *wait_ms, struct error *err)
{
    const struct login *login = wanted->login ?: &(struct login){0};
    const char *realm = buffer_text(&wanted->challenge->realm);
    bool posts = login->identity_token.size > 0;
    OWNED_BUFFER query = {0};
    if (!posts)
        buffer_printf(&query, "%s%c", realm, strchr(realm, '?') ? '&' : '?');
    write_token_query(registry, wanted, &query);

    OWNED_CALL call = {0};
    struct registry_request request = {.basic = !posts && login->basic.size > 0 ? login->basic.data
                                                                                : NULL,
                                       .form = posts ? &query : NULL,
                                       .call = &call};
    if (buffer_check(&query, err) < 0 ||
        url_parse(posts ? realm : query.data, &request.url, err) < 0)
        return error_wrap(err, "the registry's token service");
    if (!request.url.tls && (wanted->challenger->tls || !host_is_loopback(&request.url.host)))
        return error_set(err, ERROR_REFUSED,
                         "the registry's token service is on plain http; serve it over https");
    if (perform(registry, &request, err) < 0) {
        *wait_ms = call.fault != HTTP_FAULT_PERMANENT;
        return -1;
    }
    /* A refusal of an anonymous token says nothing about the user's login. */
    request.at_origin &= wanted->login != NULL;
    if (!http_succeeded(&call))
        return explain_status(registry, &request, wait_ms, err);

    json_auto_t *found = http_answer_json(&call, 0);
    const char *token = value_text(found, "token");
    token = token[0] ? token : value_text(found, "access_token");
    if (!token[0] || !login_is_word(token))
        return error_set(err, ERROR_SYSTEM, "the registry's token service gave no token");
    buffer_printf(bearer, "%s", token);
    return buffer_check(bearer, err);
}

static void read_challenges(const struct http_call *refused, struct challenge *challenge)
{
    for (const char *value = NULL;
         (value = http_find_header(&refused->head, "WWW-Authenticate", value));)
        challenge_read(challenge, value);
}

static int authenticate(struct registry *registry, const struct http_call *refused,
                        unsigned *wait_ms, struct error *err)
{
    const struct login *login = &registry->login;
    OWNED_CHALLENGE challenge = {0};
    read_challenges(refused, &challenge);
    if (!registry->has_looked_for_login && login_find(registry->host, &registry->login, err) < 0)
        return -1;
    registry->has_looked_for_login = true;

    buffer_free(&registry->bearer);
    registry->basic = NULL;
    struct token_request wanted = {
        .challenge = &challenge, .challenger = &registry->origin, .login = login};
    if (challenge.bearer && login->bearer.size > 0)
        buffer_printf(&registry->bearer, "%s", login->bearer.data);
    else if (challenge.bearer)
        return fetch_token(registry, &wanted, &registry->bearer, wait_ms, err);
    else if (challenge.basic && login->basic.size > 0)
        registry->basic = login->basic.data;
    else
        return denied(registry, err);
    return buffer_check(&registry->bearer, err);
}

/* Gets an anonymous token for the host that a request was redirected to. */
static int authenticate_as_guest(struct registry *registry, const struct registry_request *refused,
                                 unsigned *wait_ms, struct error *err)
{
    OWNED_CHALLENGE challenge = {0};
    read_challenges(refused->call, &challenge);
    if (!challenge.bearer)
        return explain_status(registry, refused, wait_ms, err);
    for (size_t i = 0; i < MAX_GUEST_TOKENS; i++)
        if (url_same_origin(&refused->last_url, &registry->guests[i].origin))
            buffer_free(&registry->guests[i].bearer);
    struct guest_token *guest = &registry->guests[registry->guest_count++ % MAX_GUEST_TOKENS];
    buffer_free(&guest->bearer);
    guest->origin = refused->last_url;
    return fetch_token(
        registry, &(struct token_request){.challenge = &challenge, .challenger = &guest->origin},
        &guest->bearer, wait_ms, err);
}

struct registry_download {
    struct registry_fetch *fetch;
    struct registry_request request;
    char range[48];
    bool head_only;
    bool begun;
};

static int write_download(void *context, const void *data, size_t size, struct error *err)
{
    struct registry_download *download = context;
    struct registry_fetch *fetch = download->fetch;
    /* A server may ignore the range, and send everything. */
    if (!download->begun && download->request.call->status != 206) {
        fetch->size = 0;
        if (ftruncate(fetch->file, 0) < 0 || lseek(fetch->file, 0, SEEK_SET) < 0)
            return error_errno(err, errno, "cannot write");
    }
    download->begun = true;
    if (size > fetch->limit - fetch->size)
        return error_set(err, ERROR_DAMAGED, "it sends more than the %s that are expected",
                         units_size(fetch->limit).text);
    fetch->size += size;
    if (fetch->tick)
        fetch->tick(fetch->context, size);
    struct sink file = disk_sink(&fetch->file);
    return sink_write(&file, data, size, err);
}

static int send_request(const struct registry *registry, struct registry_download *download,
                        struct error *err)
{
    const struct registry_fetch *fetch = download->fetch;
    struct registry_request *request = &download->request;
    bool manifest = fetch->object_kind == REGISTRY_MANIFESTS;
    *request = (struct registry_request){.url = registry->origin,
                                         .bearer = registry->bearer.data,
                                         .basic = registry->basic,
                                         .head_only = download->head_only,
                                         .to = {write_download, download},
                                         .call = request->call};
    download->begun = false;
    snprintf(request->url.target, sizeof request->url.target, "/v2/%s/%s/%s", registry->repository,
             manifest ? "manifests" : "blobs", fetch->reference);
    if (manifest) {
        request->header = "Accept: " MANIFEST_TYPES;
    } else if (fetch->size > 0 && fetch->size < fetch->limit) {
        snprintf(download->range, sizeof download->range, "Range: bytes=%" PRIu64 "-", fetch->size);
        request->header = download->range;
    }
    return perform(registry, request, err);
}

static int try_once(struct registry *registry, struct registry_fetch *fetch, bool head_only,
                    unsigned *wait_ms, struct error *err)
{
    OWNED_CALL call = {0};
    struct registry_download download = {
        .fetch = fetch, .head_only = head_only, .request.call = &call};
    int result = send_request(registry, &download, err);
    if (call.fault == HTTP_FAULT_NOT_TLS && download.request.at_origin && !registry->answered &&
        host_is_loopback(&registry->origin.host)) {
        registry->origin.tls = false;
        result = send_request(registry, &download, err);
    }
    registry->answered |= result == 0;
    /* This also happens when a token expires in the middle of a pull. */
    if (result == 0 && call.status == 401 && download.request.at_origin) {
        if (authenticate(registry, &call, wait_ms, err) < 0)
            return -1;
        result = send_request(registry, &download, err);
    }
    /* Each host along the redirects may ask for a token of its own. */
    for (size_t i = 0;
         i < MAX_GUEST_TOKENS && result == 0 && call.status == 401 && !download.request.at_origin;
         i++) {
        if (authenticate_as_guest(registry, &download.request, wait_ms, err) < 0)
            return -1;
        result = send_request(registry, &download, err);
    }
    if (result < 0) {
        *wait_ms = call.fault != HTTP_FAULT_PERMANENT;
        return -1;
    }
    if (!http_succeeded(&call))
        return explain_status(registry, &download.request, wait_ms, err);
    /* The digest of a schema 1 manifest leaves out its signatures, and so would not match. */
    if (!strstr(http_find_header(&call.head, "Content-Type", NULL) ?: "", "v1+prettyjws"))
        snprintf(fetch->claimed, sizeof fetch->claimed, "%s",
                 http_find_header(&call.head, "Docker-Content-Digest", NULL) ?: "");
    return 0;
}

int registry_fetch(struct registry *registry, struct registry_fetch *fetch, struct error *err)
{
    uint64_t furthest = 0;
    for (unsigned tries = 1;; tries++) {
        unsigned wait_ms = 0;
        if (try_once(registry, fetch, false, &wait_ms, err) == 0)
            return 0;
        /* A slow connection may break often and still finish, so progress resets the count. */
        if (fetch->size > furthest + MIB) {
            furthest = fetch->size;
            tries = 1;
        }
        if (wait_ms == 0 || tries == MAX_TRIES)
            return -1;
        unsigned backoff_ms = FIRST_WAIT_MS << (tries - 1);
        clock_sleep_ms(wait_ms > backoff_ms ? wait_ms : backoff_ms);
    }
}

int registry_ask_digest(struct registry *registry, struct registry_fetch *fetch, struct error *err)
{
    return try_once(registry, fetch, true, &(unsigned){0}, err);
}
