/* Reads and validates policy.json, the file in which a store's owner limits what runs may ask for.
 * The whole file is checked whenever any part is used, so that a mistake shows at once and allows
 * nothing. schema/policy.schema.json describes the same format. */
#pragma once

#include <jansson.h>

#include "executor/limits.h"
#include "net/egress/rules.h"

#define POLICY_FILE "policy.json"
#define POLICY_ANY "*"

/* Leaves `root` NULL if the folder has no policy. */
int policy_file_load(int dir, json_t **root, struct error *err);
int policy_file_parse(struct buffer *text, json_t **root, struct error *err);

/* Checks the name of one of the broker's environment variables. The error does not quote the text,
 * which could be a secret's value. */
/* Reads NAME or NAME@HOST[:PORT] into a zeroed secret, whose host keeps the port 0 if it has none.
 */
int policy_file_read_secret(const char *text, struct host_secret *secret, struct error *err);
int policy_file_check_variable_name(const char *name, struct error *err);

/* Each function below reads one part of the file, and cannot fail on a file that has been checked.
 * A NULL `value` is an absent part, and changes nothing. */

/* Sets only the limits that `value` names. */
int policy_file_read_limits(const json_t *value, struct limits *limits, struct error *err);
int policy_file_read_age(const json_t *value, uint64_t *ms, struct error *err);
int policy_file_read_size(const json_t *value, uint64_t *bytes, struct error *err);
/* Returns the text of a list's item. For a gateway that is written as an object, that is its
 * URL. */
const char *policy_file_item(const json_t *item);
/* Fills in the methods and the headers of a zeroed gateway. */
int policy_file_read_gateway(const json_t *value, struct gateway *gateway, struct error *err);
int policy_file_read_address(const char *name, const json_t *value, struct fixed_address *fixed,
                             struct error *err);
/* Returns the port in an item of grants.publish, or 0 if the item is not a port. */
uint64_t policy_file_port(const json_t *item);
