#include "broker/grants/private_variables.h"

#include <sodium.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "base/secret_mask.h"
#include "broker/channel/missing_content.h"
#include "broker/core/caller_scope.h"
#include "broker/grants/environment.h"

enum {
    SALT_BYTES = 32,
    SALT_DIGITS = 2 * SALT_BYTES,
    MAX_VALUES_BYTES = 64 * 1024 * 1024,
};

/* For each setter, a list of strings: the salt, then each NAME=VALUE. It is empty if the setter set
 * nothing, or if its values were not loaded. */
struct variable_values {
    struct buffer of[SETTER_COUNT];
};

#define OWNED_VALUES OWNED(values_free) struct variable_values

static void values_free(struct variable_values *values)
{
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        buffer_free(&values->of[setter]);
}

static void add_value(struct buffer *values, const char *variable)
{
    if (values->size == 0) {
        uint8_t salt[SALT_BYTES];
        char digits[SALT_DIGITS + 1];
        randombytes_buf(salt, sizeof salt);
        buffer_append_item(values, sodium_bin2hex(digits, sizeof digits, salt, sizeof salt));
    }
    buffer_append_item(values, variable);
}

/* Returns SETTER_COUNT for a variable that stays in the receipt. A replay is given the whole
 * environment of its original, of which only the usual variables are known to be public. */
static enum variable_setter find_setter(const struct variable_sources *sources,
                                        const char *variable)
{
    if (sources->is_replay && environment_is_standard(variable))
        return SETTER_COUNT;
    if (environment_sets(sources->caller, variable))
        return SETTER_CALLER;
    if (sources->server_operator && environment_sets(sources->server_operator, variable))
        return SETTER_OPERATOR;
    return SETTER_COUNT;
}

int variables_seal(struct store *store, const struct variable_sources *sources,
                   const struct buffer *environment, struct entry *entry, json_t **list,
                   struct error *err)
{
    OWNED_VALUES values = {0};
    OWNED_BUFFER listed = {0};
    for (const char *variable = NULL; (variable = buffer_next_item(environment, variable));) {
        enum variable_setter setter = find_setter(sources, variable);
        if (setter == SETTER_COUNT) {
            buffer_append_item(&listed, variable);
            continue;
        }
        add_value(&values.of[setter], variable);
        buffer_append(&listed, variable, strcspn(variable, "="));
        buffer_append_item(&listed, "");
    }
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++) {
        const struct buffer *bytes = &values.of[setter];
        struct object object;
        if (buffer_check(bytes, err) < 0)
            return -1;
        if (bytes->size == 0)
            continue;
        if (object_put(store, bytes->data, bytes->size, &object, err) < 0)
            return -1;
        entry->values[setter] = (struct optional_digest){.present = true, .digest = object.digest};
    }
    *list = value_from_items(&listed);
    return *list ? 0 : error_memory(err);
}

static int malformed(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "its variables are malformed");
}

/* Loads one setter's values. Does nothing if the setter set no variable. */
static int load_values(struct store *store, const struct entry *run, enum variable_setter setter,
                       struct variable_values *values, struct error *err)
{
    struct buffer *bytes = &values->of[setter];
    if (!run->values[setter].present)
        return 0;
    if (object_load(store, &run->values[setter].digest, MAX_VALUES_BYTES, bytes, err) < 0) {
        buffer_free(bytes);
        return error_wrap(err, "%s", entry_values_name(setter));
    }
    bool valid = strspn(buffer_text(bytes), "0123456789abcdef") == SALT_DIGITS &&
                 !bytes->data[SALT_DIGITS] && bytes->size > SALT_DIGITS &&
                 !bytes->data[bytes->size - 1];
    return valid ? 0 : malformed(err);
}

static void append_masked(struct buffer *environment, const char *variable)
{
    buffer_append(environment, variable, strcspn(variable, "="));
    buffer_append_item(environment, "=" MASK_MARK);
}

/* Each setter's values are in the order of the receipt's list, so only a setter's `next` value can
 * match. */
static const char *take_value(const struct variable_values *values, const char *next[SETTER_COUNT],
                              const struct buffer *name)
{
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++) {
        const char *variable = next[setter];
        if (variable && strncmp(variable, buffer_text(name), name->size) == 0 &&
            variable[name->size] == '=') {
            next[setter] = buffer_next_item(&values->of[setter], variable);
            return variable;
        }
    }
    return NULL;
}

