/* The variables of a run: those that lead to its grants, the image's, then the caller's NAME=VALUE
 * pairs, and nothing inherited. Each buffer here is a list of strings. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* An image's values replace the usual ones, but none that `defaults` has already. */
void environment_add_usual(struct buffer *defaults, const struct buffer *of_image);
/* Of two values for one name, the later wins. A replay is `given` the usual ones and its image's.
 */
int environment_build(const struct buffer *defaults, const struct buffer *given, bool replay,
                      struct buffer *all, struct error *err);
/* Whether the list gives a value to the name of this NAME=VALUE. */
bool environment_sets(const struct buffer *list, const char *variable);
/* How many at the start of a signed environment are those that lead to its grants. */
size_t environment_count_granted(const json_t *signed_list);
/* Whether every run has this NAME=VALUE unless it is told otherwise. */
bool environment_is_usual(const char *variable);
