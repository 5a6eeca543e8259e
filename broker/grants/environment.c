#include "broker/grants/environment.h"

#include <string.h>

#include "artifacts/image/image.h"
#include "executor/setup/standard_mounts.h"
#include "net/egress/rules.h"

enum {
    MAX_VARIABLES = 4096,
};

/* Returns whether `given` sets the variable after its item `from`. */
static bool is_overridden(const char *variable, const struct buffer *given, const char *from)
{
    size_t size = strcspn(variable, "=") + 1;
    for (const char *later = from; (later = buffer_next_item(given, later));)
        if (strncmp(later, variable, size) == 0)
            return true;
    return false;
}

bool environment_sets(const struct buffer *list, const char *variable)
{
    return is_overridden(variable, list, NULL);
}

/* Returns the last item of the list that sets the same name, or else `variable` itself. */
static const char *last_value(const struct buffer *list, const char *variable)
{
    size_t size = strcspn(variable, "=") + 1;
    for (const char *item = NULL; (item = buffer_next_item(list, item));)
        if (strncmp(item, variable, size) == 0)
            variable = item;
    return variable;
}

void environment_add_standard(struct buffer *defaults, const struct buffer *of_image)
{
    for (const char *const *usual = standard_environment; *usual; usual++) {
        const char *chosen = last_value(of_image, *usual);
        bool own_path = chosen != *usual && strncmp(chosen, "PATH=", strlen("PATH=")) == 0;
        buffer_printf(defaults, "%s", chosen);
        buffer_append_item(defaults, own_path ? ":" STANDARD_SCRIPTS : "");
    }
    for (const char *item = NULL; (item = buffer_next_item(of_image, item));)
        if (!environment_sets(defaults, item))
            buffer_append_item(defaults, last_value(of_image, item));
}

int environment_build(const struct buffer *defaults, const struct buffer *given, bool replay,
                      struct buffer *all, struct error *err)
{
    size_t most = MAX_VARIABLES + (replay ? IMAGE_MAX_VARIABLES : 0);
    for (const char *const *usual = standard_environment; replay && *usual; usual++)
        most++;
    size_t count = 0;
    for (const char *item = NULL; (item = buffer_next_item(given, item));) {
        if (item[0] == '=' || !strchr(item, '='))
            return error_set(err, ERROR_INVALID, "'%s' is not a variable; write NAME=VALUE", item);
        if (++count > most)
            return error_set(err, ERROR_INVALID, "a run takes at most %d variables", MAX_VARIABLES);
    }
    for (const char *item = NULL; (item = buffer_next_item(defaults, item));)
        if (!environment_sets(given, item))
            buffer_append_item(all, item);
    for (const char *item = NULL; (item = buffer_next_item(given, item));)
        if (!is_overridden(item, given, item))
            buffer_append_item(all, item);
    return buffer_check(defaults, err) < 0 ? -1 : buffer_check(all, err);
}

size_t environment_count_granted(const json_t *signed_list)
{
    size_t count = 0;
    while (egress_rules_sets(json_string_value(json_array_get(signed_list, count)) ?: ""))
        count++;
    return count;
}

bool environment_is_standard(const char *variable)
{
    for (const char *const *usual = standard_environment; *usual; usual++)
        if (strcmp(*usual, variable) == 0)
            return true;
    return false;
}
