/* Conditional and partial requests, as RFC 9110 has them. Pure functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum range_kind {
    RANGE_WHOLE, /* for none, for several, and for one that cannot be read */
    RANGE_PART,
    RANGE_OUTSIDE,
};

struct range {
    enum range_kind kind;
    uint64_t start;
    uint64_t end; /* one past the last byte */
};

struct range range_parse(const char *header, uint64_t size); /* `header` may be NULL */
/* Whether an If-None-Match, or NULL, names this tag, which has its quotes. */
bool range_lists_tag(const char *header, const char *tag);
