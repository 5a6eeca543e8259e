#include "broker/mcp/unread_output.h"

#include <string.h>

#include "artifacts/receipt/output_excerpt.h"
#include "base/text.h"

enum {
    HALF = TOOL_STREAM_BYTES / 2,
};

void unread_output_add(struct unread_output *output, const char *data, size_t size)
{
    size_t room = sizeof output->data - output->size;
    size_t fitting = size < room ? size : room;
    memcpy(output->data + output->size, data, fitting);
    output->size += fitting;

    /* The rest pushes the oldest bytes out of the second half. */
    size_t rest = size - fitting;
    size_t kept = rest < HALF ? rest : HALF;
    char *tail = output->data + HALF;
    memmove(tail, tail + kept, HALF - kept);
    memcpy(tail + HALF - kept, data + size - kept, kept);
    output->dropped += rest;
}

bool unread_output_has_text(const struct unread_output *output)
{
    return text_complete_size(output->data, output->size) > 0;
}

uint64_t unread_output_take(struct unread_output *output, bool has_ended, struct buffer *to)
{
    uint64_t dropped = output->dropped;
    size_t end = has_ended ? output->size : text_complete_size(output->data, output->size);
    size_t head = dropped > 0 ? HALF : end;
    buffer_append(to, output->data, head);
    if (dropped > 0)
        output_excerpt_mark_cut(to, dropped);
    buffer_append(to, output->data + head, end - head);
    output->size -= end;
    output->dropped = 0;
    memmove(output->data, output->data + end, output->size);
    return dropped;
}
