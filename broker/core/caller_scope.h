/* Identifies the caller that a server acts for, and decides which channels (named series of steps)
 * and entries (the signed records of steps) that caller may see.
 *
 * A caller's token may have a prefix, which is a channel name that limits the token's scope. A
 * caller with a prefix sees that channel and the channels beneath it. The caller also sees an entry
 * that is on no channel, if the entry was made under the same prefix or a longer one. Every look-up
 * and every listing is filtered here, and something that is hidden gives the same error as
 * something that is absent. */
#pragma once

#include "artifacts/log/token.h"
#include "broker/core/broker.h"

/* These are the names of the callers that need no token. No token may have these names, so
 * policy.json can refer to them without ambiguity. */
#define CALLER_SOCKET "socket"
#define CALLER_MCP "mcp"

struct caller {
    struct token token;
    bool presented; /* The caller sent a real token. */
    bool local; /* The caller owns a private server, and policy treats it like the command line. */
};

struct caller_label {
    char text[sizeof "token:" + TOKEN_NAME_MAX];
};

/* Returns the name that receipts give the caller. `caller` may be NULL. */
struct caller_label caller_label(const struct caller *caller);
/* Adds the caller's name and scope to the request that an entry will sign. */
void caller_add_to_request(const struct broker *broker, const struct entry *entry,
                           json_t **request);

/* Returns the caller's prefix, or NULL if the caller sees everything. */
const char *caller_prefix(const struct broker *broker);
bool caller_sees_channel(const struct broker *broker, const char *channel);
bool caller_sees(const struct broker *broker, const struct entry *entry);
bool caller_sees_link(const struct broker *broker, const struct entry_link *link);
/* Returns whether the caller may read the values of the variables that `setter` gave a run. The
 * store's owner may read all values, and any other caller only the values that it set itself. */
bool caller_sees_values(const struct broker *broker, const struct entry *run,
                        enum variable_setter setter);
int caller_check_channel(const struct broker *broker, const char *channel, struct error *err);

/* Returns the linked entry's id if the caller may see the entry, and its digest otherwise. The text
 * is empty if the link is not set. */
struct digest_text caller_name_link(const struct broker *broker, const struct entry_link *link);
