/* Reads text out of JSON in which any member may be missing. */
#pragma once

#include <jansson.h>

/* Returns the string under `key`, or "" if there is none. */
static inline const char *value_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}
