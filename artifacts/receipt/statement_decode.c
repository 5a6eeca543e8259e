/* Parses a statement into an entry. Unknown fields are skipped, but the entry notes whether any of
 * them names content. A known field that is absent or malformed fails the whole statement. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/receipt/statement.h"

#define INPUT_PREFIX "inbox/"

static const json_t *get(const json_t *object, const char *key)
{
    return json_object_get(object, key);
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool copy_text(const char *text, char *to, size_t room)
{
    if (!text || strlen(text) >= room)
        return false;
    memcpy(to, text, strlen(text) + 1);
    return true;
}

static bool read_text(const json_t *value, char *to, size_t room)
{
    return copy_text(json_string_value(value), to, room);
}

static bool read_count(const json_t *value, uint64_t *to)
{
    *to = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_flag(const json_t *value, bool *to)
{
    *to = json_is_true(value);
    return json_is_boolean(value);
}

static bool read_id(const json_t *value, struct entry_link *link)
{
    return read_text(value, link->id, sizeof link->id) && entry_id_is_valid(link->id);
}

bool statement_read_link(const json_t *value, struct entry_link *link)
{
    return read_id(get(value, "id"), link) && value_to_digest(value, &link->digest);
}

static bool read_link(const json_t *value, struct entry_link *link)
{
    return json_is_null(value) || statement_read_link(value, link);
}

static const json_t *find(const json_t *resources, const char *name)
{
    for (size_t i = 0; i < json_array_size(resources); i++)
        if (is_text(get(json_array_get(resources, i), "name"), name))
            return json_array_get(resources, i);
    return NULL;
}

/* If two resources had the same name, another verifier might pick a different one than this parser
 * does. */
static bool has_unique_names(const json_t *resources)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(resources); i++)
        json_object_set_new(seen, json_string_value(get(json_array_get(resources, i), "name")),
                            json_null());
    return json_object_size(seen) == json_array_size(resources);
}

static bool read_digest(const json_t *resource, struct digest *digest)
{
    return value_to_digest(get(resource, "digest"), digest);
}

/* The resource may be NULL. */
static bool read_optional_digest(const json_t *resource, struct optional_digest *to)
{
    to->present = resource;
    return !resource || read_digest(resource, &to->digest);
}

bool statement_read_file(const json_t *file, struct buffer *name, struct digest *digest)
{
    const json_t *exact = get(get(file, "annotations"), "path");
    if (exact)
        buffer_printf(name, STATEMENT_FILE_PREFIX);
    return value_to_bytes(exact ? exact : get(file, "name"), name) && read_digest(file, digest);
}

static bool read_subjects(const json_t *subjects, struct entry *entry)
{
    entry->files = json_array();
    for (size_t i = 2; i < json_array_size(subjects); i++)
        value_push(&entry->files, json_incref(json_array_get(subjects, i)));
    const json_t *artifact = json_array_get(subjects, 0);
    const json_t *state = json_array_get(subjects, 1);
    return entry->files && is_text(get(artifact, "name"), STATEMENT_ARTIFACT) &&
           is_text(get(state, "name"), STATEMENT_STATE) &&
           read_digest(artifact, &entry->artifact) && read_digest(state, &entry->state);
}

static bool read_place(const json_t *internal, struct entry *entry)
{
    const json_t *channel = get(internal, "channel");
    const json_t *replays = get(internal, "replays");
    const json_t *after_drop = get(internal, "afterDrop");
    entry->execution = json_incref(json_object_get(internal, "execution"));
    return read_text(get(internal, "origin"), entry->origin, sizeof entry->origin) &&
           read_count(get(internal, "logIndex"), &entry->log_index) &&
           value_to_digest(get(internal, "logRoot"), &entry->log_root) &&
           (!replays || read_link(replays, &entry->replays)) &&
           (!after_drop || statement_read_link(after_drop, &entry->after_drop)) &&
           (entry->kind != ENTRY_MERGE ||
            statement_read_link(get(internal, "merged"), &entry->merged)) &&
           (json_is_null(channel) || read_text(channel, entry->channel, sizeof entry->channel)) &&
           read_link(get(internal, "previous"), &entry->previous) &&
           read_link(get(internal, "parent"), &entry->parent) &&
           read_flag(get(internal, "advanced"), &entry->advanced) &&
           read_flag(get(internal, "subjectsComplete"), &entry->files_complete);
}

