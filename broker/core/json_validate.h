/* Parses untrusted JSON within fixed limits, and checks it against a table of the keys that it may
 * have. An error says where the mistake is and how to correct it. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Describes one key of an object. A table of fields ends with a zeroed field. */
struct json_field {
    const char *key;
    /* Set this if the value must be a string. */
    int (*check_text)(const char *text, struct error *err);
    int (*check)(const json_t *value, struct error *err);
    const struct json_field *fields; /* Set this if the value must be an object. */
    bool list;                       /* The value is an array, and each item is checked. */
    bool takes_any;                  /* The string "*" is accepted without a check. */
    bool required;
};

int json_validate_check(const json_t *value, const struct json_field *fields, struct error *err);
int json_validate_check_value(const json_t *value, const struct json_field *field,
                              struct error *err);
/* These functions can serve as a field's `check` and `check_text`. */
int json_validate_check_boolean(const json_t *value, struct error *err);
int json_validate_check_any_text(const char *text, struct error *err);

/* These functions set an error and return -1. */
int json_validate_wrong_type(const char *wanted, struct error *err);
int json_validate_unknown_key(const char *key, const struct buffer *choices, struct error *err);

enum {
    JSON_VALIDATE_MAX_BYTES = 8 * 1024 * 1024,
    JSON_VALIDATE_MAX_DEPTH = 32,
    JSON_VALIDATE_MAX_VALUES = 100000,
};

/* Returns the most memory that it can take to parse `size` bytes and to read the result into
 * structs. */
uint64_t json_validate_parse_memory(uint64_t size);
/* Parses a caller's text. A text that exceeds the limits above is refused before it costs
 * memory. */
int json_validate_parse(const char *text, size_t size, json_t **value, struct error *err);
