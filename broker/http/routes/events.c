/* A run's output as server-sent events. An event's id says how many bytes of each stream have been
 * sent, so a client that comes back goes on from there. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/signed_json.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/http/run_queue.h"
#include "broker/view/describe.h"

enum {
    KEEP_ALIVE_MS = 2000,
    EVENT_BYTES = 32 * 1024,
};

struct teller {
    const struct sink *to;
    uint64_t told[2];
    struct buffer held[2]; /* the start of a character */
    size_t stream;         /* that is being written */
    uint64_t position;     /* in that one */
};

static void teller_free(struct teller *teller)
{
    buffer_free(&teller->held[0]);
    buffer_free(&teller->held[1]);
}

/* Takes `data`. */
static int format_event(const struct teller *teller, const char *event, json_t *data,
                        struct buffer *text, struct error *err)
{
    json_auto_t *owned = data;
    buffer_printf(text, "event: %s\nid: %" PRIu64 "-%" PRIu64 "\ndata: ", event, teller->told[0],
                  teller->told[1]);
    if (value_dump(owned, JSON_COMPACT | JSON_ENSURE_ASCII, text, err) < 0)
        return -1;
    buffer_printf(text, "\n\n");
    return buffer_check(text, err);
}

/* Takes `data`. */
static int tell(const struct teller *teller, const char *event, json_t *data, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (format_event(teller, event, data, &text, err) < 0)
        return -1;
    return sink_write(teller->to, text.data, text.size, err);
}

static int tell_held(struct teller *teller, size_t stream, bool all, struct error *err)
{
    struct buffer *held = &teller->held[stream];
    size_t size = all ? held->size : text_whole_size(held->data, held->size);
    if (size == 0)
        return buffer_check(held, err);
    json_t *data = json_pack("{so}", "text", value_from_lossy(held->data, size));
    if (!text_is_utf8(held->data, size))
        value_set(&data, "base64", value_from_base64(held->data, size));
    teller->told[stream] += size;
    memmove(held->data, held->data + size, held->size - size);
    buffer_truncate(held, held->size - size);
    return tell(teller, entry_stream_name(stream), data, err);
}

static uint64_t taken(const struct teller *teller, size_t stream)
{
    return teller->told[stream] + teller->held[stream].size;
}

/* Passes over what the client has. */
static int write_to_teller(void *context, const void *data, size_t size, struct error *err)
{
    struct teller *teller = context;
    uint64_t start = teller->position;
    teller->position += size;
    for (uint64_t from; (from = taken(teller, teller->stream)) < teller->position;) {
        uint64_t left = teller->position - from;
        buffer_append(&teller->held[teller->stream], (const char *)data + (from - start),
                      left < EVENT_BYTES ? left : EVENT_BYTES);
        if (buffer_check(&teller->held[teller->stream], err) < 0 ||
            tell_held(teller, teller->stream, false, err) < 0)
            return -1;
    }
    return 0;
}

static int follow(struct teller *teller, struct queued_run *queued_run,
                  struct store_interrupt interrupt, struct error *err)
{
    static const char nothing[] = ": waiting\n\n";
    struct queued_run_output seen[2] = {0};
    uint64_t keep_alive_at = 0;
    for (bool done = false; !done;) {
        if (clock_ms() >= keep_alive_at) {
            if (sink_write(teller->to, nothing, strlen(nothing), err) < 0)
                return -1;
            keep_alive_at = clock_ms() + KEEP_ALIVE_MS;
        }
        if (interrupt.check(interrupt.context, err) < 0)
            return -1;
        done = queued_run_watch(queued_run, seen, WAIT_CHECK_MS);
        for (size_t i = 0; i < COUNT_OF(seen); i++) {
            teller->stream = i;
            teller->position = taken(teller, i);
            if (seen[i].size <= teller->position)
                continue;
            keep_alive_at = clock_ms() + KEEP_ALIVE_MS;
            struct blob fresh = {seen[i].file, teller->position, seen[i].size - teller->position};
            if (blob_pour(&fresh, &(struct sink){write_to_teller, teller}, err) < 0)
                return -1;
        }
    }
    return queued_run_await(queued_run, QUEUED_RUN_DONE, interrupt, err);
}

/* A log that was cut is a head, a mark and a tail. The mark takes up the ids of what is missing, so
 * that each byte has the id that it had live. */
struct kept {
    struct teller *teller;
    uint64_t at;
    uint64_t mark_start;
    uint64_t mark_end;
    uint64_t tail_start; /* in the whole stream */
};

static int pass_mark(struct kept *kept, const char *data, size_t size, struct error *err)
{
    struct teller *teller = kept->teller;
    struct buffer *held = &teller->held[teller->stream];
    teller->position = kept->tail_start;
    if (teller->told[teller->stream] >= kept->tail_start)
        return 0;
    buffer_append(held, data, size);
    if (kept->at + size < kept->mark_end)
        return 0;
    teller->told[teller->stream] = kept->tail_start - held->size;
    return tell_held(teller, teller->stream, true, err);
}