/* Tools that know only SLSA read the parents from the dependencies, so those copies must agree with
 * the entry's own links. */
static bool agrees(const json_t *dependency, const struct entry_link *link)
{
    struct digest named;
    return entry_link_is_set(link)
               ? read_digest(dependency, &named) && digest_equal(&named, &link->digest)
               : !dependency;
}

static bool read_start(const json_t *dependencies, struct entry *entry)
{
    return read_digest(find(dependencies, "parent-state"), &entry->parent_state) &&
           agrees(find(dependencies, "parent"), &entry->parent) &&
           (entry->kind != ENTRY_MERGE || agrees(find(dependencies, "merged"), &entry->merged));
}

static bool read_inputs(const json_t *dependencies, struct entry *entry)
{
    entry->inputs = calloc(json_array_size(dependencies) + 1, sizeof *entry->inputs);
    if (!entry->inputs) {
        error_note_out_of_memory();
        return false;
    }
    for (size_t i = 0; i < json_array_size(dependencies); i++) {
        const json_t *resource = json_array_get(dependencies, i);
        const json_t *notes = get(resource, "annotations");
        const char *name = json_string_value(get(resource, "name"));
        if (!name || strncmp(name, INPUT_PREFIX, strlen(INPUT_PREFIX)) != 0)
            continue;
        struct entry_input *input = &entry->inputs[entry->input_count++];
        input->type = is_text(get(notes, "type"), "file") ? NODE_FILE : NODE_FOLDER;
        input->is_code = entry->version > 1 && json_is_true(get(notes, "code"));
        if ((input->is_code && input->type != NODE_FILE) ||
            !copy_text(name + strlen(INPUT_PREFIX), input->name, sizeof input->name) ||
            !is_text(get(notes, "type"), tree_type_name(input->type)) ||
            !read_digest(resource, &input->digest) || !read_link(get(notes, "from"), &input->from))
            return false;
    }
    const json_t *standard_input = find(dependencies, "stdin");
    entry->has_stdin = standard_input;
    return read_digest(find(dependencies, "inbox"), &entry->inbox) &&
           (!standard_input || read_digest(standard_input, &entry->stdin_digest));
}

/* A run names its image, and so does any entry whose state has a root. */
static bool read_image(const json_t *dependencies, struct entry *entry)
{
    const json_t *image = find(dependencies, "image");
    const json_t *notes = get(image, "annotations");
    if ((entry->kind == ENTRY_RUN || entry->root.present) && json_is_true(get(notes, "pinned")))
        entry->image = json_incref((json_t *)image);
    return (entry->image || !entry->root.present) &&
           (!get(notes, "from") ||
            statement_read_link(get(notes, "from"), &(struct entry_link){0}));
}

static bool read_values(const json_t *dependencies, struct entry *entry)
{
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (!read_optional_digest(find(dependencies, entry_values_name(setter)),
                                  &entry->values[setter]))
            return false;
    return true;
}

static bool read_parent_tree(const json_t *resource, struct optional_digest *tree, bool *omitted)
{
    const json_t *flag = get(get(resource, "annotations"), "omitted");
    *omitted = flag;
    return read_optional_digest(resource, tree) && (!flag || json_is_true(flag));
}

static bool read_home_and_root(const json_t *dependencies, const json_t *byproducts,
                               struct entry *entry)
{
    return read_parent_tree(find(dependencies, STATEMENT_PARENT_HOME), &entry->parent_home,
                            &entry->parent_omitted[STATE_HOME]) &&
           read_parent_tree(find(dependencies, STATEMENT_PARENT_ROOT), &entry->parent_root,
                            &entry->parent_omitted[STATE_ROOT]) &&
           read_optional_digest(find(byproducts, state_tree_name(STATE_HOME)), &entry->home) &&
           read_optional_digest(find(byproducts, state_tree_name(STATE_ROOT)), &entry->root);
}

