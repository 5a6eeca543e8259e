/* Carries out a run on a server: sends the request, passes on the output as it comes, and then
 * checks that output against the signed receipt. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "base/home.h"
#include "base/lines.h"
#include "base/text.h"
#include "broker/channel/ref.h"
#include "broker/core/exit_status.h"
#include "broker/remote/input_sender.h"
#include "broker/remote/upload_tar.h"
#include "broker/view/run_output.h"

enum {
    MAX_STDIN = 5 * 1024 * 1024, /* as base64, it leaves room in a request for the rest */
    MAX_EVENT = 64 * 1024 * 1024,
    MAX_RETRIES = 30,
    RETRY_DELAY_MS = 1000,
};

static int check_request(const struct run_request *request, struct error *err)
{
    if (request->engine || request->runtime)
        return error_set(err, ERROR_INVALID,
                         "a server's operator chooses --engine and --runtime; leave them out");
    RUN_FIELD_EACH (field) {
        if (field->type != RUN_FIELD_LIST && field->type != RUN_FIELD_PAIRS)
            continue;
        const struct buffer *list = run_field_list(field, request);
        if (!text_is_utf8(buffer_text(list), list->size))
            return error_set(err, ERROR_INVALID,
                             "a server takes only UTF-8 in a command and its flags; give other "
                             "bytes with -i or --stdin");
    }
    return 0;
}

int connection_hide_typed_secret(const struct run_request *request, struct error *err)
{
    if (strstr(err->message, "--secret"))
        grant_request_check_secret_names(&request->grants, err);
    return -1;
}

