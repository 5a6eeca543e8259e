/* Reads text out of JSON that another program wrote, in which any member may be missing. */
#pragma once

#include <jansson.h>

/* Returns the string under `key`, or "" if there is none. */
static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}
