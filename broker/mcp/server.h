/* Serves the Model Context Protocol on stdin and stdout, to give a model tools that run code.
 *
 * The model is a caller like any other. It is confined to one channel, which is a named series of
 * steps that share their files, and to the channels beneath it. Its calls on one channel are
 * carried out in the order in which they arrived. */
#pragma once

#include "broker/run/run.h"

/* If `channel` is NULL, default_channel.h names it. service.h describes `terms`. With
 * `has_sessions`, code runs in containers that stay alive between calls; see session_table.h.
 * Returns at the end of stdin or after a signal, once no run and no session is left. */
int mcp_serve(const struct broker *broker, const char *channel, const struct run_request *terms,
              bool has_sessions, struct error *err);