/* Makes a JSON object from a field that is a list of NAME=VALUE. */
static int write_pairs(const struct run_field *field, const struct run_request *request,
                       json_t **object, struct error *err)
{
    const struct buffer *list = run_field_list(field, request);
    const char *flag = field->flag;
    *object = json_object();
    for (const char *item = NULL; (item = buffer_next_item(list, item));) {
        size_t size = strcspn(item, "=");
        OWNED_MEMORY char *name = strndup(item, size);
        if (size == 0 || !item[size] || !text_is_utf8(item, strlen(item)))
            return error_set(err, ERROR_INVALID, "--%s takes NAME=VALUE, in UTF-8", flag);
        if (!field->last_one_wins && json_object_get(*object, name))
            return error_set(err, ERROR_INVALID, "--%s has two named '%s'; rename one", flag, name);
        value_set(object, name, json_string(item + size + 1));
    }
    return 0;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Fills an array with the object's keys, sorted. A local run reads its inputs in the same order. */
static int sort_keys(json_t *object, struct buffer *keys, struct error *err)
{
    const char *key;
    const json_t *value;
    json_object_foreach (object, key, value)
        buffer_append(keys, &key, sizeof key);
    buffer_sort(keys, sizeof key, compare_keys);
    return buffer_check(keys, err);
}

/* Uploads the inputs that are paths on this machine, in one put that is on no channel. Each such
 * path in `inputs` is then replaced by a reference to the upload. */
static int upload_inputs(struct remote *remote, const struct run_request *request, json_t *inputs,
                         struct error *err)
{
    OWNED_BUFFER items = {0};
    OWNED_BUFFER names = {0};
    if (sort_keys(inputs, &names, err) < 0)
        return -1;
    BUFFER_EACH (const char *, key, &names) {
        const char *name = *key;
        const char *source = value_text(inputs, name);
        if (source[0] == '@' || url_is_http(source))
            continue;
        if (!tree_name_is_valid(name))
            return error_set(err, ERROR_INVALID, "'%s' cannot name an input; use a plain file name",
                             name);
        buffer_append_item(&items, name);
        if (home_expand(&items, source, err) < 0)
            return -1;
        buffer_append(&items, "", 1);
    }
    if (items.size == 0)
        return 0;
    OWNED_WRITE_REQUEST post = {0};
    OWNED_ENTRY upload = {0};
    buffer_printf(&post.target, "/v1/uploads");
    if (upload_tar_pack(&items, &(struct put_options){.takes_all = request->all_inputs}, &post.tar,
                        err) < 0 ||
        write_request_send(remote, &post, err) < 0 ||
        write_request_confirm(remote, &post, &upload, err) < 0)
        return error_wrap(err, "uploading the inputs");
    for (const char *name, *path = NULL; (name = buffer_next_item(&items, path));) {
        path = buffer_next_item(&items, name);
        if (json_object_set_new(inputs, name, json_sprintf("@%s:%s", upload.self.id, name)) < 0)
            return error_memory(err);
    }
    return 0;
}

static int add_stdin(int fd, json_t **document, struct error *err)
{
    OWNED_BUFFER bytes = {0};
    struct sink sink = sink_to_buffer(&bytes);
    if (io_drain(fd, MAX_STDIN, &sink, err) < 0)
        return err->code != EFBIG
                   ? error_wrap(err, "stdin")
                   : error_set(err, ERROR_INVALID,
                               "a server takes %s of stdin; give more as -i NAME=FILE",
                               units_size(MAX_STDIN).text);
    value_set(document, "stdin",
              json_pack("{so}", "base64", value_from_base64(buffer_text(&bytes), bytes.size)));
    return 0;
}

static json_t *write_limit(enum limit limit, uint64_t value)
{
    bool thousandths = limit == LIMIT_TIMEOUT || limit == LIMIT_CPUS;
    return thousandths ? json_real((double)value / 1000) : json_integer((json_int_t)value);
}

/* Returns 1 with the field's JSON in `value`, or 0 if the field is to be left out. */
static int write_field(const struct run_field *field, const struct run_request *request,
                       json_t **value, struct error *err)
{
    switch (field->type) {
    case RUN_FIELD_TEXT: {
        const char *text = run_field_text(field, request);
        *value = text ? value_from_lossy(text, strlen(text)) : NULL;
        return text != NULL;
    }
    case RUN_FIELD_SWITCH: {
        bool on = run_field_switch(field, request);
        *value = json_boolean(on);
        return !field->omitted_by_default || on != field->on_by_default;
    }
    case RUN_FIELD_LIST:
        *value = value_from_items(run_field_list(field, request));
        break;
    case RUN_FIELD_PAIRS:
    case RUN_FIELD_INPUTS:
        if (write_pairs(field, request, value, err) < 0)
            return -1;
        break;
    case RUN_FIELD_LIMIT:
        *value = write_limit(field->limit, request->limits.of[field->limit]);
        return request->limits.of[field->limit] > 0;
    case RUN_FIELD_GROUP:
        *value = json_object();
        return 1;
    case RUN_FIELD_WAIT:
        *value = json_false(); /* the client follows the run's output instead */
        return 1;
    default:
        return 0;
    }
    return !field->omitted_by_default || run_field_list(field, request)->size > 0;
}

/* A group's key has a place and its fields have none, so the group's object is written first.
 * Nothing is uploaded, and stdin is not read, until every field has been checked. */
int connection_write_request(struct remote *remote, const struct run_request *request,
                             json_t **document, struct error *err)
{
    if (check_request(request, err) < 0)
        return -1;
    *document = json_object();
    RUN_FIELD_EACH_BY (field, key_place) {
        json_auto_t *value = NULL;
        json_t *object = field->group ? json_object_get(*document, field->group) : *document;
        int wanted = run_field_has_key(field, request->starts_session)
                         ? write_field(field, request, &value, err)
                         : 0;
        if (wanted < 0)
            return -1;
        if (wanted && json_object_set(object, field->key, value) < 0)
            return error_memory(err);
    }
    if (upload_inputs(remote, request, json_object_get(*document, "inputs"), err) < 0)
        return -1;
    return request->stdin_fd < 0 || request->streams_stdin
               ? 0
               : add_stdin(request->stdin_fd, document, err);
}

struct follower {
    const struct run_request *request;
    char event[16];
    bool ended;
    bool reader_gone; /* a local command would have got SIGPIPE */
    bool cancelled;
    bool only_watches; /* The run is another process's, and goes on if the reader is gone. */
    struct shown_stream {
        struct hasher hasher;
        uint64_t size;
    } shown[2];
};

static int take_output(struct follower *follower, size_t stream, const char *data,
                       struct error *err)
{
    json_auto_t *piece = json_loads(data, JSON_ALLOW_NUL, NULL);
    OWNED_BUFFER bytes = {0};
    const char *exact = json_string_value(json_object_get(piece, "base64"));
    if (exact ? !base64_decode(exact, &bytes)
              : !value_to_bytes(json_object_get(piece, "text"), &bytes))
        return connection_distrust("an event is malformed", err);
    hasher_add(&follower->shown[stream].hasher, buffer_text(&bytes), bytes.size);
    follower->shown[stream].size += bytes.size;
    /* A sink that fails keeps its own record of the reason. */
    bool reader_gone = sink_write(follower->request->live[stream], bytes.data, bytes.size, err) < 0;
    follower->reader_gone |= reader_gone;
    return reader_gone && !follower->cancelled ? -1 : 0;
}

static int take_line(void *context, const char *line, size_t size, struct error *err)
{
    struct follower *follower = context;
    if (strncmp(line, "event: ", strlen("event: ")) == 0)
        snprintf(follower->event, sizeof follower->event, "%s", line + strlen("event: "));
    if (strncmp(line, "data: ", strlen("data: ")) != 0)
        return 0;
    follower->ended |= strcmp(follower->event, "end") == 0;
    for (size_t i = 0; i < COUNT_OF(follower->shown); i++)
        if (strcmp(follower->event, entry_stream_name(i)) == 0)
            return take_output(follower, i, line + strlen("data: "), err);
    return 0;
}

int remote_cancel(const struct broker *broker, const char *id, struct error *err)
{
    struct remote *remote = remote_of(broker);
    char target[64];
    snprintf(target, sizeof target, "/v1/runs/%s/cancel", id);
    OWNED_CALL call = {.method = "POST", .body = &(struct buffer){0}, .waits = true};
    return connection_call(remote, &call, target, NULL, err);
}

static bool must_cancel(const struct follower *follower)
{
    return !follower->cancelled && !follower->only_watches &&
           (follower->reader_gone || io_is_ready(follower->request->cancel_fd));
}

/* Reads the run's events to their end. After a broken connection, it resumes where it stopped. */
static int follow(const struct broker *broker, const char *id, struct follower *follower,
                  struct error *err)
{
    struct remote *remote = remote_of(broker);
    char target[64];
    snprintf(target, sizeof target, "/v1/runs/%s/events", id);
    for (int retries = 0;;) {
        if (must_cancel(follower)) {
            if (remote_cancel(broker, id, err) < 0)
                return error_wrap(err, "cannot cancel %s", id);
            follower->cancelled = true;
        }
        const int *cancel_fd = follower->cancelled ? NULL : &follower->request->cancel_fd;
        char header[64];
        snprintf(header, sizeof header, "Last-Event-ID: %" PRIu64 "-%" PRIu64,
                 follower->shown[0].size, follower->shown[1].size);
        OWNED_LINES lines = {.visit = take_line, .context = follower, .longest = MAX_EVENT};
        OWNED_CALL call = {
            .method = "GET", .waits = true, .cancel_fd = cancel_fd, .to = lines_sink(&lines)};
        uint64_t shown = follower->shown[0].size + follower->shown[1].size;
        int result = connection_call(remote, &call, target, header, err);
        if (follower->shown[0].size + follower->shown[1].size > shown)
            retries = 0;
        if (follower->ended)
            return 0;
        if (must_cancel(follower))
            continue;
        if (follower->only_watches && follower->reader_gone)
            return -1;
        if (result == 0)
            error_record(err, ERROR_SYSTEM, "the server ended its output early");
        if ((err->kind != ERROR_SYSTEM && err->kind != ERROR_BUSY) || ++retries > MAX_RETRIES)
            return error_wrap(err, "lost sight of %s, which may still be running", id);
        clock_sleep_ms(RETRY_DELAY_MS);
    }
}

static int check_shown(struct follower *follower, const struct entry *entry, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(follower->shown); i++) {
        const struct entry_stream *stream = &entry->streams[i];
        struct digest shown = hasher_finish(&follower->shown[i].hasher);
        if (!follower->request->live[i] || digest_equal(&shown, &stream->whole) ||
            digest_equal(&shown, &stream->kept.digest))
            continue;
        return error_set(
            err, ERROR_DAMAGED,
            "%s ended with %s, but the %s that was shown is not what its receipt signs%s",
            entry->self.id, status_verdict(entry).text, entry_stream_name(i),
            stream->cut ? "; a server passes on only so much, so write more to a file" : "");
    }
    return 0;
}

