#include "broker/run/output_capture.h"

#include <fcntl.h>

#include "artifacts/receipt/cell_parser.h"
#include "base/units.h"

int capture_open(struct capture *capture, int dir, const char *name, uint64_t limit,
                 const struct sink *live, struct error *err)
{
    *capture = (struct capture){.limit = limit, .live = live};
    hasher_start(&capture->whole);
    capture->file = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return capture->file < 0 ? error_errno(err, errno, "cannot record %s", name) : 0;
}

void capture_close(struct capture *capture)
{
    fd_close(&capture->file);
}

/* Returns the offset in the file for the byte at `position` in the stream. */
static uint64_t offset_of(const struct capture *capture, uint64_t position)
{
    uint64_t head = capture->limit / 2;
    return position < head ? position : head + (position - head) % (capture->limit - head);
}

static int write_to_capture(void *context, const void *data, size_t size, struct error *err)
{
    struct capture *capture = context;
    if (capture->failure)
        return error_errno(err, capture->failure, "cannot record the output");
    uint64_t start = capture->produced;
    uint64_t ring = capture->limit - capture->limit / 2;
    capture->produced += size;
    hasher_add(&capture->whole, data, size);
    for (size_t done = 0; done < size;) {
        if (start + done >= capture->limit / 2 && size - done > ring)
            done = size - ring; /* the bytes before this would only be overwritten */
        uint64_t offset = offset_of(capture, start + done);
        size_t part = size - done < capture->limit - offset ? size - done : capture->limit - offset;
        ssize_t written = pwrite(capture->file, (const char *)data + done, part, (off_t)offset);
        if (written < 0) {
            capture->failure = errno;
            capture->produced = start + size <= capture->limit || start < capture->limit / 2
                                    ? start
                                    : capture->limit / 2;
            return error_errno(err, errno, "cannot record the output");
        }
        done += (size_t)written;
    }
    return sink_write(capture->live, data, size, err);
}

struct sink capture_sink(struct capture *capture)
{
    return (struct sink){write_to_capture, capture};
}

static int copy_range(const struct capture *capture, uint64_t from, uint64_t to,
                      const struct sink *sink, struct error *err)
{
    char block[64 * 1024];
    while (from < to) {
        size_t wanted = to - from < sizeof block ? to - from : sizeof block;
        ssize_t got = pread(capture->file, block, wanted, (off_t)from);
        if (got <= 0)
            return error_errno(err, got < 0 ? errno : EIO, "cannot read the recorded output");
        if (sink_write(sink, block, (size_t)got, err) < 0)
            return -1;
        from += (uint64_t)got;
    }
    return 0;
}

static bool is_cut(const struct capture *capture)
{
    return capture->produced > capture->limit;
}

/* Copies all of the output, or what comes before the gap if the output was cut. */
static int copy_head(const struct capture *capture, const struct sink *to, struct error *err)
{
    return copy_range(capture, 0, is_cut(capture) ? capture->limit / 2 : capture->produced, to,
                      err);
}

/* Copies what comes after the gap in output that was cut. */
static int copy_tail(const struct capture *capture, const struct sink *to, struct error *err)
{
    uint64_t oldest = offset_of(capture, capture->produced);
    if (copy_range(capture, oldest, capture->limit, to, err) < 0)
        return -1;
    return copy_range(capture, capture->limit / 2, oldest, to, err);
}

static int copy_marker_and_tail(const struct capture *capture, const struct sink *to,
                                struct error *err)
{
    OWNED_BUFFER marker = {0};
    output_excerpt_mark_cut(&marker, capture->produced - capture->limit);
    if (buffer_check(&marker, err) < 0 || sink_write(to, marker.data, marker.size, err) < 0)
        return -1;
    return copy_tail(capture, to, err);
}

int capture_store(const struct capture *capture, struct store *store, struct entry_stream *stream,
                  struct error *err)
{
    OWNED_BUFFER ends = {0};
    struct sink tee = output_excerpt_sink(&ends);
    OWNED_WRITER writer = {.store = store, .tee = &tee};
    struct sink sink = object_sink(&writer);
    stream->produced = capture->produced;
    stream->cut = is_cut(capture);
    if (copy_head(capture, &sink, err) < 0 ||
        (stream->cut && copy_marker_and_tail(capture, &sink, err) < 0) ||
        object_finish(&writer, &stream->kept, err) < 0)
        return -1;
    struct hasher whole = capture->whole;
    stream->whole = stream->cut ? hasher_finish(&whole) : stream->kept.digest;

    struct object excerpt = {0};
    stream->has_excerpt = stream->kept.size > LOG_EXCERPT_BYTES;
    if (stream->has_excerpt && object_put(store, ends.data, ends.size, &excerpt, err) < 0)
        return -1;
    stream->excerpt = excerpt.digest;
    return 0;
}

uint64_t capture_cell_limit(uint64_t log_size)
{
    return log_size > 2 * MIB ? log_size : 2 * MIB;
}

int capture_store_cell(const struct capture *capture, struct store *store, struct entry *entry,
                       struct error *err)
{
    OWNED_CELL_PARSER parser = {.store = store};
    struct sink sink = cell_parser_sink(&parser);
    if (copy_head(capture, &sink, err) < 0)
        return -1;
    if (is_cut(capture)) {
        cell_parser_skip_gap(&parser);
        if (copy_tail(capture, &sink, err) < 0)
            return -1;
    }
    entry->cell.present = true;
    return cell_parser_finish(&parser, &entry->cell.digest, err);
}
