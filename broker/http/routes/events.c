/* Streams a run's output as server-sent events. An event's id says how many bytes of each stream
 * have been sent, so a client that reconnects can resume from there. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/text.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"
#include "broker/run/recovery.h"
#include "broker/view/describe.h"
#include "broker/view/run_output.h"

enum {
    KEEP_ALIVE_MS = 2000,
    EVENT_BYTES = 32 * 1024,
};

struct event_writer {
    const struct sink *to;
    uint64_t sent[2];
    struct buffer held[2]; /* These bytes are the start of an incomplete character. */
    size_t stream;         /* This is the stream that is being written. */
    uint64_t position;     /* This is the offset in that stream. */
};

static void event_writer_free(struct event_writer *writer)
{
    buffer_free(&writer->held[0]);
    buffer_free(&writer->held[1]);
}

/* Takes over the reference to `data`. */
static int format_event(const struct event_writer *writer, const char *event, json_t *data,
                        struct buffer *text, struct error *err)
{
    json_auto_t *owned = data;
    buffer_printf(text, "event: %s\nid: %" PRIu64 "-%" PRIu64 "\ndata: ", event, writer->sent[0],
                  writer->sent[1]);
    if (value_dump(owned, JSON_COMPACT | JSON_ENSURE_ASCII, text, err) < 0)
        return -1;
    buffer_printf(text, "\n\n");
    return buffer_check(text, err);
}

static int send_held(struct event_writer *writer, size_t stream, bool all, struct error *err)
{
    struct buffer *held = &writer->held[stream];
    size_t size = all ? held->size : text_complete_size(held->data, held->size);
    if (size == 0)
        return buffer_check(held, err);
    json_t *data = json_pack("{so}", "text", value_from_lossy(held->data, size));
    if (!text_is_utf8(held->data, size))
        value_set(&data, "base64", value_from_base64(held->data, size));
    writer->sent[stream] += size;
    memmove(held->data, held->data + size, held->size - size);
    buffer_truncate(held, held->size - size);
    OWNED_BUFFER text = {0};
    if (format_event(writer, entry_stream_name(stream), data, &text, err) < 0)
        return -1;
    return sink_write(writer->to, text.data, text.size, err);
}

static uint64_t consumed(const struct event_writer *writer, size_t stream)
{
    return writer->sent[stream] + writer->held[stream].size;
}

/* Sends output, and skips the part that the client has already. */
static int write_output(void *context, const void *data, size_t size, struct error *err)
{
    struct event_writer *writer = context;
    uint64_t start = writer->position;
    writer->position += size;
    for (uint64_t from; (from = consumed(writer, writer->stream)) < writer->position;) {
        uint64_t left = writer->position - from;
        buffer_append(&writer->held[writer->stream], (const char *)data + (from - start),
                      left < EVENT_BYTES ? left : EVENT_BYTES);
        if (buffer_check(&writer->held[writer->stream], err) < 0 ||
            send_held(writer, writer->stream, false, err) < 0)
            return -1;
    }
    return 0;
}

/* `due_ms` is when the client must next get something. */
static int keep_alive(const struct event_writer *writer, uint64_t *due_ms, struct error *err)
{
    static const char comment[] = ": waiting\n\n";
    if (clock_ms() < *due_ms)
        return 0;
    *due_ms = clock_ms() + KEEP_ALIVE_MS;
    return sink_write(writer->to, comment, strlen(comment), err);
}

/* Follows a run of another process until it is no longer live. */
static int follow_other(struct event_writer *writer, struct exchange *exchange, const char *id,
                        struct error *err)
{
    const struct broker *broker = exchange_change_permit(exchange, RESOURCE_DOWNLOAD_PERMITS, err);
    bool was_live = false;
    for (uint64_t keep_alive_at = 0; broker; broker = exchange_pause(exchange, err)) {
        OWNED_ENTRY intent = {0};
        int is_live = live_runs_find(broker, id, &intent, err);
        if (is_live == 0 && was_live)
            recovery_if_dead(broker, id);
        was_live = true;
        if (is_live <= 0 || keep_alive(writer, &keep_alive_at, err) < 0)
            return is_live == 0 ? 0 : -1;
        for (writer->stream = 0; writer->stream < COUNT_OF(writer->sent); writer->stream++) {
            struct output_position stream = {{write_output, writer},
                                             consumed(writer, writer->stream)};
            writer->position = stream.done;
            if (run_output_write_live(broker, &intent, writer->stream, &stream, err) < 0)
                return -1;
        }
    }
    return -1;
}

static int follow(struct event_writer *writer, struct queued_run *queued_run,
                  struct store_interrupt interrupt, struct error *err)
{
    struct queued_run_output seen[2] = {0};
    uint64_t keep_alive_at = 0;
    for (bool done = false; !done;) {
        if (keep_alive(writer, &keep_alive_at, err) < 0 ||
            interrupt.check(interrupt.context, err) < 0)
            return -1;
        done = queued_run_watch(queued_run, seen, WAIT_CHECK_MS);
        for (size_t i = 0; i < COUNT_OF(seen); i++) {
            writer->stream = i;
            writer->position = consumed(writer, i);
            if (seen[i].size <= writer->position)
                continue;
            keep_alive_at = clock_ms() + KEEP_ALIVE_MS;
            struct blob fresh = {seen[i].file, writer->position, seen[i].size - writer->position};
            if (blob_drain(&fresh, &(struct sink){write_output, writer}, err) < 0)
                return -1;
        }
    }
    return queued_run_await(queued_run, QUEUED_RUN_DONE, interrupt, err);
}

