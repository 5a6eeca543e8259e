#include "broker/http/range.h"

#include <stdlib.h>
#include <string.h>

#define UNIT "bytes="
#define DIGITS "0123456789"

struct range range_parse(const char *header, uint64_t size)
{
    struct range whole = {.kind = RANGE_WHOLE, .end = size};
    if (!header || strncasecmp(header, UNIT, strlen(UNIT)) != 0)
        return whole;
    const char *first = header + strlen(UNIT);
    const char *dash = first + strspn(first, DIGITS);
    if (*dash != '-' || dash[1 + strspn(dash + 1, DIGITS)] || (dash == first && !dash[1]))
        return whole;
    /* A number that overflows becomes UINT64_MAX, which is past the end of any content. */
    uint64_t start = dash > first ? strtoull(first, NULL, 10) : 0;
    uint64_t last = dash[1] ? strtoull(dash + 1, NULL, 10) : UINT64_MAX;
    if (dash == first) {
        start = last < size ? size - last : 0;
        last = UINT64_MAX;
    }
    if (last < start)
        return whole;
    return (struct range){.kind = start < size ? RANGE_PART : RANGE_OUTSIDE,
                          .start = start,
                          .end = last < size ? last + 1 : size};
}

bool range_lists_tag(const char *header, const char *tag)
{
    return header && (strcmp(header, "*") == 0 || strstr(header, tag));
}
