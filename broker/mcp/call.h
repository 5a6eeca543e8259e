/* Declares the struct that holds one request from a Model Context Protocol (MCP) client, and the
 * functions that serve each method of that protocol. */
#pragma once

#include "broker/mcp/json_rpc.h"
#include "broker/mcp/session_table.h"
#include "broker/service/service.h"

/* The first version of the protocol in which a client does not begin with `initialize`. */
#define FIRST_WITHOUT_HANDSHAKE "2026-07-28"

struct mcp_call {
    const struct broker *broker; /* its caller is the model */
    const struct run_request *terms;
    const char *venv;               /* the folder that --venv named, or NULL */
    struct session_table *sessions; /* or NULL without --session */
    struct store_pool *stores;      /* for work that outlasts the call */
    const json_t *params;
    const char *version; /* of the protocol */
    int cancel_fd;
    uint64_t arrived_ms;

    enum rpc_code code; /* a failure's code, or 0 to derive it from the error's kind */
    json_t *data;       /* more about that failure, or NULL */
};

/* Sets `result`, which is NULL if memory ran out. */
typedef int method_handler(struct mcp_call *call, json_t **result, struct error *err);

struct mcp_method {
    const char *name;
    method_handler *handle;
    bool slow;     /* it runs on a thread of the pool */
    bool cachable; /* its result says how long it may be cached */
};

const struct mcp_method *methods_find(const char *name); /* or NULL */
/* Sets the call's version of the protocol. `agreed` is the version that the last `initialize`
 * settled on, or NULL. */
int methods_choose_version(struct mcp_call *call, const char **agreed,
                           const struct mcp_method *method, struct error *err);
/* Returns the name that a request gives for its client, or an empty string. */
const char *methods_client_name(const struct mcp_call *call, const struct mcp_method *method);
/* Calls the handler, and adds the members that the call's version requires in every result. */
int methods_call(const struct mcp_method *method, struct mcp_call *call, json_t **result,
                 struct error *err);
/* Returns whether the call uses this version of the protocol, or a later one. */
bool methods_since(const struct mcp_call *call, const char *version);

method_handler tools_list, tools_call, resources_list, resources_list_templates, resources_read;
/* The channel that a call works on and the channel that it creates, which decide the calls that it
 * must wait for. Each may be empty. */
struct touched_channels {
    char channel[CHANNEL_MAX + 1];
    char made[CHANNEL_MAX + 1];
};

struct touched_channels tools_find_channels(const struct caller *caller, const json_t *params);
