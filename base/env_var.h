/* This process's own environment. */
#pragma once

#include <stdlib.h>

/* NULL if it is unset or empty, since `NAME= command` is how people turn one off. */
static inline const char *env_var_get(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
