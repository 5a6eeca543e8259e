/* Grants and network logs in words, for people. Each function appends, and takes JSON that may be a
 * stranger's, or from a later version. */
#pragma once

#include "broker/core/broker.h"

void words_grant(const json_t *grant, struct buffer *to); /* as the flag that gives it */
void words_grants(const json_t *grants, struct buffer *to);
void words_network(const json_t *totals, struct buffer *to);
void words_connection(const json_t *connection, struct buffer *to);

/* Whether a run seems, by its stderr, to have failed for want of a network. */
bool words_suggest_network(const struct broker *broker, const struct entry *entry);
