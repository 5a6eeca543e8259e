#include "artifacts/receipt/entry_content.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"

static const struct {
    const char *name;
    const char *words;
} labels[PART_COUNT] = {
    [PART_RECORDS] = {.name = "records", .words = "records"},
    [PART_CODE] = {.name = "code", .words = "code"},
    [PART_INPUTS] = {.name = "inputs", .words = "inputs and stdin"},
    [PART_LOGS] = {.name = "logs", .words = "output"},
    [PART_ENV] = {.name = "env", .words = "variable values"},
    [PART_HOME] = {.name = "home", .words = "home and root"},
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

/* After the first failure, the remaining content is skipped. */
struct content_iteration {
    unsigned roles;
    entry_content_visitor *visitor;
    void *context;
    struct error *err;
    int result;
};

/* Content is an attachment and an object, unless the caller has set another role or kind. */
static void yield(struct content_iteration *iteration, struct entry_content content)
{
    content.role = content.role ?: ROLE_ATTACHMENT;
    content.kind = content.kind ?: HOLD_OBJECT;
    if (iteration->result == 0 && iteration->roles & content.role &&
        iteration->visitor(iteration->context, &content, iteration->err) < 0)
        iteration->result =
            content.kind == HOLD_OBJECT ? error_wrap(iteration->err, "%s", content.name) : -1;
}

static void yield_object(struct content_iteration *iteration, enum entry_part part,
                         const char *name, const struct digest *digest)
{
    yield(iteration, (struct entry_content){.part = part, .name = name, .digest = *digest});
}

static void yield_role(struct content_iteration *iteration, enum entry_role role, const char *name,
                       const struct digest *digest)
{
    yield(iteration, (struct entry_content){.role = role,
                                            .part = PART_STATES,
                                            .name = name,
                                            .kind = role == ROLE_ARTIFACT ? HOLD_TAR : HOLD_TREE,
                                            .digest = *digest});
}

static void yield_list(struct content_iteration *iteration, const char *field, const json_t *list)
{
    struct digest digest;
    char name[32];
    if (!value_to_digest(list, &digest))
        return; /* the list is in the receipt itself */
    snprintf(name, sizeof name, "the list '%s'", field);
    yield_object(iteration, PART_RECORDS, name, &digest);
}

/* The parent's home and root are not listed, because nothing reads them through this entry. */
static void yield_home_and_root(struct content_iteration *iteration, const struct entry *entry)
{
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        struct optional_digest top = state_tree_of(entry, tree);
        if (top.present)
            yield(iteration, (struct entry_content){.part = PART_HOME,
                                                    .name = state_tree_label(tree),
                                                    .kind = HOLD_TREE,
                                                    .digest = top.digest});
    }
}

static void yield_inputs(struct content_iteration *iteration, const struct entry *run)
{
    yield_object(iteration, PART_RECORDS, "/inbox", &run->inbox);
    for (size_t i = 0; i < run->input_count; i++) {
        const struct entry_input *input = &run->inputs[i];
        char path[sizeof "/inbox/" + INPUT_NAME_MAX];
        snprintf(path, sizeof path, "/inbox/%s", input->name);
        yield(iteration,
              (struct entry_content){.part = input->is_code ? PART_CODE : PART_INPUTS,
                                     .name = path,
                                     .kind = input->type == NODE_FOLDER ? HOLD_TREE : HOLD_OBJECT,
                                     .digest = input->digest});
    }
    const struct entry_input *code = entry_code(run);
    if (run->has_stdin && !(code && digest_equal(&code->digest, &run->stdin_digest)))
        yield_object(iteration, PART_INPUTS, "stdin", &run->stdin_digest);
}

static void yield_run(struct content_iteration *iteration, const struct entry *run)
{
    if (run->network)
        yield_object(iteration, PART_RECORDS, "the network log", &run->network_log);
    yield_inputs(iteration, run);
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (run->values[setter].present)
            yield(iteration, (struct entry_content){.part = PART_ENV,
                                                    .name = entry_values_name(setter),
                                                    .digest = run->values[setter].digest,
                                                    .setter = setter});
    for (size_t i = 0; i < COUNT_OF(run->streams); i++) {
        const struct entry_stream *log = &run->streams[i];
        yield(iteration, (struct entry_content){.part = PART_LOGS,
                                                .name = entry_stream_name(i),
                                                .digest = log->kept.digest,
                                                .log = log});
        if (log->has_excerpt)
            yield_object(iteration, PART_LOGS, entry_stream_name(i), &log->excerpt);
    }
    if (run->unresolved.present)
        yield_object(iteration, PART_LOGS, "the unresolved names", &run->unresolved.digest);
    if (run->cell.present)
        yield(iteration, (struct entry_content){.part = PART_LOGS,
                                                .name = "the cell's result",
                                                .kind = HOLD_TREE,
                                                .digest = run->cell.digest});
}

/* The files of an imported entry's image are not listed, because no run uses a stored tree as an
 * image on the word of another store's receipt. */
static void yield_image(struct content_iteration *iteration, const struct entry *entry)
{
    const json_t *image = json_object_get(entry->image, "annotations");
    struct digest tree;
    yield_list(iteration, "image env", json_object_get(image, "env"));
    if (!entry->imported && value_to_digest(json_object_get(image, "tree"), &tree))
        yield_role(iteration, ROLE_IMAGE, value_text(image, "name"), &tree);
}

int entry_visit_references(const struct entry *entry, unsigned roles,
                           entry_content_visitor *visitor, void *context, struct error *err)
{
    static const char *const lists[] = {"argv",    "env",     "inputs", "names",
                                        "entries", "omitted", "pruned"};
    struct content_iteration iteration = {
        .roles = roles, .visitor = visitor, .context = context, .err = err};
    yield_role(&iteration, ROLE_PARENT_STATE, "/outbox", &entry->parent_state);
    yield_role(&iteration, ROLE_STATE, "/outbox", &entry->state);
    yield_role(&iteration, ROLE_ARTIFACT, "artifact", &entry->artifact);
    yield_home_and_root(&iteration, entry);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        yield_list(&iteration, lists[i], json_object_get(entry->request, lists[i]));
    yield_list(&iteration, "skipped", entry->skipped);
    if (entry->kind == ENTRY_RUN)
        yield_run(&iteration, entry);
    yield_image(&iteration, entry);
    return iteration.result;
}

int entry_visit_attachments(const struct entry *entry, entry_content_visitor *visitor,
                            void *context, struct error *err)
{
    return entry_visit_references(entry, ROLE_ATTACHMENT, visitor, context, err);
}