int remote_run(const struct broker *broker, const struct run_request *request, struct entry *entry,
               struct error *err)
{
    struct remote *remote = remote_of(broker);
    OWNED_WRITE_REQUEST post = {.cancel_fd = &request->cancel_fd};
    struct follower follower = {.request = request};
    for (size_t i = 0; i < COUNT_OF(follower.shown); i++)
        hasher_start(&follower.shown[i].hasher);
    buffer_printf(&post.target, "/v1/runs");
    if (labels_check(request->labels, err) < 0 ||
        connection_write_request(remote, request, &post.json, err) < 0)
        return -1;
    if (request->on_start)
        request->on_start();
    OWNED(input_sender_stop) struct input_sender sender = {0};
    if (write_request_send(remote, &post, err) < 0)
        return connection_hide_typed_secret(request, err);
    if (input_sender_start(&sender, remote, request, post.made.id, err) < 0 ||
        follow(broker, post.made.id, &follower, err) < 0 || input_sender_finish(&sender, err) < 0 ||
        write_request_confirm(remote, &post, entry, err) < 0 ||
        check_shown(&follower, entry, err) < 0)
        return -1;
    return remote_prefetch_entry(broker, entry, err);
}

int remote_live_runs(const struct broker *broker, json_t **descriptions, struct error *err)
{
    json_auto_t *page = NULL;
    if (connection_get_json(remote_of(broker), "/v1/queue?argv=true", &page, err) < 0)
        return -1;
    *descriptions = json_incref(json_object_get(page, "items"));
    for (size_t i = 0; i < json_array_size(*descriptions); i++)
        if (!entry_id_is_valid(value_text(json_array_get(*descriptions, i), "id")))
            return connection_distrust("a listing is malformed", err);
    return json_is_array(*descriptions) ? 0 : connection_distrust("a listing is malformed", err);
}

