/* JSON that someone else wrote, held against a table of the keys that it may have. An error names
 * the place and the cure. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* A key of an object. A table of them ends with a zeroed one. */
struct field {
    const char *key;
    int (*check_text)(const char *text, struct error *err); /* if it is to be a string */
    int (*check)(const json_t *value, struct error *err);
    const struct field *fields; /* if it is to be an object */
    bool list;                  /* it is an array of such */
    bool takes_any;             /* where "*" may stand */
    bool required;
};

int json_validate_check(const json_t *value, const struct field *fields, struct error *err);
int json_validate_check_value(const json_t *value, const struct field *field, struct error *err);
/* For a field's `check` and `check_text`. */
int json_validate_check_switch(const json_t *value, struct error *err);
int json_validate_check_any_text(const char *text, struct error *err);

/* Both fail. */
int json_validate_mistyped(const char *wanted, struct error *err);
int json_validate_unknown_key(const char *key, const struct buffer *choices, struct error *err);

enum {
    JSON_VALIDATE_MAX_BYTES = 8 * 1024 * 1024,
    JSON_VALIDATE_MAX_DEPTH = 32,
    JSON_VALIDATE_MAX_VALUES = 100000,
};

/* The most memory that it takes to parse so many bytes, and to read the result into structs. */
uint64_t json_validate_parse_memory(uint64_t size);
/* Parses a caller's text. One past those limits is refused before it costs memory. */
int json_validate_parse(const char *text, size_t size, json_t **value, struct error *err);
