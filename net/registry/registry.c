#include "net/registry/registry.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/http_client.h"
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
    MAX_TRIES = 5, /* in a row, of those that got no further */
    FIRST_WAIT_MS = 250,
    LONGEST_WAIT_S = 30,
    PATIENCE_S = 30,
};

struct registry {
    struct http *http;
    const char *host;
    const char *repository;
    struct url origin;
    bool answered; /* over the scheme in `origin` */
    bool has_looked_for_login;
    struct login login;
    struct buffer authorization; /* a whole header, or empty */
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
        buffer_free(&(*registry)->authorization);
    }
    free(TAKE(*registry));
}

/* One request, with its redirects. */
struct queued_run {
    struct url url;
    const char *authorization; /* a header for the URL's own origin, or empty */
    struct buffer headers;
    const struct buffer *form; /* makes it a POST, which is not redirected */
    struct sink to;

    struct http_call call; /* the last */
    struct host_text host;
    bool at_origin;
};

static void queued_run_free(struct queued_run *queued_run)
{
    buffer_free(&queued_run->headers);
    http_call_free(&queued_run->call);
}

static int run_queued_run(const struct registry *registry, struct queued_run *queued_run,
                          struct error *err)
{
    struct url url = queued_run->url;
    size_t common = queued_run->headers.size;
    for (unsigned hops = 0; hops <= MAX_REDIRECTS; hops++) {
        struct url_text text = url_format(&url);
        queued_run->at_origin = url_same_origin(&url, &queued_run->url);
        queued_run->host = host_format_short(&url.host, PORT_HTTPS);
        buffer_truncate(&queued_run->headers, common);
        if (queued_run->at_origin && queued_run->authorization[0])
            buffer_append_item(&queued_run->headers, queued_run->authorization);
        http_call_free(&queued_run->call);
        queued_run->call = (struct http_call){.method = queued_run->form ? "POST" : "GET",
                                              .url = text.text,
                                              .direct = host_is_loopback(&url.host),
                                              .headers = &queued_run->headers,
                                              .body = queued_run->form,
                                              .patience_s = PATIENCE_S,
                                              .to = queued_run->to};
        if (http_perform(registry->http, &queued_run->call, err) < 0)
            return error_wrap(err, "%s", queued_run->host.text);
        if (queued_run->call.location.size == 0 || queued_run->form)
            return 0;
        bool was_tls = url.tls;
        if (url_parse(queued_run->call.location.data, &url, err) < 0)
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
    if (login->basic.size > 0 || login->identity_token.size > 0 || login->bearer.size > 0)
        return error_set(err, ERROR_REFUSED,
                         "%s refused your login, or has no such image; check the name, or run "
                         "'docker login %s' again",
                         registry->host, registry->host);
    return error_set(err, ERROR_REFUSED,
                     "%s wants a login, or has no such image%s%s; check the name, or run 'docker "
                     "login %s'",
                     registry->host, login->trouble.size > 0 ? ", and " : "",
                     buffer_text(&login->trouble), registry->host);
}

/* `wait_ms` is set if it is worth trying again. */
static int explain_status(const struct registry *registry, const struct queued_run *queued_run,
                          unsigned *wait_ms, struct error *err)
{
    const struct http_call *call = &queued_run->call;
    if (!queued_run->at_origin && call->status >= 401 && call->status <= 404)
        return error_set(err, ERROR_REFUSED,
                         "it is redirected to %s, which answered %ld and is given no login; try "
                         "again, or pull from there by name",
                         queued_run->host.text, call->status);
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
    json_auto_t *answer = json_loads(buffer_text(&call->refusal), 0, NULL);
    const char *said = json_string_value(
        json_object_get(json_array_get(json_object_get(answer, "errors"), 0), "message"));
    return error_set(err, ERROR_SYSTEM, "%s answered %ld%s%.200s; try again later",
                     queued_run->host.text, call->status, said ? ": " : "", said ?: "");
}

/* The scope is ours and not the challenge's, so that no token is good for more than this pull. */
static void write_token_request(const struct registry *registry, const struct challenge *challenge,
                                struct buffer *to)
{
    buffer_printf(to, "scope=repository%%3A");
    http_append_escaped(to, registry->repository);
    buffer_printf(to, "%%3Apull%s", challenge->service.size > 0 ? "&service=" : "");
    http_append_escaped(to, buffer_text(&challenge->service));
    if (registry->login.identity_token.size > 0) {
        buffer_printf(to, "&grant_type=refresh_token&client_id=outseal&refresh_token=");
        http_append_escaped(to, registry->login.identity_token.data);
    }
}

static int fetch_token(struct registry *registry, const struct challenge *challenge,
                       unsigned *wait_ms, struct error *err)
{
    const struct login *login = &registry->login;
    const char *realm = buffer_text(&challenge->realm);
    bool posts = login->identity_token.size > 0;
    OWNED_BUFFER request = {0};
    OWNED_BUFFER basic = {0};
    OWNED_BUFFER answer = {0};
    if (!posts)
        buffer_printf(&request, "%s%c", realm, strchr(realm, '?') ? '&' : '?');
    write_token_request(registry, challenge, &request);
    if (!posts && login->basic.size > 0)
        buffer_printf(&basic, "Authorization: Basic %s", login->basic.data);

    OWNED(queued_run_free)
    struct queued_run queued_run = {.authorization = buffer_text(&basic),
                                    .form = posts ? &request : NULL,
                                    .to = http_keep_in(&answer)};
    if (buffer_check(&request, err) < 0 ||
        url_parse(posts ? realm : request.data, &queued_run.url, err) < 0)
        return error_wrap(err, "the registry's token service");
    if (!queued_run.url.tls && (registry->origin.tls || !host_is_loopback(&queued_run.url.host)))
        return error_set(err, ERROR_REFUSED,
                         "the registry's token service is on plain http; serve it over https");
    if (run_queued_run(registry, &queued_run, err) < 0) {
        *wait_ms = queued_run.call.fault != HTTP_FAULT_LASTING;
        return -1;
    }
    if (!http_succeeded(&queued_run.call))
        return explain_status(registry, &queued_run, wait_ms, err);

    json_auto_t *found = json_loads(buffer_text(&answer), 0, NULL);
    const char *token = json_string_value(json_object_get(found, "token")) ?: "";
    token = token[0] ? token : json_string_value(json_object_get(found, "access_token")) ?: "";
    if (!token[0] || !login_is_word(token))
        return error_set(err, ERROR_SYSTEM, "the registry's token service gave no token");
    buffer_printf(&registry->authorization, "Authorization: Bearer %s", token);
    return 0;
}

static int authenticate(struct registry *registry, const struct http_call *refused,
                        unsigned *wait_ms, struct error *err)
{
    const struct login *login = &registry->login;
    OWNED_CHALLENGE challenge = {0};
    for (const char *value = NULL;
         (value = http_find_header(&refused->head, "WWW-Authenticate", value));)
        challenge_read(&challenge, value);
    if (!registry->has_looked_for_login && login_find(registry->host, &registry->login, err) < 0)
        return -1;
    registry->has_looked_for_login = true;

    buffer_truncate(&registry->authorization, 0);
    if (challenge.bearer && login->bearer.size > 0)
        buffer_printf(&registry->authorization, "Authorization: Bearer %s", login->bearer.data);
    else if (challenge.bearer)
        return fetch_token(registry, &challenge, wait_ms, err);
    else if (challenge.basic && login->basic.size > 0)
        buffer_printf(&registry->authorization, "Authorization: Basic %s", login->basic.data);
    else
        return denied(registry, err);
    return buffer_check(&registry->authorization, err);
}

struct download {
    struct registry_fetch *fetch;
    struct queued_run queued_run;
    bool begun;
};

static void download_free(struct download *download)
{
    queued_run_free(&download->queued_run);
}

static int write_download(void *context, const void *data, size_t size, struct error *err)
{
    struct download *download = context;
    struct registry_fetch *fetch = download->fetch;
    /* A server may pass over a range, and send it all. */
    if (!download->begun && download->queued_run.call.status != 206) {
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

static int ask(const struct registry *registry, struct download *download, struct error *err)
{
    const struct registry_fetch *fetch = download->fetch;
    struct queued_run *queued_run = &download->queued_run;
    bool manifest = fetch->shelf == REGISTRY_MANIFESTS;
    queued_run_free(queued_run);
    *queued_run = (struct queued_run){registry->origin, buffer_text(&registry->authorization),
                                      .to = {write_download, download}};
    download->begun = false;
    snprintf(queued_run->url.target, sizeof queued_run->url.target, "/v2/%s/%s/%s",
             registry->repository, manifest ? "manifests" : "blobs", fetch->reference);
    if (manifest) {
        buffer_append_item(&queued_run->headers, "Accept: " MANIFEST_TYPES);
    } else if (fetch->size > 0 && fetch->size < fetch->limit) {
        buffer_printf(&queued_run->headers, "Range: bytes=%" PRIu64, fetch->size);
        buffer_append_item(&queued_run->headers, "-");
    }
    return run_queued_run(registry, queued_run, err);
}

static int try_once(struct registry *registry, struct registry_fetch *fetch, unsigned *wait_ms,
                    struct error *err)
{
    OWNED(download_free) struct download download = {.fetch = fetch};
    const struct http_call *call = &download.queued_run.call;
    int result = ask(registry, &download, err);
    if (call->fault == HTTP_FAULT_NOT_TLS && download.queued_run.at_origin && !registry->answered &&
        host_is_loopback(&registry->origin.host)) {
        registry->origin.tls = false;
        result = ask(registry, &download, err);
    }
    registry->answered |= result == 0;
    /* Also when a token has run out in the middle of a pull. */
    if (result == 0 && call->status == 401 && download.queued_run.at_origin) {
        if (authenticate(registry, call, wait_ms, err) < 0)
            return -1;
        result = ask(registry, &download, err);
    }
    if (result < 0) {
        *wait_ms = call->fault != HTTP_FAULT_LASTING;
        return -1;
    }
    if (!http_succeeded(call))
        return explain_status(registry, &download.queued_run, wait_ms, err);
    /* The digest of a manifest of schema 1 leaves its signatures out. */
    if (!strstr(http_find_header(&call->head, "Content-Type", NULL) ?: "", "v1+prettyjws"))
        snprintf(fetch->claimed, sizeof fetch->claimed, "%s",
                 http_find_header(&call->head, "Docker-Content-Digest", NULL) ?: "");
    return 0;
}

int registry_fetch(struct registry *registry, struct registry_fetch *fetch, struct error *err)
{
    uint64_t furthest = 0;
    for (unsigned tries = 1;; tries++) {
        unsigned wait_ms = 0;
        if (try_once(registry, fetch, &wait_ms, err) == 0)
            return 0;
        /* A slow line may break often, and still get there. */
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
