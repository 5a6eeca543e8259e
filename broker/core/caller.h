/* Whom a server acts for, and what they may see.
 *
 * A caller with a prefix sees the channels at and beneath it, and the entries on no channel that a
 * caller with that prefix or a longer one made. Every REF and listing passes through here, and what
 * is hidden fails just as what is absent does. */
#pragma once

#include "artifacts/log/token.h"
#include "broker/core/broker.h"

/* Those who need no token. No token has these names, so policy.json can speak of them. */
#define CALLER_SOCKET "socket"
#define CALLER_MCP "mcp"

struct caller {
    struct token token;
    bool presented; /* it is a real one */
    bool local;     /* the owner of a private server, whom policy treats as the command line */
};

struct caller_label {
    char text[sizeof "token:" + TOKEN_NAME_MAX];
};

struct caller_label caller_label(const struct caller *caller); /* as receipts have it; or NULL */
/* Signs who asked into an entry's request. */
void caller_stamp(const struct broker *broker, const struct entry *entry, json_t **request);

const char *caller_prefix(const struct broker *broker); /* NULL if all is in view */
bool caller_sees_channel(const struct broker *broker, const char *channel);
bool caller_sees(const struct broker *broker, const struct entry *entry);
bool caller_sees_link(const struct broker *broker, const struct entry_link *link);
/* The store's owner may read the values of all variables, and a caller those that it set. */
bool caller_sees_values(const struct broker *broker, const struct entry *run,
                        enum variable_setter setter);
int caller_check_channel(const struct broker *broker, const char *channel, struct error *err);

/* The id of an entry in view, and the digest of any other. Empty for no link. */
struct digest_text caller_name_link(const struct broker *broker, const struct entry_link *link);
