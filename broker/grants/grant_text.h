/* Describes grants and network logs in words, for people to read. Each function appends to `to`,
 * and accepts JSON that comes from another store or from a later version. */
#pragma once

#include "broker/core/broker.h"

/* Describes a grant as the flag that gives it. */
void grant_text_grant(const json_t *grant, struct buffer *to);
void grant_text_grants(const json_t *grants, struct buffer *to);
void grant_text_network(const json_t *totals, struct buffer *to);
void grant_text_connection(const json_t *connection, struct buffer *to);

/* Returns whether a run's stderr suggests that it failed because it had no network. */
bool grant_text_suggest_network(const struct broker *broker, const struct entry *entry);