static int fetch_so_far(struct remote *remote, const char *id,
                        struct output_position streams[static 2], struct error *err)
{
    for (size_t i = 0; i < 2; i++) {
        char target[64];
        snprintf(target, sizeof target, "/v1/runs/%s/%s", id, entry_stream_name(i));
        OWNED_CALL call = {.method = "GET", .to = streams[i].to};
        if (connection_call(remote, &call, target, NULL, err) < 0)
            return -1;
    }
    return 0;
}

int remote_follow(const struct broker *broker, const char *id, bool follows,
                  struct output_position streams[static 2], struct error *err)
{
    if (!follows)
        return fetch_so_far(remote_of(broker), id, streams, err);
    OWNED_ENTRY entry = {0};
    struct run_request request = {.live = {&streams[0].to, &streams[1].to}, .cancel_fd = -1};
    struct follower follower = {.request = &request, .only_watches = true};
    for (size_t i = 0; i < COUNT_OF(follower.shown); i++)
        hasher_start(&follower.shown[i].hasher);
    if (follow(broker, id, &follower, err) < 0 || ref_resolve(broker, id, &entry, err) < 0 ||
        run_output_check_signed(&entry, err) < 0)
        return -1;
    /* A follower of a log that was cut sees neither all of it nor just what was kept. */
    return entry.streams[0].cut || entry.streams[1].cut ? 0 : check_shown(&follower, &entry, err);
}