static bool read_excerpts(const json_t *byproducts, struct entry *entry)
{
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++) {
        struct entry_stream *stream = &entry->streams[i];
        const json_t *excerpt =
            get(get(find(byproducts, entry_stream_name(i)), "annotations"), "excerpt");
        stream->has_excerpt = excerpt;
        if (excerpt &&
            (stream->kept.size <= LOG_EXCERPT_BYTES || !value_to_digest(excerpt, &stream->excerpt)))
            return false;
    }
    return true;
}

/* Reads the fields of a run that version 1 does not have. */
static bool read_version_2(const json_t *dependencies, const json_t *byproducts,
                           struct entry *entry)
{
    const json_t *stdin_fails = get(entry->request, "stdinFails");
    const json_t *prefer_bash = get(entry->request, "preferBash");
    const json_t *cwd = get(entry->request, "cwd");
    const json_t *seals = get(entry->request, "seals");
    return read_values(dependencies, entry) && read_excerpts(byproducts, entry) &&
           read_optional_digest(find(byproducts, "cell"), &entry->cell) &&
           (!stdin_fails || json_is_true(stdin_fails)) &&
           (!prefer_bash || json_is_true(prefer_bash)) &&
           (!cwd || json_is_string(cwd) || json_is_string(get(cwd, "base64"))) &&
           (!seals || statement_read_link(seals, &(struct entry_link){0}));
}

static bool is_known_dependency(const struct entry *entry, const json_t *resource)
{
    const json_t *name = get(resource, "name");
    if (is_text(name, "parent") || is_text(name, "parent-state") ||
        is_text(name, STATEMENT_PARENT_HOME) || is_text(name, STATEMENT_PARENT_ROOT) ||
        (entry->root.present && is_text(name, "image")) ||
        (entry->kind == ENTRY_MERGE && is_text(name, "merged")))
        return true;
    return entry->kind == ENTRY_RUN &&
           (is_text(name, "image") || is_text(name, "inbox") || is_text(name, "stdin") ||
            is_text(name, entry_values_name(SETTER_OPERATOR)) ||
            is_text(name, entry_values_name(SETTER_CALLER)) ||
            strncmp(value_text(resource, "name"), INPUT_PREFIX, strlen(INPUT_PREFIX)) == 0);
}

static bool is_known_byproduct(const struct entry *entry, const json_t *resource)
{
    const json_t *name = get(resource, "name");
    return !get(resource, "digest") || is_text(name, state_tree_name(STATE_HOME)) ||
           is_text(name, state_tree_name(STATE_ROOT)) ||
           (entry->kind == ENTRY_RUN &&
            (is_text(name, entry_stream_name(0)) || is_text(name, entry_stream_name(1)) ||
             is_text(name, "network") || is_text(name, "unresolved") || is_text(name, "cell")));
}

static bool are_all_known(const struct entry *entry, const json_t *resources,
                          bool (*is_known)(const struct entry *, const json_t *))
{
    for (size_t i = 0; i < json_array_size(resources); i++)
        if (!is_known(entry, json_array_get(resources, i)))
            return false;
    return true;
}

static bool read_outcome(const json_t *notes, struct entry_outcome *outcome)
{
    const json_t *error = get(notes, "error");
    outcome->exit_code = (int)json_integer_value(get(notes, "exitCode"));
    outcome->signal = (int)json_integer_value(get(notes, "signal"));
    if (json_is_string(error))
        snprintf(outcome->error, sizeof outcome->error, "%s", json_string_value(error));
    return json_is_integer(get(notes, "exitCode")) &&
           read_text(get(notes, "status"), outcome->status, sizeof outcome->status) &&
           read_count(get(notes, "wallMs"), &outcome->wall_ms) &&
           read_count(get(notes, "cpuMs"), &outcome->cpu_ms) &&
           read_count(get(notes, "peakMemory"), &outcome->peak_memory);
}

static bool read_stream(const json_t *resource, struct entry_stream *stream)
{
    const json_t *notes = get(resource, "annotations");
    return read_digest(resource, &stream->kept.digest) && read_digest(resource, &stream->whole) &&
           read_count(get(notes, "size"), &stream->kept.size) &&
           read_count(get(notes, "produced"), &stream->produced) &&
           read_flag(get(notes, "cut"), &stream->cut) &&
           (!stream->cut || value_to_digest(get(notes, "whole"), &stream->whole));
}

