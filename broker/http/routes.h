/* The routes. One table says of each who may call it, what it takes, and what serves it. */
#pragma once

#include "broker/core/broker.h"
#include "broker/core/json_validate.h"

enum route_access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_WHOLE, /* to read, with no prefix */
    ACCESS_OPEN,
    ACCESS_WORKER, /* with the credential of the run that it names */
};

enum route_body {
    BODY_NONE,
    BODY_JSON,
    BODY_BYTES,
};

enum route_manner {
    MANNER_BRIEF,
    MANNER_LONG,
};

struct exchange;

/* Sets the exchange's reply, or fails. An open route, or a worker's, has no broker. */
typedef int route_handler(struct exchange *exchange, const struct broker *broker,
                          struct error *err);

struct route {
    const char *method;
    const char *pattern; /* with {ref} or {channel} for one part, and {path} for all the rest */
    route_handler *handle;
    enum route_access access;
    enum route_body body;
    enum route_manner manner;
    bool streams;
    const struct field *query; /* or NULL */
};

enum {
    ROUTES_MAX = 40,
    PAGE_USUAL = 100,
    PAGE_MAX = 1000,
};

extern const struct route routes[]; /* ends with a zeroed one */

/* Zeroed is none. All is decoded. */
struct match {
    const struct route *route;
    struct buffer name; /* the ref or the channel */
    struct buffer path;
    struct buffer query;   /* a name, then its value, for each */
    struct buffer allowed; /* the methods of that path */
};

void match_free(struct match *match);
const char *match_query(const struct match *match, const char *name);
/* Returns 0, or the status that says why it does not fit. */
unsigned routes_match(const char *method, const char *target, struct match *match,
                      struct error *err);

route_handler route_run, route_show, route_cancel, route_seal, route_queue, route_events,
    route_fork, route_reset, route_put_file, route_put_tar, route_file, route_log, route_tar,
    route_excerpt, route_channels, route_history, route_grants, route_tree, route_changes,
    route_receipt, route_bundle, route_verification, route_report, route_checkpoint, route_key,
    route_signers, route_inclusion, route_metrics, route_claim, route_transfer_set, route_news,
    route_result;
