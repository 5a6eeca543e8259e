#include "broker/inputs.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/scan.h"
#include "artifacts/value.h"
#include "base/text.h"
#include "broker/omitted.h"
#include "broker/ref.h"

struct spec {
    char name[INPUT_NAME_MAX + 1];
    const char *source;
};

static int parse_spec(const char *text, struct spec *spec, struct error *err)
{
    size_t size = strcspn(text, "=");
    if (!text[size] || !text[size + 1])
        return error_set(err, ERROR_INVALID,
                         "'%s' is not an input; write NAME=PATH or NAME=@REF[:PATH]", text);
    snprintf(spec->name, sizeof spec->name, "%.*s", (int)size, text);
    spec->source = text + size + 1;

    OWNED_BUFFER shown = {0};
    text_append_escaped(&shown, spec->name, strlen(spec->name));
    if (size > INPUT_NAME_MAX || !tree_name_is_valid(spec->name) || shown.size != size)
        return error_set(err, ERROR_INVALID,
                         "'%s' cannot name an input; use a plain file name of at most %d bytes",
                         spec->name, INPUT_NAME_MAX);
    if (strncasecmp(spec->source, "http://", 7) == 0 ||
        strncasecmp(spec->source, "https://", 8) == 0)
        return error_set(err, ERROR_INVALID, "input '%s' is a URL; download it, and give its path",
                         spec->name);
    return 0;
}

static int compare_specs(const void *a, const void *b)
{
    return strcmp(((const struct spec *)a)->name, ((const struct spec *)b)->name);
}

/* Returns how many there are, sorted as a tree node wants them. */
static int parse_specs(const struct buffer *texts, struct spec specs[INPUTS_MAX], struct error *err)
{
    int count = 0;
    for (const char *text = NULL; (text = buffer_next_item(texts, text)); count++) {
        if (count == INPUTS_MAX)
            return error_set(err, ERROR_INVALID, "a run takes at most %d inputs; give a folder",
                             INPUTS_MAX);
        if (parse_spec(text, &specs[count], err) < 0)
            return -1;
    }
    qsort(specs, (size_t)count, sizeof *specs, compare_specs);
    for (int i = 1; i < count; i++)
        if (compare_specs(&specs[i - 1], &specs[i]) == 0)
            return error_set(err, ERROR_INVALID, "two inputs are named '%s'; rename one",
                             specs[i].name);
    return count;
}

static int find_in_store(const struct broker *broker, const struct spec *spec,
                         struct location *found, json_t **asked, struct error *err)
{
    if (ref_locate(broker, spec->source + 1, found, err) < 0 ||
        omitted_check_files(broker, &found->entry, &found->item.entry, err) < 0)
        return -1;
    if (found->item.entry.type == NODE_LINK)
        return error_set(err, ERROR_INVALID, "%s is a link to '%s'; name a file or folder",
                         spec->source, found->item.target);
    value_push(asked, json_pack("{ss ss ss so}", "name", spec->name, "source", "entry", "id",
                                found->entry.self.id, "path",
                                value_from_bytes(buffer_text(&found->path))));
    return 0;
}

static int take_from_host(const struct broker *broker, const struct spec *spec,
                          struct tree_item *item, json_t **asked, struct skipped *skipped,
                          struct error *err)
{
    /* A shell does not expand a tilde in the middle of every word. */
    OWNED_BUFFER path = {0};
    const char *home = strncmp(spec->source, "~/", 2) == 0 ? getenv("HOME") : NULL;
    buffer_printf(&path, "%s%s", home ? home : "", spec->source + (home ? 1 : 0));

    OWNED_SKIPPED own = {0};
    if (buffer_check(&path, err) < 0 ||
        scan_host_path(broker->store, path.data, spec->name, true, &own, item, err) < 0)
        return -1;
    uint64_t total = skipped->count + own.count;
    for (const char *name = NULL, *reason = NULL; skipped_next(&own, &name, &reason);) {
        buffer_truncate(&path, 0);
        buffer_printf(&path, "/inbox/%s", name);
        skipped_add(skipped, buffer_text(&path), reason);
    }
    skipped->count = total;
    value_push(asked, json_pack("{ss ss}", "name", spec->name, "source", "host"));
    return buffer_check(&path, err);
}

int inputs_store(const struct broker *broker, const struct buffer *given, struct entry *entry,
                 json_t **asked, struct skipped *skipped, struct error *err)
{
    struct spec specs[INPUTS_MAX];
    int count = parse_specs(given, specs, err);
    if (count < 0)
        return -1;
    *asked = json_array();
    entry->inputs = calloc((size_t)count + 1, sizeof *entry->inputs);
    if (!entry->inputs)
        return error_memory(err);

    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (const struct spec *spec = specs; spec < specs + count; spec++) {
        OWNED_LOCATION found = {0};
        int result = spec->source[0] == '@'
                         ? find_in_store(broker, spec, &found, asked, err)
                         : take_from_host(broker, spec, &found.item, asked, skipped, err);
        if (result < 0)
            return error_wrap(err, "input '%s'", spec->name);
        found.item.entry.name = spec->name;
        tree_add(&node, &found.item.entry);

        struct entry_input *input = &entry->inputs[entry->input_count++];
        memcpy(input->name, spec->name, sizeof input->name);
        input->type = found.item.entry.type;
        input->digest = found.item.entry.digest;
        input->from = found.entry.self;
    }
    return tree_save(broker->store, &node, &entry->inbox, err);
}

int inputs_repeat(const struct broker *broker, const struct entry *original, struct entry *entry,
                  json_t **asked, struct error *err)
{
    entry->inputs = calloc(original->input_count + 1, sizeof *entry->inputs);
    if (!entry->inputs)
        return error_memory(err);
    entry->input_count = original->input_count;
    memcpy(entry->inputs, original->inputs, entry->input_count * sizeof *entry->inputs);
    entry->inbox = original->inbox;
    entry->has_stdin = original->has_stdin;
    entry->stdin_digest = original->stdin_digest;
    return entry_list(broker->store, original, "inputs", asked, err);
}
