#include "broker/run/inputs.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/worktree/scan.h"
#include "base/home.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"

void inputs_free(struct inputs *inputs)
{
    BUFFER_EACH (struct input, input, &inputs->all)
        json_decref(input->description);
    buffer_free(&inputs->all);
}

static int set_name(struct input *input, const char *name, size_t size, struct error *err)
{
    OWNED_BUFFER shown = {0};
    snprintf(input->name, sizeof input->name, "%.*s", (int)size, name);
    text_append_escaped(&shown, input->name, strlen(input->name));
    if (size > INPUT_NAME_MAX || !tree_name_is_valid(input->name) || shown.size != size)
        return error_set(err, ERROR_INVALID,
                         "'%s' cannot name an input; use a plain file name of at most %d bytes",
                         input->name, INPUT_NAME_MAX);
    return 0;
}

static int parse_input(const char *text, struct input *input, struct error *err)
{
    size_t size = strcspn(text, "=");
    /* The error does not quote the URL, which may contain a token. */
    if (url_is_http(text))
        return error_set(err, ERROR_INVALID, "an input needs a name; write NAME=URL");
    if (!text[size] || !text[size + 1])
        return error_set(err, ERROR_INVALID,
                         "'%s' is not an input; write NAME=PATH, NAME=URL or NAME=@REF[:PATH]",
                         text);
    input->source = text + size + 1;
    return set_name(input, text, size, err);
}

/* A URL to download, and the digest that its content must have. */
struct url_input {
    struct url url;
    bool has_digest;
    struct digest digest;
};

/* A URL's fragment is never sent to the server, so a fragment that is not a digest is most likely a
 * mistyped digest. */
static int parse_url_input(const char *source, struct url_input *input_url, struct error *err)
{
    const char *mark = strchr(source, '#') ?: "#";
    struct digest_text fragment;
    snprintf(fragment.text, sizeof fragment.text, "%s", mark + 1);
    for (char *at = fragment.text; *at; at++)
        *at = (char)(*at == '=' ? ':' : tolower((uint8_t)*at));
    input_url->has_digest = fragment.text[0];
    if (input_url->has_digest &&
        (strlen(mark) != sizeof fragment.text || strncmp(fragment.text, "sha256:", 7) != 0 ||
         !digest_parse(fragment.text + 7, &input_url->digest)))
        return error_set(err, ERROR_INVALID,
                         "after a '#', write sha256= and 64 hex digits, or remove it");
    return url_parse_typed(source, &input_url->url, err);
}

static int check_source(const struct input *input, struct grants *grants,
                        const struct policy *policy, struct error *err)
{
    struct url_input input_url;
    if (url_is_http(input->source))
        return parse_url_input(input->source, &input_url, err) < 0
                   ? -1
                   : grants_add_url(grants, policy, input->name, &input_url.url, err);
    if (input->source[0] == '@')
        return 0;
    if (policy->token)
        return error_set(
            err, ERROR_DENIED,
            "a caller can name no path of the host; send the file, or write @REF:PATH");
    if (strstr(input->source, "://") && access(input->source, F_OK) < 0)
        return error_set(err, ERROR_INVALID,
                         "only a URL that begins with https:// or http:// can be downloaded");
    return 0;
}

static int compare_inputs(const void *a, const void *b)
{
    return strcmp(((const struct input *)a)->name, ((const struct input *)b)->name);
}

static int add_input(struct inputs *inputs, const struct input *input, struct error *err)
{
    if (inputs->all.size / sizeof *input == INPUTS_MAX)
        return error_set(err, ERROR_INVALID, "a run takes at most %d inputs; give a folder",
                         INPUTS_MAX);
    BUFFER_EACH (const struct input, other, &inputs->all)
        if (compare_inputs(other, input) == 0)
            return error_set(err, ERROR_INVALID, "two inputs are named '%s'; rename one",
                             input->name);
    buffer_append(&inputs->all, input, sizeof *input);
    return buffer_check(&inputs->all, err);
}

