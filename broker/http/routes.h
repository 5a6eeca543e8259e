/* Lists the server's routes, and matches a request to one. A single table says for each route who
 * may call it, what it accepts, and which function serves it. */
#pragma once

#include "broker/core/broker.h"
#include "broker/core/json_validate.h"

enum route_access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_READ_ALL, /* The token must be able to read, and have no prefix. */
    ACCESS_OPEN,
    ACCESS_WORKER, /* The request must have the credential of the run that it names. */
};

enum route_body {
    BODY_NONE,
    BODY_JSON,
    BODY_BYTES,
};

/* A slow route takes a work permit, or a download permit if it streams. See
 * concurrency_permit.h. */
enum route_duration {
    ROUTE_QUICK,
    ROUTE_SLOW,
};

struct exchange;

/* Sets the exchange's reply, or fails. `broker` is NULL for ACCESS_OPEN and ACCESS_WORKER. */
typedef int route_handler(struct exchange *exchange, const struct broker *broker,
                          struct error *err);

struct route {
    const char *method;
    const char *pattern; /* {ref}, {channel} and {port} match one segment, and {path} the rest. */
    route_handler *handle;
    enum route_access access;
    enum route_body body;
    enum route_duration duration;
    bool streams;
    const struct json_field *query; /* This lists the query's parameters, or is NULL. */
};

enum {
    ROUTES_MAX = 64,
    PAGE_DEFAULT = 100,
    PAGE_MAX = 1000,
};

extern const struct route routes[]; /* The table ends with a zeroed route. */

/* Holds the decoded parts of a request's target. It starts zeroed. */
struct route_match {
    const struct route *route;
    struct buffer name;    /* This is the ref or the channel. */
    struct buffer path;    /* This is the path or the port. */
    struct buffer query;   /* This list alternates names and values. */
    struct buffer allowed; /* This names the methods that the path accepts. */
};

void route_match_free(struct route_match *match);
const char *route_match_query(const struct route_match *match, const char *name);
/* Appends to a list of strings each value of a parameter that may be given several times. */
int route_match_query_list(const struct route_match *match, const char *name, struct buffer *values,
                           struct error *err);
/* Returns 0 on a match, or else the HTTP status that says why there is none. */
unsigned routes_match(const char *method, const char *target, struct route_match *match,
                      struct error *err);

route_handler route_run, route_show, route_cancel, route_seal, route_queue, route_events,
    route_fork, route_reset, route_put_file, route_put_tar, route_file, route_log, route_tar,
    route_excerpt, route_channels, route_history, route_grants, route_tree, route_changes,
    route_receipt, route_bundle, route_verification, route_report, route_checkpoint, route_key,
    route_signers, route_inclusion, route_metrics, route_claim, route_transfer_set, route_update,
    route_result, route_input, route_session_start, route_sessions, route_session,
    route_session_stop, route_session_port, route_merge, route_drop, route_rename, route_patch,
    route_left_out, route_script, route_cell_output;
