/* Making and revoking tokens. A server takes either into account from its next request, and
 * within a moment ends whatever a revoked token has under way. */
#pragma once

#include "broker/core/caller.h"

struct token_request {
    const char *name;
    const char *prefix;  /* these two may be NULL */
    const char *expires; /* a date, or how long from now */
    bool read_only;
};

int tokens_create(const struct broker *broker, const struct token_request *request,
                  struct token *token, struct buffer *text, struct error *err);
int tokens_revoke(const struct broker *broker, const char *name, struct error *err);
