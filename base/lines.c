#include "base/lines.h"

#include <string.h>

void lines_free(struct lines *lines)
{
    buffer_free(&lines->partial);
}

static int write_to_lines(void *context, const void *data, size_t size, struct error *err)
{
    struct lines *lines = context;
    for (const char *at = data, *stop = at + size; at < stop;) {
        const char *end = memchr(at, '\n', (size_t)(stop - at));
        buffer_append(&lines->partial, at, (size_t)((end ? end : stop) - at));
        if (buffer_check(&lines->partial, err) < 0)
            return -1;
        if (lines->partial.size > lines->longest)
            return error_set(err, ERROR_DAMAGED, "a line is too long");
        if (!end)
            break;
        if (lines->visit(lines->context, buffer_text(&lines->partial), lines->partial.size, err) <
            0)
            return -1;
        buffer_truncate(&lines->partial, 0);
        at = end + 1;
    }
    return 0;
}

struct sink lines_sink(struct lines *lines)
{
    return (struct sink){write_to_lines, lines};
}
