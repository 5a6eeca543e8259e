#include "artifacts/receipt/entry.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"

void entry_free(struct entry *entry)
{
    json_decref(entry->files);
    json_decref(entry->skipped);
    json_decref(entry->request);
    json_decref(entry->execution);
    json_decref(entry->image);
    json_decref(entry->network);
    json_decref(entry->drill);
    free(entry->inputs);
    *entry = (struct entry){0};
}

void entry_new_id(struct entry_link *link)
{
    struct digest random;
    randombytes_buf(&random, sizeof random);
    snprintf(link->id, sizeof link->id, ENTRY_ID_PREFIX "%.*s", ENTRY_ID_DIGITS,
             digest_hex(&random).text);
}

void entry_start(struct entry *entry, enum entry_kind kind, const char *origin)
{
    entry_new_id(&entry->self);
    snprintf(entry->origin, sizeof entry->origin, "%s", origin);
    entry->kind = kind;
    entry->started = clock_now();
}

bool entry_id_is_valid(const char *id)
{
    size_t prefix = strlen(ENTRY_ID_PREFIX);
    return strncmp(id, ENTRY_ID_PREFIX, prefix) == 0 && strlen(id + prefix) == ENTRY_ID_DIGITS &&
           strspn(id + prefix, "0123456789abcdef") == ENTRY_ID_DIGITS;
}

int entry_check_understood(const struct entry *entry, struct error *err)
{
    if (entry->names_unknown_content)
        return error_set(
            err, ERROR_REFUSED,
            "its receipt names content from a newer version of Outseal; upgrade Outseal");
    return 0;
}

bool entry_has_grants(const struct entry *entry)
{
    return json_array_size(json_object_get(entry->request, "grants")) > 0;
}

bool entry_sees_home(const struct entry *entry)
{
    return entry->kind == ENTRY_RUN && json_is_true(json_object_get(entry->request, "home"));
}

bool entry_has_writable_root(const struct entry *entry)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < json_array_size(grants); i++)
        if (strcmp(value_text(json_array_get(grants, i), "kind"), "writable_root") == 0)
            return true;
    return false;
}

json_t *entry_pinned_image(const struct entry *entry)
{
    if (!entry->root.present || !entry->imported)
        return entry->root.present ? json_incref(entry->image) : NULL;
    json_t *pin = json_deep_copy(entry->image);
    json_object_del(json_object_get(pin, "annotations"), "tree");
    json_object_del(json_object_get(pin, "annotations"), "env");
    return pin;
}

struct entry_link entry_image_source(const struct entry *entry)
{
    struct entry_link link = {0};
    const json_t *from = json_object_get(json_object_get(entry->image, "annotations"), "from");
    return entry->kind == ENTRY_RUN && statement_read_link(from, &link) ? link
                                                                        : (struct entry_link){0};
}

const struct entry_link *entry_follows(const struct entry *entry)
{
    bool continues = entry->kind != ENTRY_RENAME && entry_link_is_set(&entry->previous);
    return continues ? &entry->previous : &entry->after_drop;
}

const char *entry_renamed_from(const struct entry *entry)
{
    return entry->kind == ENTRY_RENAME ? value_text(entry->request, "from") : "";
}

const char *entry_renamed_to(const struct entry *entry)
{
    return entry->kind == ENTRY_DROP ? value_text(entry->request, "to") : "";
}

bool entry_link_is_set(const struct entry_link *link)
{
    return link->id[0] != '\0';
}

struct digest entry_link_key(const struct entry_link *link)
{
    struct digest id = digest_of_text(link->id);
    return digest_pair(&link->digest, &id);
}

struct digest entry_leaf(const struct digest *entry)
{
    return merkle_leaf(entry, sizeof *entry);
}

const char *entry_kind_name(enum entry_kind kind)
{
    static const char *const names[] = {"run",   "put",   "fork", "reset",  "import", "key",
                                        "prune", "merge", "drop", "rename", "unknown"};
    return names[kind];
}

const char *entry_stream_name(size_t stream)
{
    return stream == 0 ? "stdout" : "stderr";
}

const char *entry_values_name(enum variable_setter setter)
{
    return setter == SETTER_OPERATOR ? "env/operator" : "env/caller";
}

const struct entry_input *entry_code(const struct entry *entry)
{
    for (size_t i = 0; i < entry->input_count; i++)
        if (entry->inputs[i].is_code)
            return &entry->inputs[i];
    return NULL;
}

int entry_list(struct store *store, const struct entry *entry, const char *name, json_t **array,
               struct error *err)
{
    return value_unspill(store, json_object_get(entry->request, name), array, err);
}
