/* Serves stored content: files, logs, scripts, patches, tars and excerpts. Untrusted code chose
 * these bytes, so the replies let a browser only save them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/patch/patch_text.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"
#include "broker/http/range.h"
#include "broker/view/describe.h"
#include "broker/view/describe_cell.h"
#include "broker/view/remote_read_pack.h"
#include "broker/view/retrieve.h"
#include "broker/view/run_output.h"
#include "broker/view/state_patch.h"

/* Passes on one range of an object. Only the complete object has a signed digest, so all of it is
 * read, and the last byte of the range is held back until the digest has been checked. */
struct range_writer {
    const struct sink *to;
    struct range range;
    uint64_t position;
    char last;
};

static int write_range(void *context, const void *data, size_t size, struct error *err)
{
    struct range_writer *writer = context;
    uint64_t start = writer->position;
    uint64_t end = writer->position += size;
    uint64_t last = writer->range.end - 1;
    if (start <= last && last < end)
        writer->last = ((const char *)data)[last - start];
    uint64_t from = start > writer->range.start ? start : writer->range.start;
    uint64_t until = end < last ? end : last;
    return from < until
               ? sink_write(writer->to, (const char *)data + (from - start), until - from, err)
               : 0;
}

static int refuse_range(struct exchange *exchange, uint64_t size, struct error *err)
{
    error_record(err, ERROR_INVALID, "the range lies beyond the %" PRIu64 " bytes that there are",
                 size);
    reply_problem(&exchange->reply, 416, err);
    reply_header(&exchange->reply, "Content-Range", "bytes */%" PRIu64, size);
    return 0;
}

static int send_object(struct exchange *exchange, const struct broker *broker,
                       const struct entry *entry, const struct object *object, struct error *err)
{
    struct reply *reply = &exchange->reply;
    char tag[sizeof(struct digest_text) + 2];
    snprintf(tag, sizeof tag, "\"%s\"", digest_name(&object->digest).text);
    bool unchanged = range_lists_tag(exchange_header(exchange, "If-None-Match"), tag);
    bool partial = !unchanged && strcmp(exchange_header(exchange, "If-Range") ?: tag, tag) == 0;
    struct range range =
        range_parse(partial ? exchange_header(exchange, "Range") : NULL, object->size);
    if (range.kind == RANGE_OUTSIDE)
        return refuse_range(exchange, object->size, err);

    reply_begin_download(reply, "application/octet-stream", range.end - range.start);
    reply->status = unchanged ? 304 : range.kind == RANGE_PART ? 206 : 200;
    reply_header(reply, "ETag", "%s", tag);
    reply_header(reply, "Accept-Ranges", "bytes");
    if (range.kind == RANGE_PART)
        reply_header(reply, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.start,
                     range.end - 1, object->size);
    if (unchanged || object->size == 0 || strcmp(exchange->method, "HEAD") == 0)
        return 0;
    struct range_writer writer = {.to = exchange->out, .range = range};
    if (object_read(broker->store, &object->digest, &(struct sink){write_range, &writer}, err) < 0)
        return missing_content_explain(broker, entry, &object->digest, err);
    return sink_write(exchange->out, &writer.last, 1, err);
}

int route_file(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_BUFFER where = {0};
    OWNED_LOCATION found = {0};
    buffer_printf(&where, "%s:%s", exchange->match.name.data, exchange->match.path.data);
    enum state_tree tree;
    if (state_tree_parse(exchange_query(exchange, "tree"), &tree, err) < 0 ||
        retrieve_find_file(broker, buffer_text(&where), tree, &found, err) < 0)
        return -1;
    const struct tree_entry *file = &found.item.entry;
    return send_object(exchange, broker, &found.entry, &(struct object){file->digest, file->size},
                       err);
}

int route_log(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    size_t which = !strstr(exchange->match.route->pattern, "stdout");
    const char *ref = exchange->match.name.data;
    int is_live = live_runs_find(broker, ref, &entry, err);
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    if (is_live == 0 && ref_resolve(broker, ref, &entry, err) < 0 &&
        !(queued_run && err->kind == ERROR_NOT_FOUND))
        return -1;
    if (is_live < 0)
        return -1;
    if (is_live || !entry_link_is_set(&entry.self)) {
        reply_begin_download(&exchange->reply, "application/octet-stream", REPLY_UNSIZED);
        return is_live ? run_output_write_live(broker, &entry, which,
                                               &(struct output_position){.to = *exchange->out}, err)
                       : 0;
    }
    const struct object *log = &entry.streams[which].kept;
    struct object empty = {digest_of("", 0), 0};
    struct tree_entry file = {"its output", NODE_FILE, .digest = log->digest};
    if (entry.kind == ENTRY_RUN && missing_content_check_files(broker, &entry, &file, err) < 0)
        return -1;
    return send_object(exchange, broker, &entry, entry.kind == ENTRY_RUN ? log : &empty, err);
}

