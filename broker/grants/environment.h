/* Builds the environment variables of a run. First come the variables that tell the code how to
 * reach the hosts and gateways that it was granted, such as the proxy's address. Next come the
 * standard variables and the image's, and then the caller's. Nothing is inherited from the broker's
 * own environment. Each buffer here is a list of NAME=VALUE strings. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Appends the standard variables and the image's. The image's value replaces a standard value, but
 * never a value that `defaults` has already. */
void environment_add_standard(struct buffer *defaults, const struct buffer *of_image);
/* Appends `defaults` and `given` to `all`. Of two values for one name, the later wins. For a
 * replay, `given` also has the standard variables and the image's, so it may be longer. */
int environment_build(const struct buffer *defaults, const struct buffer *given, bool replay,
                      struct buffer *all, struct error *err);
/* Returns whether the list gives a value to the name in this NAME=VALUE. */
bool environment_sets(const struct buffer *list, const char *variable);
/* Returns how many variables at the start of a signed environment lead to the run's grants. */
size_t environment_count_granted(const json_t *signed_list);
/* Returns whether this NAME=VALUE is one that every run has by default. */
bool environment_is_standard(const char *variable);
