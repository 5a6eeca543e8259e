/* HTTP requests of the broker's own, to a registry, a daemon, a cluster or a server. libcurl is
 * loaded at the first one, since that takes as long as starting a container. Nothing that code
 * sends comes through here. */
#pragma once

#include <stdio.h>

#include "base/io.h"

#define HTTP_INSECURE_VARIABLE "OUTSEAL_INSECURE_HTTP"

/* Whether that variable is 1, which lets a client or a worker use plain HTTP beyond the loopback.
 */
bool http_insecure_is_allowed(void);

struct http; /* keeps connections, and belongs to one thread */

#define OWNED_HTTP OWNED(http_close) struct http

int http_open(struct http **http, struct error *err);
void http_close(struct http **http);

enum http_fault {
    HTTP_FAULT_LASTING,
    HTTP_FAULT_PASSING, /* the connection broke or stalled, and may not next time */
    HTTP_FAULT_NOT_TLS,
};

/* Set the first group, and zero the rest. No redirect is followed. */
struct http_call {
    const char *method;
    const char *url;
    const char *socket;           /* optional: a path to connect to, whatever the URL says */
    bool direct;                  /* no proxy is used, whatever the environment says */
    const struct buffer *headers; /* optional: a list of whole lines */
    const struct buffer *body;    /* optional */
    unsigned patience_s;          /* how long nothing may happen */
    const int *cancel_fd; /* optional: once it is readable, the call fails within a second */
    unsigned grace_s;     /* or so much later, for a request that must not be left half done */
    struct sink to;       /* gets the body of a success, once `status` is set */
    FILE *upload;         /* optional, in place of a body: a plain file, sent whole */
    bool waits;           /* once connected, the answer may take any time */
    const struct buffer *authority; /* optional: the only certificates that are trusted, as PEM */
    const char *pin;                /* or the only key, as sha256//BASE64, under whatever name */
    unsigned most_ms;               /* optional: for the whole call */

    long status;
    struct buffer head;     /* each header, as a list of strings */
    struct buffer refusal;  /* the start of any other body */
    struct buffer location; /* where a redirect leads, as a whole URL */
    enum http_fault fault;
};

#define OWNED_CALL OWNED(http_call_free) struct http_call

void http_call_free(struct http_call *call);
/* Succeeds if a whole answer came, whatever its status. */
int http_perform(struct http *http, struct http_call *call, struct error *err);
bool http_succeeded(const struct http_call *call);

/* For a short answer, which is held whole. It takes up to 16 MiB. */
struct sink http_keep_in(struct buffer *answer);

/* The value of the next header of this name after `after`, which may be NULL; or NULL. */
const char *http_find_header(const struct buffer *head, const char *name, const char *after);
/* Appends a text as one value of a query or a form. */
void http_append_escaped(struct buffer *to, const char *text);
/* Undoes that. Fails on a stray % and on a NUL. */
bool http_append_unescaped(struct buffer *to, const char *text, size_t size);
