/* Parses the Range and If-None-Match headers of RFC 9110. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum range_kind {
    RANGE_WHOLE, /* The header is absent, is malformed, or has several ranges. */
    RANGE_PART,
    RANGE_OUTSIDE,
};

struct range {
    enum range_kind kind;
    uint64_t start;
    uint64_t end; /* This is one past the last byte. */
};

struct range range_parse(const char *header, uint64_t size); /* `header` may be NULL. */
/* Returns whether an If-None-Match header, which may be NULL, lists this quoted tag. */
bool range_lists_tag(const char *header, const char *tag);