int inputs_parse(const struct buffer *given, const struct uploaded *sent, struct grants *grants,
                 const struct policy *policy, struct inputs *inputs, struct error *err)
{
    for (const char *text = NULL; (text = buffer_next_item(given, text));) {
        struct input input = {0};
        if (parse_input(text, &input, err) < 0 || add_input(inputs, &input, err) < 0)
            return -1;
        if (check_source(&input, grants, policy, err) < 0)
            return error_wrap(err, "input '%s'", input.name);
    }
    const struct uploaded *files = sent ?: &(struct uploaded){0};
    BUFFER_EACH (const struct uploaded_file, file, &files->files) {
        struct input input = {.source = "", .sent = file};
        if (set_name(&input, file->path.data, file->path.size, err) < 0 ||
            add_input(inputs, &input, err) < 0)
            return -1;
    }
    if (inputs->all.size > 0)
        qsort(inputs->all.data, inputs->all.size / sizeof(struct input), sizeof(struct input),
              compare_inputs);
    return 0;
}

int inputs_parse_operators(const struct buffer *given, struct grants *grants,
                           const struct policy *policy, struct inputs *inputs, struct error *err)
{
    if (given &&
        inputs_parse(given, NULL, grants, &(struct policy){.root = policy->root}, inputs, err) < 0)
        return -1;
    BUFFER_EACH (struct input, input, &inputs->all)
        input->is_operators = true;
    return 0;
}

void inputs_list_signed(const struct inputs *inputs, struct buffer *texts)
{
    BUFFER_EACH (const struct input, input, &inputs->all) {
        buffer_append_item(texts, input->name);
        if (input->source[0] == '@')
            buffer_append_item(texts, input->source);
        if (!url_is_http(input->source))
            continue;
        const char *authority = strchr(input->source, '/') + 2;
        const char *host = memrchr(authority, '@', strcspn(authority, "/?#")) ?: authority;
        buffer_append(texts, host, strcspn(host, "?#"));
        buffer_append_item(texts, "");
    }
}

/* Lists a path beneath the input as skipped. `rest` is the part that follows the input's name, and
 * is either empty or begins with a slash. */
static void skip_in_inbox(struct skipped *skipped, const struct input *input, const char *rest,
                          const char *reason)
{
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "/inbox/%s%s", input->name, rest);
    skipped_add(skipped, buffer_text(&path), reason);
    skipped->items.failed |= path.failed;
}

static bool is_first_from_its_entry(const struct inputs *inputs, const struct input *input)
{
    const struct input *first = (const struct input *)inputs->all.data;
    while (strcmp(first->from.id, input->from.id) != 0)
        first++;
    return first == input;
}

/* A remote client uploads the inputs from its own machine first, as a put on no channel. A file
 * that was left out of that upload was also left out of this run's inbox. */