/* Appends the receipt's `list` from its item `first` on, with the values that were loaded. */
static int fill_in(const struct entry *run, const json_t *list, size_t first,
                   const struct variable_values *values, struct buffer *environment,
                   struct error *err)
{
    const char *next[SETTER_COUNT];
    bool all_loaded = true;
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++) {
        const struct buffer *bytes = &values->of[setter];
        next[setter] = bytes->size > 0 ? buffer_next_item(bytes, bytes->data) : NULL;
        all_loaded &= bytes->size > 0 || !run->values[setter].present;
    }
    for (size_t i = first; i < json_array_size(list); i++) {
        OWNED_BUFFER item = {0};
        if (!value_to_bytes(json_array_get(list, i), &item))
            return item.failed ? error_memory(err) : malformed(err);
        const char *variable =
            strchr(buffer_text(&item), '=') ? item.data : take_value(values, next, &item);
        if (variable)
            buffer_append_item(environment, variable);
        else if (all_loaded)
            return malformed(err);
        else
            append_masked(environment, buffer_text(&item));
    }
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (next[setter])
            return malformed(err);
    return buffer_check(environment, err);
}

/* Appends the environment of a version 1 receipt, which does not say who set a variable. Every
 * value but Outseal's own is masked. Returns 1 if a value was masked, or 0. */
static int mask_version_1(const json_t *list, struct buffer *environment, struct error *err)
{
    size_t granted = environment_count_granted(list);
    bool masked = false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        OWNED_BUFFER item = {0};
        if (!value_to_bytes(json_array_get(list, i), &item))
            return item.failed ? error_memory(err) : malformed(err);
        bool is_public = i < granted || environment_is_standard(buffer_text(&item));
        (is_public ? buffer_append_item : append_masked)(environment, buffer_text(&item));
        masked |= !is_public;
    }
    return buffer_check(environment, err) < 0 ? -1 : masked;
}

/* A server sends only the values that its caller may read. */
static int tolerate_missing_values(const struct broker *broker, const struct entry *run,
                                   enum variable_setter setter, struct error *err)
{
    if (broker->partial && content_was_missing(err))
        return 0;
    return missing_content_tolerate(broker, run, &run->values[setter].digest, err);
}

int variables_show(const struct broker *broker, const struct entry *run, struct buffer *environment,
                   struct error *err)
{
    json_auto_t *list = NULL;
    OWNED_VALUES values = {0};
    if (entry_list(broker->store, run, "env", &list, err) < 0)
        return -1;
    if (run->version == 1 && !caller_sees_values(broker, run, SETTER_CALLER))
        return mask_version_1(list, environment, err) < 0 ? -1 : 0;
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (caller_sees_values(broker, run, setter) &&
            load_values(broker->store, run, setter, &values, err) < 0 &&
            tolerate_missing_values(broker, run, setter, err) < 0)
            return -1;
    return fill_in(run, list, 0, &values, environment, err);
}

int variables_load(struct store *store, const struct entry *run, struct buffer *environment,
                   struct error *err)
{
    json_auto_t *list = NULL;
    OWNED_VALUES values = {0};
    if (entry_list(store, run, "env", &list, err) < 0)
        return -1;
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (load_values(store, run, setter, &values, err) < 0)
            return -1;
    return fill_in(run, list, environment_count_granted(list), &values, environment, err);
}

int variables_check(struct store *store, const struct entry *run, struct error *err)
{
    json_auto_t *list = NULL;
    OWNED_VALUES values = {0};
    OWNED_BUFFER environment = {0};
    if (entry_list(store, run, "env", &list, err) < 0)
        return -1;
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (load_values(store, run, setter, &values, err) < 0 && !content_was_missing(err))
            return -1;
    return fill_in(run, list, 0, &values, &environment, err);
}

int variables_are_exposed(struct store *store, const struct entry *entry, struct error *err)
{
    json_auto_t *list = NULL;
    OWNED_BUFFER environment = {0};
    if (entry->kind != ENTRY_RUN || entry->version != 1)
        return 0;
    return entry_list(store, entry, "env", &list, err) < 0
               ? -1
               : mask_version_1(list, &environment, err);
}