static int write_kept(void *context, const void *data, size_t size, struct error *err)
{
    struct kept *kept = context;
    for (size_t done = 0, part; done < size; done += part, kept->at += part) {
        const char *piece = (const char *)data + done;
        uint64_t until = kept->at < kept->mark_start ? kept->mark_start : kept->mark_end;
        part = kept->at < until && until - kept->at < size - done ? until - kept->at : size - done;
        bool marks = kept->at >= kept->mark_start && kept->at < kept->mark_end;
        if ((marks ? pass_mark(kept, piece, part, err)
                   : write_to_teller(kept->teller, piece, part, err)) < 0)
            return -1;
    }
    return 0;
}

static int replay(struct teller *teller, const struct broker *broker, const struct entry *entry,
                  struct error *err)
{
    const json_t *limits = json_object_get(entry->request, "limits");
    uint64_t limit =
        (uint64_t)json_integer_value(json_object_get(limits, limit_rules[LIMIT_LOG_SIZE].field));
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++) {
        teller->stream = i;
        teller->position = 0;
        const struct entry_stream *stream = &entry->streams[i];
        uint64_t tail = limit - limit / 2;
        struct kept kept = {.teller = teller};
        if (stream->cut && limit < stream->kept.size && limit < stream->produced)
            kept = (struct kept){teller, 0, limit / 2, stream->kept.size - tail,
                                 stream->produced - tail};
        if (object_read(broker->store, &stream->kept.digest, &(struct sink){write_kept, &kept},
                        err) < 0 &&
            missing_content_excuse(broker, entry, &stream->kept.digest, err) < 0)
            return -1;
    }
    return 0;
}

static int read_last_id(struct exchange *exchange, struct teller *teller, struct error *err)
{
    const char *text = exchange_header(exchange, "Last-Event-ID") ?: "0";
    if (strcmp(text, "0") == 0)
        return 0;
    size_t first = strspn(text, "0123456789");
    size_t second = text[first] == '-' ? strspn(text + first + 1, "0123456789") : 0;
    if (first == 0 || first > 15 || second == 0 || second > 15 || text[first + 1 + second]) {
        exchange->failure_status = 400;
        return error_set(err, ERROR_INVALID, "Last-Event-ID is not the id of an event, like 12-0");
    }
    teller->told[0] = strtoull(text, NULL, 10);
    teller->told[1] = strtoull(text + first + 1, NULL, 10);
    return 0;
}

static int tell_all_held(struct teller *teller, struct error *err)
{
    return tell_held(teller, 0, true, err) < 0 ? -1 : tell_held(teller, 1, true, err);
}

/* The run object can take megabytes. It is made within a turn, and spooled for a slow client. */
static int tell_end(struct exchange *exchange, const struct teller *teller,
                    const struct entry *entry, struct error *err)
{
    OWNED(reply_free) struct reply end = {0};
    json_auto_t *description = NULL;
    const struct broker *broker = exchange_broker(exchange, err);
    if (!broker || describe_entry(broker, entry, &description, err) < 0 ||
        format_event(teller, "end", TAKE(description), &end.body, err) < 0 ||
        reply_spool(&end, exchange->server->owner, exchange->account, err) < 0)
        return -1;
    exchange_give_back(exchange);
    if (!end.spooled)
        return sink_write(teller->to, end.body.data, end.body.size, err);
    return blob_pour(&(struct blob){.fd = end.spool.file, .size = end.spool.room.amount},
                     teller->to, err);
}

int route_events(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED(teller_free) struct teller teller = {.to = exchange->out};
    const char *ref = exchange->match.name.data;
    OWNED_QUEUED_RUN *queued_run = run_queue_find(exchange->server->run_queue, broker, ref);
    if (read_last_id(exchange, &teller, err) < 0)
        return -1;
    reply_begin(&exchange->reply, 200, "text/event-stream", REPLY_UNSIZED);
    reply_header(&exchange->reply, "X-Accel-Buffering", "no"); /* for nginx */
    /* A brief turn is never held while a client is waited for. */
    exchange_give_back(exchange);
    if (queued_run && (follow(&teller, queued_run, exchange_interrupt(exchange), err) < 0 ||
                       tell_all_held(&teller, err) < 0))
        return -1;

    OWNED_ENTRY entry = {0};
    broker =
        exchange_change_turn(exchange, queued_run ? RESOURCE_BRIEF_TURNS : RESOURCE_DOWNLOADS, err);
    if (!broker || ref_resolve(broker, ref, &entry, err) < 0 ||
        (!queued_run &&
         (replay(&teller, broker, &entry, err) < 0 || tell_all_held(&teller, err) < 0)))
        return -1;
    return tell_end(exchange, &teller, &entry, err);
}