static int copy_skipped_from_upload(const struct broker *broker, const struct inputs *inputs,
                                    const struct input *input, const struct location *found,
                                    struct skipped *skipped, struct error *err)
{
    const struct entry *upload = &found->entry;
    json_auto_t *items = NULL;
    if (upload->kind != ENTRY_PUT || upload->channel[0] || upload->skipped_count == 0)
        return 0;
    if (value_unspill(broker->store, upload->skipped, &items, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        OWNED_BUFFER path = {0};
        OWNED_BUFFER folder = {0};
        buffer_printf(&path, "/");
        buffer_printf(&folder, "%s%s", found->path.size ? "/" : "", buffer_text(&found->path));
        if (!value_to_bytes(json_object_get(item, "path"), &path) || folder.failed)
            return error_memory(err);
        if (dir_contains(buffer_text(&folder), path.data))
            skip_in_inbox(skipped, input, path.data + folder.size, value_text(item, "reason"));
    }
    /* The paths that were too many to list belong to no input in particular. */
    if (is_first_from_its_entry(inputs, input) && upload->skipped_count > json_array_size(items))
        skipped->count += upload->skipped_count - json_array_size(items);
    return 0;
}

static int find_in_store(const struct broker *broker, const struct inputs *inputs,
                         struct input *input, struct skipped *skipped, struct error *err)
{
    OWNED_LOCATION found = {0};
    struct broker asking = *broker;
    asking.caller = input->is_operators ? NULL : broker->caller;
    if (ref_locate(&asking, input->source + 1, STATE_OUTBOX, &found, err) < 0 ||
        missing_content_check_files(broker, &found.entry, &found.item.entry, err) < 0)
        return -1;
    if (found.item.entry.type == NODE_LINK)
        return error_set(err, ERROR_INVALID, "%s is a link to '%s'; name a file or folder",
                         input->source, found.item.target);
    input->stored = found.item.entry;
    input->from = found.entry.self;
    input->description =
        json_pack("{ss ss ss so}", "name", input->name, "source", "entry", "id",
                  found.entry.self.id, "path", value_from_bytes(buffer_text(&found.path)));
    if (!input->description)
        return error_memory(err);
    return copy_skipped_from_upload(broker, inputs, input, &found, skipped, err);
}

static int store_from_host(const struct broker *broker, const struct inputs *inputs,
                           struct input *input, struct skipped *skipped, struct error *err)
{
    /* A shell does not always expand the tilde in NAME=~/PATH. */
    OWNED_BUFFER path = {0};
    OWNED_SKIPPED own = {0};
    struct tree_item item;
    struct scan scan = {.store = broker->store, .skipped = &own, .takes_all = inputs->takes_all};
    if (home_expand(&path, input->source, err) < 0 ||
        scan_host_path(&scan, path.data, input->name, &item, err) < 0)
        return -1;
    uint64_t total = skipped->count + own.count;
    for (const char *name = NULL, *reason = NULL; skipped_next(&own, &name, &reason);)
        skip_in_inbox(skipped, input, name + strlen(input->name), reason);
    skipped->count = total;
    input->stored = item.entry;
    input->description = json_pack("{ss ss}", "name", input->name, "source", "host");
    return input->description ? buffer_check(&own.items, err) : error_memory(err);
}

static int store_sent(const struct broker *broker, struct input *input, struct error *err)
{
    if (uploaded_store_file(broker->store, input->sent, &input->stored, err) < 0)
        return -1;
    input->description = json_pack("{ss ss}", "name", input->name, "source",
                                   input->sent->is_code     ? "code"
                                   : input->sent->is_runner ? "outseal"
                                                            : "caller");
    return input->description ? 0 : error_memory(err);
}

int inputs_check_exists(const struct broker *broker, const struct input *input, struct error *err)
{
    OWNED_LOCATION found = {0};
    OWNED_BUFFER path = {0};
    if (input->sent || url_is_http(input->source))
        return 0;
    if (input->source[0] == '@')
        return ref_locate(broker, input->source + 1, STATE_OUTBOX, &found, err);
    if (home_expand(&path, input->source, err) < 0)
        return -1;
    return access(path.data, R_OK) < 0 ? error_errno(err, errno, "cannot read %s", path.data) : 0;
}

int inputs_store(const struct broker *broker, struct inputs *inputs, struct skipped *skipped,
                 struct error *err)
{
    BUFFER_EACH (struct input, input, &inputs->all)
        if (!url_is_http(input->source) &&
            (input->sent               ? store_sent(broker, input, err)
             : input->source[0] == '@' ? find_in_store(broker, inputs, input, skipped, err)
                                       : store_from_host(broker, inputs, input, skipped, err)) < 0)
            return error_wrap(err, "input '%s'", input->name);
    return 0;
}

static int download(const struct broker *broker, struct input *input, struct egress *egress,
                    uint64_t deadline, uint64_t room, struct error *err)
{
    OWNED_WRITER writer = {.store = broker->store};
    struct sink sink = object_sink(&writer);
    struct url_input input_url;
    struct object body;
    uint64_t now = clock_ms();
    if (parse_url_input(input->source, &input_url, err) < 0 ||
        egress_download(egress, &input_url.url, now < deadline ? deadline - now : 1, room, &sink,
                        err) < 0 ||
        object_finish(&writer, &body, err) < 0)
        return err->code == EFBIG ? error_advise(err, "raise --outbox-size") : -1;
    if (input_url.has_digest && !digest_equal(&input_url.digest, &body.digest))
        return error_set(err, ERROR_REFUSED, "it is %s, not what the URL's fragment says",
                         digest_name(&body.digest).text);
    input->stored = (struct tree_entry){
        .type = NODE_FILE, .mode = 0644, .digest = body.digest, .size = body.size};
    clock_gettime(CLOCK_REALTIME, &input->stored.mtime);
    input->description = json_pack("{ss ss ss}", "name", input->name, "source", "url", "url",
                                   url_show(&input_url.url).text);
    return input->description ? 0 : error_memory(err);
}

int inputs_download(const struct broker *broker, struct inputs *inputs, struct egress *egress,
                    const struct limits *limits, struct error *err)
{
    uint64_t deadline = clock_ms() + limits->of[LIMIT_TIMEOUT];
    uint64_t room = limits->of[LIMIT_OUTBOX_SIZE];
    BUFFER_EACH (struct input, input, &inputs->all) {
        if (!url_is_http(input->source))
            continue;
        if (download(broker, input, egress, deadline, room, err) < 0)
            return error_wrap(err, "input '%s'", input->name);
        room -= input->stored.size;
    }
    return 0;
}

int inputs_seal(const struct broker *broker, const struct inputs *inputs, struct entry *entry,
                json_t **description, struct error *err)
{
    *description = json_array();
    free(entry->inputs);
    entry->input_count = 0;
    entry->inputs = calloc(inputs->all.size / sizeof(struct input) + 1, sizeof *entry->inputs);
    if (!entry->inputs)
        return error_memory(err);

    OWNED_BUFFER node = {0};
    tree_start(&node);
    BUFFER_EACH (const struct input, input, &inputs->all) {
        if (!input->description)
            continue;
        struct tree_entry named = input->stored;
        named.name = input->name;
        tree_add(&node, &named);
        value_push(description, json_incref(input->description));

        struct entry_input *signed_input = &entry->inputs[entry->input_count++];
        *signed_input =
            (struct entry_input){.type = named.type, .digest = named.digest, .from = input->from};
        memcpy(signed_input->name, input->name, sizeof input->name);
    }
    return tree_save(broker->store, &node, &entry->inbox, err);
}

int inputs_repeat(const struct broker *broker, const struct entry *original, struct entry *entry,
                  json_t **description, struct error *err)
{
    struct tree_entry inbox = {.name = "/inbox", .type = NODE_FOLDER, .digest = original->inbox};
    struct tree_entry stdin_file = {
        .name = "stdin", .type = NODE_FILE, .digest = original->stdin_digest};
    if (missing_content_check_files(broker, original, &inbox, err) < 0 ||
        (original->has_stdin &&
         missing_content_check_files(broker, original, &stdin_file, err) < 0))
        return -1;
    entry->inputs = calloc(original->input_count + 1, sizeof *entry->inputs);
    if (!entry->inputs)
        return error_memory(err);
    entry->input_count = original->input_count;
    memcpy(entry->inputs, original->inputs, entry->input_count * sizeof *entry->inputs);
    entry->replays = original->self;
    entry->inbox = original->inbox;
    entry->has_stdin = original->has_stdin;
    entry->stdin_digest = original->stdin_digest;
    return entry_list(broker->store, original, "inputs", description, err);
}
