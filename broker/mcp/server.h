/* The MCP front: JSON-RPC, one message a line, on stdin and stdout.
 *
 * The model is a caller like any other, confined to one channel and those beneath it. Its calls on
 * a channel are carried out in the order in which they came. */
#pragma once

#include "broker/run/run.h"

/* `channel` is NULL for the one that default_channel.h names, and `terms` is as in service.h.
 * Returns at the end of stdin or after a signal, with no run left. */
int mcp_serve(const struct broker *broker, const char *channel, const struct run_request *terms,
              struct error *err);