/* A log that was cut consists of a head, a mark and a tail. The mark uses up the ids of the missing
 * bytes, so that each remaining byte has the id that it had live. */
struct log_replay {
    struct event_writer *writer;
    uint64_t at;
    uint64_t mark_start;
    uint64_t mark_end;
    uint64_t tail_start; /* This is an offset in the uncut stream. */
};

static int pass_mark(struct log_replay *kept, const char *data, size_t size, struct error *err)
{
    struct event_writer *writer = kept->writer;
    struct buffer *held = &writer->held[writer->stream];
    writer->position = kept->tail_start;
    if (writer->sent[writer->stream] >= kept->tail_start)
        return 0;
    buffer_append(held, data, size);
    if (kept->at + size < kept->mark_end)
        return 0;
    writer->sent[writer->stream] = kept->tail_start - held->size;
    return send_held(writer, writer->stream, true, err);
}

static int write_log(void *context, const void *data, size_t size, struct error *err)
{
    struct log_replay *kept = context;
    for (size_t done = 0, part; done < size; done += part, kept->at += part) {
        const char *piece = (const char *)data + done;
        uint64_t until = kept->at < kept->mark_start ? kept->mark_start : kept->mark_end;
        part = kept->at < until && until - kept->at < size - done ? until - kept->at : size - done;
        bool marks = kept->at >= kept->mark_start && kept->at < kept->mark_end;
        if ((marks ? pass_mark(kept, piece, part, err)
                   : write_output(kept->writer, piece, part, err)) < 0)
            return -1;
    }
    return 0;
}

static int replay(struct event_writer *writer, const struct broker *broker,
                  const struct entry *entry, struct error *err)
{
    uint64_t limit = seal_limit(entry, LIMIT_LOG_SIZE);
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++) {
        writer->stream = i;
        writer->position = 0;
        const struct entry_stream *stream = &entry->streams[i];
        uint64_t tail = limit - limit / 2;
        struct log_replay kept = {.writer = writer};
        if (stream->cut && limit < stream->kept.size && limit < stream->produced)
            kept = (struct log_replay){.writer = writer,
                                       .mark_start = limit / 2,
                                       .mark_end = stream->kept.size - tail,
                                       .tail_start = stream->produced - tail};
        if (object_read(broker->store, &stream->kept.digest, &(struct sink){write_log, &kept},
                        err) < 0 &&
            missing_content_tolerate(broker, entry, &stream->kept.digest, err) < 0)
            return -1;
    }
    return 0;
}

static int read_last_id(struct exchange *exchange, struct event_writer *writer, struct error *err)
{
    const char *text = exchange_header(exchange, "Last-Event-ID") ?: "0";
    if (strcmp(text, "0") == 0)
        return 0;
    size_t first = strspn(text, "0123456789");
    size_t second = text[first] == '-' ? strspn(text + first + 1, "0123456789") : 0;
    if (first == 0 || first > 15 || second == 0 || second > 15 || text[first + 1 + second])
        return exchange_refuse(exchange, 400, err, ERROR_INVALID,
                               "Last-Event-ID is not the id of an event, like 12-0");
    writer->sent[0] = strtoull(text, NULL, 10);
    writer->sent[1] = strtoull(text + first + 1, NULL, 10);
    return 0;
}

static int send_all_held(struct event_writer *writer, struct error *err)
{
    return send_held(writer, 0, true, err) < 0 ? -1 : send_held(writer, 1, true, err);
}

/* The run object can take megabytes. It is made under a permit, and spooled for a slow client. */
static int send_end(struct exchange *exchange, const struct event_writer *writer,
                    const struct entry *entry, struct error *err)
{
    OWNED(reply_free) struct reply end = {0};
    json_auto_t *description = NULL;
    const struct broker *broker = exchange_broker(exchange, err);
    if (!broker || describe_entry(broker, entry, &description, err) < 0 ||
        format_event(writer, "end", TAKE(description), &end.body, err) < 0 ||
        reply_spool(&end, exchange->server->owner, exchange->account, err) < 0)
        return -1;
    exchange_release_permit(exchange);
    if (!end.spooled)
        return sink_write(writer->to, end.body.data, end.body.size, err);
    return blob_drain(&(struct blob){.fd = end.spool.file, .size = end.spool.room.amount},
                      writer->to, err);
}

int route_events(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED(event_writer_free) struct event_writer writer = {.to = exchange->out};
    const char *ref = exchange->match.name.data;
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    if (read_last_id(exchange, &writer, err) < 0)
        return -1;
    reply_begin(&exchange->reply, 200, "text/event-stream", REPLY_UNSIZED);
    /* This stops nginx from buffering. */
    reply_header(&exchange->reply, "X-Accel-Buffering", "no");
    /* A quick permit is never held while waiting for a client. */
    exchange_release_permit(exchange);
    if (queued_run && (follow(&writer, queued_run, exchange_interrupt(exchange), err) < 0 ||
                       send_all_held(&writer, err) < 0))
        return -1;

    if (!queued_run && follow_other(&writer, exchange, ref, err) < 0)
        return -1;

    OWNED_ENTRY entry = {0};
    broker = exchange_change_permit(
        exchange, queued_run ? RESOURCE_QUICK_PERMITS : RESOURCE_DOWNLOAD_PERMITS, err);
    if (!broker || ref_resolve(broker, ref, &entry, err) < 0 ||
        (!queued_run &&
         (replay(&writer, broker, &entry, err) < 0 || send_all_held(&writer, err) < 0)))
        return -1;
    return send_end(exchange, &writer, &entry, err);
}
