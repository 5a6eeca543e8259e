/* Creates and revokes the bearer tokens with which callers authenticate to `outseal serve`. A
 * running server sees the change from its next request on, and promptly ends whatever a revoked
 * token has under way. */
#pragma once

#include "broker/core/caller_scope.h"

struct token_request {
    const char *name;
    const char *prefix;  /* or NULL */
    const char *expires; /* a date, a duration from now, or NULL */
    bool read_only;
};

int tokens_create(const struct broker *broker, const struct token_request *request,
                  struct token *token, struct buffer *text, struct error *err);
int tokens_revoke(const struct broker *broker, const char *name, struct error *err);
