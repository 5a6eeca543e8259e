/* Carries one HTTP request from its first line to the end of its reply, and gives the route's
 * handler the request's headers, query and body. A request with its reply is called an exchange.
 * The caller is identified and authorised from the request line and headers alone, before any of
 * the body is read. */
#pragma once

#include "broker/core/idempotency.h"
#include "broker/http/concurrency_permit.h"
#include "broker/http/reply.h"
#include "broker/http/routes.h"
#include "broker/http/server_private.h"

struct exchange {
    struct server *server;
    struct deadline *deadline; /* This belongs to the request's connection. */
    uint64_t began_ms;
    uint64_t served_ms; /* This is when the head had arrived, and later when the body had. */
    int socket;
    int cancel_fd; /* See exchange_cancel_fd. */
    char peer[64];

    char method[16];
    struct buffer target; /* The target is kept as it was sent, still escaped. */
    struct buffer head;   /* This is the list of header lines. */
    struct route_match match;
    struct caller caller;
    struct account *account;         /* This is NULL until the caller is known. */
    struct worker_slot *worker_slot; /* A cluster's worker has this in place of an account. */

    /* A small body stays in `small`. A larger one goes to `spool`, and `body` refers to that. */
    struct blob body;
    struct spool spool;
    struct buffer small;
    struct hasher body_hasher;

    struct reply reply;
    const struct sink *out;  /* A route that streams writes its body here. */
    struct tunnel *tunnel;   /* If this is set, the connection is upgraded after the reply. */
    struct entry_link made;  /* This names the entry that the request made, for the server's log. */
    struct error cause;      /* This holds a failure that was the server's fault, for the log. */
    unsigned failure_status; /* This overrides the status for the kind of a handler's error. */

    enum resource permit_kind;
    struct claim open_request;
    struct claim parse_memory; /* A handler releases this before any long wait. */
    struct claim permit;
    struct claim large_permit;
    struct pooled_broker pooled;

    bool over_unix;
    bool from_owner; /* The peer is the server's own user or root, on a Unix socket. */
    bool counted;    /* The request is counted in the server's `requests`. */
    bool unlogged;   /* The request is too routine to be logged. */

    /* Any thread that calls the request's interrupt uses these two flags. */
    atomic_bool answering; /* The server has begun to send the reply. */
    atomic_bool hung_up;   /* The interrupt has failed because the client is gone. */
};

/* microhttpd.c calls the next six functions in this order. exchange_admit returns false if the
 * reply is to be sent without reading the body. exchange_receive returns false if the connection is
 * to be closed. exchange_read_reply returns what reply_read does. */
void exchange_open(struct exchange *exchange, struct server *server, const char *target);
bool exchange_admit(struct exchange *exchange, const char *method);
bool exchange_receive(struct exchange *exchange, const char *data, size_t size);
void exchange_serve(struct exchange *exchange);
ssize_t exchange_read_reply(struct exchange *exchange, char *to, size_t room);
void exchange_close(struct exchange *exchange, bool delivered);

/* Route handlers use the functions below, and those of concurrency_permit.h. The first three return
 * NULL or false if the header or parameter is absent. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_query(const struct exchange *exchange, const char *name);
bool exchange_query_flag(const struct exchange *exchange, const char *name);

/* Sets the HTTP status for the handler's error, and returns -1. */
int exchange_fail(struct exchange *exchange, unsigned status);
/* Records an error, as error_set does with the same arguments, and then calls exchange_fail. */
#define exchange_refuse(exchange, status, ...) \
    (error_record(__VA_ARGS__), exchange_fail(exchange, status))

int exchange_read_body(struct exchange *exchange, struct buffer *to, struct error *err);
int exchange_read_json(struct exchange *exchange, int (*check)(const json_t *, struct error *),
                       json_t **document, struct error *err);
struct reserved_id exchange_reserved_id(struct exchange *exchange, const struct broker *broker);
/* Returns what reserved_id_claim does. If a request with the same key is under way on any server,
 * the present request is a retry after a broken connection, and waits for the first to end. */
int exchange_claim_reserved_id(struct exchange *exchange, struct reserved_id *reserved_id,
                               struct name_lock *name_lock, struct entry *entry, struct error *err);
int exchange_reply_entry(struct exchange *exchange, const struct broker *broker,
                         const struct entry *entry, struct error *err);