static bool read_details(const json_t *details, struct entry *entry)
{
    const json_t *metadata = get(details, "metadata");
    const json_t *byproducts = get(details, "byproducts");
    const json_t *skipped = get(find(byproducts, "skipped"), "annotations");
    entry->skipped = json_incref(json_object_get(skipped, "items"));
    if (!has_unique_names(byproducts) || !read_id(get(metadata, "invocationId"), &entry->self) ||
        !read_text(get(metadata, "startedOn"), entry->started.text, sizeof entry->started) ||
        !read_text(get(metadata, "finishedOn"), entry->finished.text, sizeof entry->finished) ||
        !entry->skipped || !read_count(get(skipped, "count"), &entry->skipped_count))
        return false;
    if (entry->kind != ENTRY_RUN)
        return true;
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++)
        if (!read_stream(find(byproducts, entry_stream_name(i)), &entry->streams[i]))
            return false;
    const json_t *network = find(byproducts, "network");
    entry->network = json_incref(json_object_get(network, "annotations"));
    entry->drill = json_incref(json_object_get(find(byproducts, "drill"), "annotations"));
    if (network && (!json_is_object(entry->network) || !read_digest(network, &entry->network_log)))
        return false;
    const json_t *unresolved = find(byproducts, "unresolved");
    entry->unresolved.present = unresolved;
    if (unresolved && !read_digest(unresolved, &entry->unresolved.digest))
        return false;
    return read_outcome(get(find(byproducts, "outcome"), "annotations"), &entry->outcome);
}

int statement_decode(const struct buffer *statement, struct entry *entry, struct error *err)
{
    json_auto_t *root = NULL;
    if (value_parse(buffer_text(statement), statement->size, JSON_REJECT_DUPLICATES, &root, NULL,
                    err) < 0)
        return -1;
    const json_t *predicate = get(root, "predicate");
    const json_t *definition = get(predicate, "buildDefinition");
    const json_t *internal = get(definition, "internalParameters");
    const json_t *dependencies = get(definition, "resolvedDependencies");
    if (!is_text(get(root, "_type"), STATEMENT_TYPE) ||
        !is_text(get(root, "predicateType"), STATEMENT_PREDICATE_TYPE) ||
        !is_text(get(definition, "buildType"), STATEMENT_BUILD_TYPE))
        return error_set(err, ERROR_DAMAGED, "the signed statement is not one of Outseal's");

    while (entry->kind < ENTRY_UNKNOWN &&
           !is_text(get(internal, "kind"), entry_kind_name(entry->kind)))
        entry->kind++;
    json_int_t version = json_integer_value(get(internal, "version"));
    if (version < 1 || version > STATEMENT_VERSION)
        return error_set(err, ERROR_REFUSED,
                         "the receipt is from a newer version of Outseal; upgrade Outseal");

    entry->version = (unsigned)version;
    const json_t *byproducts = get(get(predicate, "runDetails"), "byproducts");
    entry->request = json_incref(json_object_get(definition, "externalParameters"));
    if (!json_is_object(entry->request) || !read_subjects(get(root, "subject"), entry) ||
        !read_place(internal, entry) || !read_details(get(predicate, "runDetails"), entry) ||
        !read_start(dependencies, entry) || !has_unique_names(dependencies) ||
        (version > 1 && !read_home_and_root(dependencies, byproducts, entry)) ||
        !read_image(dependencies, entry) ||
        (entry->kind == ENTRY_RUN && !read_inputs(dependencies, entry)) ||
        (entry->kind == ENTRY_RUN && version > 1 &&
         !read_version_2(dependencies, byproducts, entry)))
        return error_set(err, ERROR_DAMAGED, "the signed statement is malformed");
    entry->names_unknown_content = version > 1 && entry->kind != ENTRY_UNKNOWN &&
                                   !(are_all_known(entry, dependencies, is_known_dependency) &&
                                     are_all_known(entry, byproducts, is_known_byproduct));
    return 0;
}
