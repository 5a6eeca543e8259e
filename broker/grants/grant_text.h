/* Describes in words, for people to read, a run's grants (the extra access that it was given, such
 * as a host or a mount), the connections that it made, and the grants that it lacked. Each function
 * appends to `to`, and accepts JSON that comes from another store or from a later version. */
#pragma once

#include "broker/core/broker.h"

/* Describes a grant as the flag that gives it. */
void grant_text_grant(const json_t *grant, struct buffer *to);
void grant_text_grants(const json_t *grants, struct buffer *to);
void grant_text_network(const json_t *totals, struct buffer *to);
void grant_text_connection(const json_t *connection, struct buffer *to);

/* Names the grants that a run lacked, after `before` and followed by `after`. Appends nothing if
 * the run lacked none, or if grant_text_network names them. */
void grant_text_missing(const struct broker *broker, const struct entry *entry, const char *before,
                        const char *after, struct buffer *to);
