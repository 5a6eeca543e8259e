/* Writes the sentences that tell a model, in the descriptions of its tools, what the operator has
 * set: what lasts from call to call, the limits and the grants. The model then need not discover
 * them by failing. */
#pragma once

#include "broker/mcp/call.h"

/* Each function appends sentences that begin with a space. */
void tool_terms_describe(const struct mcp_call *call, const struct policy *policy,
                         const struct limits *limits, struct buffer *to);
/* Says when a session ends, and which of its ports are published. */
void tool_terms_describe_session(const struct session_terms *terms, struct buffer *to);
/* Refuses an input of the operator's whose name the tools need. */
int tool_terms_check_inputs(const struct run_request *terms, struct error *err);
bool tool_terms_keep_home(const struct mcp_call *call, const struct policy *policy);
