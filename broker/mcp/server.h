/* Serves the Model Context Protocol on stdin and stdout, to give a model tools that run code.
 *
 * The model is a caller like any other. It is confined to one channel, which is a named series of
 * steps that share their files, and to the channels beneath it. Its calls on one channel are
 * carried out in the order in which they arrived. */
#pragma once

#include "broker/run/run.h"

struct mcp_settings {
    /* service.h describes the terms. If they have no channel, default_channel.h names it. */
    const struct run_request *terms;
    bool has_sessions; /* Code runs in containers that stay alive; see session_table.h. */
    const char *venv;  /* the virtual environment that the terms include, or NULL */
};

/* Returns at the end of stdin or after a signal, once no run and no session is left. */
int mcp_serve(const struct broker *broker, const struct mcp_settings *settings, struct error *err);
