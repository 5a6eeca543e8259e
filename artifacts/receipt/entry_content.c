#include "artifacts/receipt/entry_content.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/signed_json.h"

static const struct {
    const char *name;
    const char *words;
} labels[PART_COUNT] = {
    [PART_RECORDS] = {.name = "records", .words = "records"},
    [PART_CODE] = {.name = "code", .words = "code"},
    [PART_INPUTS] = {.name = "inputs", .words = "inputs and stdin"},
    [PART_LOGS] = {.name = "logs", .words = "output"},
    [PART_ENV] = {.name = "env", .words = "variable values"},
    [PART_HOME] = {.name = "home", .words = "the home folder"},
    [PART_STATES] = {.name = "states", .words = "files of earlier states"},
};

static int add_part(const char *name, size_t size, unsigned *parts, struct error *err)
{
    for (enum entry_part part = PART_INPUTS; part < PART_COUNT; part++) {
        if (strncmp(name, labels[part].name, size) == 0 && !labels[part].name[size]) {
            *parts |= PART(part);
            return 0;
        }
    }
    OWNED_BUFFER choices = {0};
    entry_parts_append_names(OPTIONAL_PARTS, &choices);
    return error_set(err, ERROR_INVALID, "a bundle has no part '%.*s'; choose from %s", (int)size,
                     name, buffer_text(&choices));
}

int entry_parts_parse(const char *names, unsigned *parts, struct error *err)
{
    for (;;) {
        size_t size = strcspn(names, ",");
        if (add_part(names, size, parts, err) < 0)
            return -1;
        if (!names[size])
            return 0;
        names += size + 1;
    }
}

json_t *entry_parts_to_json(unsigned parts)
{
    json_t *names = json_array();
    for (enum entry_part part = 0; part < PART_COUNT; part++)
        if (parts & PART(part))
            value_push(&names, json_string(labels[part].name));
    return names;
}

void entry_parts_append_names(unsigned parts, struct buffer *to)
{
    for (enum entry_part part = 0; part < PART_COUNT; part++)
        if (parts & PART(part))
            buffer_printf(to, "%s%s", labels[part].name, parts >> (part + 1) ? "," : "");
}

void entry_parts_append_words(unsigned parts, struct buffer *to)
{
    for (enum entry_part part = 0; part < PART_COUNT; part++)
        if (parts & PART(part))
            buffer_printf(to, "%s%s", labels[part].words, parts >> (part + 1) ? ", " : "");
}

/* After the first failure, the remaining content is passed over. */
struct visit {
    entry_content_visitor *visitor;
    void *context;
    struct error *err;
    int result;
};

static void offer(struct visit *visit, struct entry_content content)
{
    if (visit->result == 0 && visit->visitor(visit->context, &content, visit->err) < 0)
        visit->result = content.is_folder ? -1 : error_wrap(visit->err, "%s", content.name);
}

static void offer_object(struct visit *visit, enum entry_part part, const char *name,
                         const struct digest *digest)
{
    offer(visit, (struct entry_content){.part = part, .name = name, .digest = *digest});
}

static void offer_list(struct visit *visit, const char *field, const json_t *list)
{
    struct digest digest;
    char name[32];
    if (!value_to_digest(list, &digest))
        return; /* the list is in the receipt itself */
    snprintf(name, sizeof name, "the list '%s'", field);
    offer_object(visit, PART_RECORDS, name, &digest);
}

static void offer_inputs(struct visit *visit, const struct entry *run)
{
    offer_object(visit, PART_RECORDS, "/inbox", &run->inbox);
    for (size_t i = 0; i < run->input_count; i++) {
        const struct entry_input *input = &run->inputs[i];
        char path[sizeof "/inbox/" + INPUT_NAME_MAX];
        snprintf(path, sizeof path, "/inbox/%s", input->name);
        offer(visit, (struct entry_content){.part = input->is_code ? PART_CODE : PART_INPUTS,
                                            .name = path,
                                            .digest = input->digest,
                                            .is_folder = input->type == NODE_FOLDER});
    }
    const struct entry_input *code = entry_code(run);
    if (run->has_stdin && !(code && digest_equal(&code->digest, &run->stdin_digest)))
        offer_object(visit, PART_INPUTS, "stdin", &run->stdin_digest);
}

static void offer_run(struct visit *visit, const struct entry *run)
{
    if (run->network)
        offer_object(visit, PART_RECORDS, "the network log", &run->network_log);
    offer_inputs(visit, run);
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (run->values[setter].present)
            offer(visit, (struct entry_content){.part = PART_ENV,
                                                .name = entry_values_name(setter),
                                                .digest = run->values[setter].digest,
                                                .setter = setter});
    for (size_t i = 0; i < COUNT_OF(run->streams); i++) {
        const struct entry_stream *log = &run->streams[i];
        offer(visit, (struct entry_content){.part = PART_LOGS,
                                            .name = entry_stream_name(i),
                                            .digest = log->kept.digest,
                                            .log = log});
        if (log->has_excerpt)
            offer_object(visit, PART_LOGS, entry_stream_name(i), &log->excerpt);
    }
}

int entry_visit_content(const struct entry *entry, entry_content_visitor *visit, void *context,
                        struct error *err)
{
    static const char *const lists[] = {"argv",    "env",     "inputs", "names",
                                        "entries", "omitted", "pruned"};
    struct visit state = {.visitor = visit, .context = context, .err = err};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        offer_list(&state, lists[i], json_object_get(entry->request, lists[i]));
    offer_list(&state, "skipped", entry->skipped);
    if (entry->kind == ENTRY_RUN)
        offer_run(&state, entry);
    return state.result;
}
