/* Finds the nearest entries that two groups of entries both came from, by following each entry's
 * parent and the second parent of each merge. An entry is the signed record of one step. Only the
 * entries that are newer than those ancestors are read. */
#pragma once

#include "broker/core/broker.h"

struct ancestor {
    struct digest entry;
    struct digest state;
};

/* `ours` and `theirs` are arrays of entries' digests. `ancestors` gets an array of struct ancestor,
 * which is empty if the groups are unrelated. */
int common_ancestors_find(const struct broker *broker, const struct buffer *ours,
                          const struct buffer *theirs, struct buffer *ancestors, struct error *err);
