/* Reads JSON-RPC messages from stdin and writes them to stdout, one message to a line. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_NO_SUCH_RESOURCE = -32002, /* in the versions up to 2025 */
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* The listener takes ownership of the message. */
typedef void json_rpc_listener(void *context, json_t *message);

/* Passes each message to the listener, and answers a line that is not JSON with an error. Returns
 * once the client has gone, or `signals` is readable. */
void json_rpc_listen(int signals, json_rpc_listener *listener, void *context);

/* Returns how many bytes the value takes in a message. */
size_t json_rpc_size(const json_t *value);

/* Any thread may call these functions. They take ownership of `params`, `result` and `data`. An
 * error's `id` and `data` may be NULL. */
void json_rpc_send_notification(const char *method, json_t *params);
void json_rpc_send_result(const json_t *id, json_t *result);
void json_rpc_send_error(const json_t *id, enum rpc_code code, json_t *data,
                         const struct error *problem);
