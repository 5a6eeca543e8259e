/* Grants and network logs in words, for people. Each function appends, and takes JSON that may be a
 * stranger's, or from a later version. */
#pragma once

#include "broker/core/broker.h"

void grant_text_grant(const json_t *grant, struct buffer *to); /* as the flag that gives it */
void grant_text_grants(const json_t *grants, struct buffer *to);
void grant_text_network(const json_t *totals, struct buffer *to);
void grant_text_connection(const json_t *connection, struct buffer *to);

/* Whether a run seems, by its stderr, to have failed for want of a network. */
bool grant_text_suggest_network(const struct broker *broker, const struct entry *entry);
