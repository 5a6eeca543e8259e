/* Merges two edited versions of a text file, given the version that both started from. libgit2 does
 * the merging. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"

/* These limits bound the memory that comparing two texts can take. */
#define TEXT_MAX_BYTES (64 * MIB)
#define TEXT_MAX_LINES 2000000

/* Returns whether git would treat the content as text, and it is within the limits above. */
bool text_merge_is_text(const struct buffer *content);
/* Returns 1 after filling the empty `merged`. Returns 0 if the edits conflict, or if any of the
 * three versions is not text. */
int text_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
               struct buffer *merged, struct error *err);
