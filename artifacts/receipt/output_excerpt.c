#include "artifacts/receipt/output_excerpt.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/store/content.h"

void output_excerpt_mark_cut(struct buffer *to, uint64_t bytes)
{
    buffer_printf(to, "\n[outseal: %" PRIu64 " bytes cut]\n", bytes);
}

static int keep_ends(void *context, const void *data, size_t size, struct error *err)
{
    struct buffer *ends = context;
    size_t half = LOG_EXCERPT_BYTES / 2;
    buffer_append(ends, data, size);
    if (ends->size > LOG_EXCERPT_BYTES) {
        memmove(ends->data + half, ends->data + ends->size - half, half);
        buffer_truncate(ends, LOG_EXCERPT_BYTES);
    }
    return buffer_check(ends, err);
}

struct sink output_excerpt_sink(struct buffer *ends)
{
    return (struct sink){.write = keep_ends, .context = ends};
}

/* A bundle can have a log without its excerpt, if the outbox has a file with the same bytes as the
 * log. The excerpt is then made from the log. */
static int read_ends(struct store *store, const struct entry_stream *stream, struct buffer *ends,
                     struct error *err)
{
    if (stream->has_excerpt) {
        if (object_load(store, &stream->excerpt, LOG_EXCERPT_BYTES, ends, err) == 0)
            return 0;
        if (!content_was_missing(err))
            return -1;
    }
    struct sink sink = output_excerpt_sink(ends);
    return object_read(store, &stream->kept.digest, &sink, err);
}

int output_excerpt_read(struct store *store, const struct entry_stream *stream, size_t limit,
                        struct buffer *to, struct error *err)
{
    OWNED_BUFFER ends = {0};
    if (read_ends(store, stream, &ends, err) < 0)
        return -1;
    uint64_t size = stream->kept.size;
    if (ends.size != (size < LOG_EXCERPT_BYTES ? size : LOG_EXCERPT_BYTES))
        return content_damaged(&stream->kept.digest, "its size is not the one that was signed",
                               err);
    if (size <= limit) {
        buffer_append(to, buffer_text(&ends), ends.size);
        return buffer_check(to, err);
    }
    size_t half = (limit < ends.size ? limit : ends.size) / 2;
    buffer_append(to, ends.data, half);
    output_excerpt_mark_cut(to, stream->produced > limit ? stream->produced - limit : 0);
    buffer_append(to, ends.data + ends.size - half, half);
    return buffer_check(to, err);
}
