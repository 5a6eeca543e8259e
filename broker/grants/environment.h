/* Builds the environment variables of a run. First come the variables that tell the code how to
 * reach the network services that it is allowed, such as the proxy's address. Next come the
 * standard variables and the image's, and then the caller's. Nothing is inherited from Outseal's
 * own environment. Each buffer here is a list of NAME=VALUE strings. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* The traits of a run, which decide its standard variables. */
enum environment_trait {
    TRAIT_HOME = 1 << 0,
    TRAIT_NO_HOME = 1 << 1,
    TRAIT_READ_ONLY_ROOT = 1 << 2,
    TRAIT_WRITABLE_ROOT = 1 << 3,
    TRAIT_PACKAGES_IN_OUTBOX = 1 << 4, /* Python's packages for the user go to /outbox/.local. */
};

/* Appends the standard variables and the image's. The image's value replaces a standard value other
 * than HOME, but never a value that `defaults` has already. */
void environment_add_standard(struct buffer *defaults, const struct buffer *of_image,
                              unsigned traits);
/* Appends `defaults` and `given` to `all`. Of two values for one name, the later wins. For a
 * replay, `given` also has the standard variables and the image's, so it may be longer. */
int environment_build(const struct buffer *defaults, const struct buffer *given, bool replay,
                      struct buffer *all, struct error *err);
/* Returns whether the list gives a value to the name in this NAME=VALUE. */
bool environment_sets(const struct buffer *list, const char *variable);
/* Returns the last value that the list gives to `name`, or NULL. */
const char *environment_find(const struct buffer *list, const char *name);
/* Returns how many variables at the start of a signed environment lead to the run's grants. */
size_t environment_count_granted(const json_t *signed_list);
/* Returns whether this NAME=VALUE is one that Outseal gives to runs by default, now or in an
 * earlier version. */
bool environment_is_standard(const char *variable);
