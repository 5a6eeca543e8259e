/* Makes Outseal's own HTTP requests: to a registry, a Docker daemon, a cluster or another Outseal
 * server. Requests from the code in a container go through net/proxy instead. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/io.h"

#define HTTP_INSECURE_VARIABLE "OUTSEAL_INSECURE_HTTP"

/* Returns whether OUTSEAL_INSECURE_HTTP is 1, which lets a client or a worker use plain HTTP beyond
 * the loopback interface. */
bool http_insecure_is_allowed(void);

/* A client keeps its connections open between requests. Only one thread may use it at a time. */
struct http;

#define OWNED_HTTP OWNED(http_close) struct http

int http_open(struct http **http, struct error *err);
void http_close(struct http **http);

/* Says why a request got no complete answer. */
enum http_fault {
    HTTP_FAULT_PERMANENT,
    HTTP_FAULT_TRANSIENT, /* The connection broke or stalled, so a retry may succeed. */
    HTTP_FAULT_NOT_TLS,   /* The TLS handshake failed. */
};

/* Describes one request and receives its answer. Only `method` and `url` are required. Redirects
 * are not followed. */
struct http_call {
    const char *method;
    const char *url;
    const char *path;   /* This is appended to `url`. */
    const char *socket; /* Connect to this Unix socket, whatever the URL says. */
    bool direct;        /* Use no proxy, whatever the environment says. */

    const char *bearer;           /* This token is sent in the Authorization header. */
    const char *basic;            /* Or set this to USER:PASSWORD in base64, but not both. */
    const char *content_type;     /* With `json`, the default is application/json. */
    const char *header;           /* This is one more header line. */
    const struct buffer *headers; /* This is a list of more header lines. */

    /* The first of these three that is set is the request's body. */
    const json_t *json;
    const struct buffer *body;
    FILE *upload; /* This must be a regular file, and is sent from its start. */

    const struct buffer *authority; /* Trust only these PEM certificates. */
    const char *pin; /* Trust only this key, written as sha256//BASE64, under any host name. */

    unsigned stall_timeout_s; /* The call fails if it makes no progress for this long. */
    bool waits;               /* Apply `stall_timeout_s` only to connecting. */
    unsigned max_ms;          /* This limits the whole call. */
    const int *cancel_fd;     /* Once this is readable, the call fails within a second. */
    unsigned grace_s; /* This delays a cancellation, so that a request is not left half done. */

    /* This receives the body of a successful answer, after `status` has been set. Without a sink,
     * up to 16 MiB of the body are kept in `answer`. */
    struct sink to;

    /* http_perform fills in the remaining fields. */
    long status;
    struct buffer head; /* This is the list of the answer's header lines. */
    struct buffer answer;
    struct buffer refusal;  /* This is the body of an answer that is not a success. */
    json_t *refusal_json;   /* This is `refusal` parsed, or NULL. */
    struct buffer location; /* This is the absolute URL that a redirect leads to. */
    enum http_fault fault;
};

#define OWNED_CALL OWNED(http_call_free) struct http_call

void http_call_free(struct http_call *call);
/* Succeeds if a complete answer arrived, whatever its status. */
int http_perform(struct http *http, struct http_call *call, struct error *err);
/* Connects to the call's server, with its proxy and TLS, but sends no request. The call may have no
 * headers, body or `cancel_fd`. Returns the socket, which is only for polling, or -1. From then on
 * the client can be used only with http_transfer_bytes. */
int http_connect(struct http *http, struct http_call *call, struct error *err);
/* Works like send or recv on a non-blocking socket. `http` is a struct http. */
ssize_t http_transfer_bytes(void *http, bool sends, void *data, size_t size);
/* Returns whether the status is 2xx. */
bool http_succeeded(const struct http_call *call);
/* Parses `answer` with these jansson flags. Returns a new reference, or NULL if it is not JSON. */
json_t *http_answer_json(const struct http_call *call, size_t flags);
/* Returns the string under `key` in the JSON body of a refusal, or "" if there is none. */
const char *http_refusal_text(const struct http_call *call, const char *key);

/* Returns a sink that appends to `answer`, and fails beyond 16 MiB. */
struct sink http_answer_sink(struct buffer *answer);

/* Returns the value of the next header called `name`, or NULL. `after` is the previous result, or
 * NULL to search from the start. */
const char *http_find_header(const struct buffer *head, const char *name, const char *after);
/* Appends text in percent-encoding, as one value of a query or a form. */
void http_append_escaped(struct buffer *to, const char *text);
/* Decodes percent-encoding. Fails on a stray % and on a NUL. */
bool http_append_unescaped(struct buffer *to, const char *text, size_t size);