int route_script(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_SCRIPT script = {0};
    if (ref_resolve(broker, exchange->match.name.data, &entry, err) < 0 ||
        script_read(broker->store, &entry, &script, err) < 0)
        return -1;
    if (script.text.size == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         script.name
                             ? "the script of %s is empty, over 1 MiB, or no longer in the store"
                             : "%s has no script; its argv has all of its code",
                         entry.self.id);
    return send_object(exchange, broker, &entry, &(struct object){script.digest, script.text.size},
                       err);
}

int route_cell_output(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    struct object output;
    if (ref_resolve(broker, exchange->match.name.data, &entry, err) < 0 ||
        describe_cell_find_output(broker, &entry, exchange->match.path.data, &output, err) < 0)
        return -1;
    return send_object(exchange, broker, &entry, &output, err);
}

static int open_patch(struct exchange *exchange, const struct broker *broker,
                      struct state_patch *opened, struct error *err)
{
    OWNED_BUFFER where = {0};
    buffer_printf(&where, "%s:%s", exchange->match.name.data,
                  exchange_query(exchange, "path") ?: "");
    if (buffer_check(&where, err) < 0 || exchange_take_large_permit(exchange, err) < 0)
        return -1;
    return state_patch_open(broker, exchange_query(exchange, "since"), where.data,
                            exchange_query_flag(exchange, "all"), opened, err);
}

int route_patch(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_STATE_PATCH opened = {0};
    if (open_patch(exchange, broker, &opened, err) < 0)
        return -1;
    reply_begin_download(&exchange->reply, "application/octet-stream", REPLY_UNSIZED);
    return patch_text_write(&opened.patch, exchange->out, err) < 0
               ? state_patch_explain(broker, &opened, err)
               : 0;
}

static int ignore_change(void *context, const struct patch_change *change, struct error *err)
{
    return 0;
}

int route_left_out(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_STATE_PATCH opened = {0};
    if (open_patch(exchange, broker, &opened, err) < 0)
        return -1;
    if (patch_select(&opened.patch, ignore_change, NULL, err) < 0)
        return state_patch_explain(broker, &opened, err);
    return reply_json(&exchange->reply, 200,
                      json_pack("{so sI}", "items", describe_paths(&opened.left_out), "count",
                                (json_int_t)opened.left_out.count),
                      err);
}

int route_tar(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    enum state_tree tree;
    if (state_tree_parse(exchange_query(exchange, "tree"), &tree, err) < 0)
        return -1;
    reply_begin_download(&exchange->reply, "application/x-tar", REPLY_UNSIZED);
    return retrieve_tar(broker, exchange->match.name.data, exchange_query_flag(exchange, "state"),
                        tree, exchange->out, err);
}

int route_excerpt(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct read_request read = {.since = exchange_query(exchange, "since")};
    OWNED_BUFFER where = {0};
    const char *ref = exchange->match.name.data;
    if (read_pack_find_part(exchange_query(exchange, "part") ?: "entry", &read.part, err) < 0 ||
        state_tree_parse(exchange_query(exchange, "tree"), &read.tree, err) < 0)
        return -1;
    /* Such an excerpt lists each file, or each changed folder, before it sends the first. */
    if ((read.part == READ_PACK_TREE || read.part == READ_PACK_CHANGES ||
         read.part == READ_PACK_PATCH || read.part == READ_PACK_WHOLE_PATCH) &&
        exchange_take_large_permit(exchange, err) < 0)
        return -1;
    buffer_printf(&where, "%s:%s", ref, exchange_query(exchange, "path") ?: "");
    reply_begin_download(&exchange->reply, "application/x-tar", REPLY_UNSIZED);
    read.where = read.part == READ_PACK_CHANGES ? ref : buffer_text(&where);
    return read_pack_write(broker, &read, exchange->out, err);
}
