/* Reads one of this process's environment variables, and treats an empty value as unset. */
#pragma once

#include <stdlib.h>

/* Returns NULL if the variable is unset or empty, since people turn one off with `NAME=
 * command`. */
static inline const char *env_var_get(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
