/* One request of a client's, and the methods that serve it. */
#pragma once

#include "broker/mcp/json_rpc.h"
#include "broker/service/service.h"

#define FIRST_WITHOUT_HANDSHAKE "2026-07-28" /* the first version with no handshake */

struct mcp_call {
    const struct broker *broker; /* whose caller is the model */
    const struct run_request *terms;
    const json_t *params;
    const char *version; /* of the protocol */
    int cancel_fd;

    enum rpc_code code; /* for a failure, if not that of its kind */
    json_t *data;       /* and what goes with it, if anything */
};

/* Sets `result`, which is NULL if memory ran out. */
typedef int method_handler(struct mcp_call *call, json_t **result, struct error *err);

struct mcp_method {
    const char *name;
    method_handler *handle;
    bool slow;     /* it gets a thread */
    bool cachable; /* its result says for how long */
};

const struct mcp_method *methods_find(const char *name); /* or NULL */
/* `agreed` is what the last `initialize` settled on, or NULL. Sets the call's version. */
int methods_choose_version(struct mcp_call *call, const char **agreed,
                           const struct mcp_method *method, struct error *err);
/* The name that a request gives its client, which is empty if it gives none. */
const char *methods_client_name(const struct mcp_call *call, const struct mcp_method *method);
/* Calls the handler, and adds what the call's version wants in every result. */
int methods_call(const struct mcp_method *method, struct mcp_call *call, json_t **result,
                 struct error *err);
bool methods_since(const struct mcp_call *call, const char *version);

method_handler tools_list, tools_call, resources_list, resources_list_templates, resources_read;
/* The channels that a call is about, for its place in line. Each may be empty. */
struct touched_channels {
    char channel[CHANNEL_MAX + 1];
    char made[CHANNEL_MAX + 1];
};

struct touched_channels tools_find_channels(const struct caller *caller, const json_t *params);
