/* policy.json as a document. All of it is checked whenever any of it is used, so that a mistake
 * shows at once and closes everything. schema/policy.schema.json describes the same. */
#pragma once

#include <jansson.h>

#include "executor/limits.h"
#include "net/egress/rules.h"

#define POLICY_FILE "policy.json"
#define POLICY_ANY "*"

/* Gives NULL if the folder has none. */
int policy_file_load(int dir, json_t **root, struct error *err);
int policy_file_parse(struct buffer *text, json_t **root, struct error *err);

struct units_text policy_file_limit_key(enum limit limit);
/* Checks the name of one of the broker's environment variables. The error does not quote the text,
 * which could be a secret's value. */
int policy_file_check_variable_name(const char *name, struct error *err);

/* Each of these reads a part, and cannot fail on one that was checked. */

/* Sets the limits that `value` names, which may be NULL. */
int policy_file_read_limits(const json_t *value, struct limits *limits, struct error *err);
int policy_file_read_age(const json_t *value, uint64_t *ms, struct error *err); /* or NULL again */
int policy_file_read_size(const json_t *value, uint64_t *bytes, struct error *err); /* likewise */
/* An item of a list, or for a gateway's object its URL. */
const char *policy_file_item(const json_t *item);
/* Fills in the methods and the headers of a zeroed gateway. */
int policy_file_read_gateway(const json_t *value, struct gateway *gateway, struct error *err);
int policy_file_read_pin(const char *name, const json_t *value, struct pin *pin, struct error *err);
