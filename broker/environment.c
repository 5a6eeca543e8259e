#include "broker/environment.h"

#include <ctype.h>
#include <string.h>

#include "executor/host_image.h"
#include "net/charter.h"

enum {
    MAX_VARIABLES = 4096,
};

/* Whether `given` sets the variable again, after its item `from`. */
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

void environment_add_usual(struct buffer *defaults)
{
    for (const char *const *item = host_image_environment; *item; item++)
        buffer_append_item(defaults, *item);
}

int environment_build(const struct buffer *defaults, const struct buffer *given, struct buffer *all,
                      struct error *err)
{
    /* A replay has the usual ones among those it is given, and not among its defaults. */
    size_t most = MAX_VARIABLES;
    for (const char *const *usual = host_image_environment; *usual; usual++)
        most += !environment_sets(defaults, *usual);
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
    while (charter_sets(json_string_value(json_array_get(signed_list, count)) ?: ""))
        count++;
    return count;
}

bool environment_is_usual(const char *variable)
{
    for (const char *const *usual = host_image_environment; *usual; usual++)
        if (strcmp(*usual, variable) == 0)
            return true;
    return false;
}

int environment_check_name(const char *name, struct error *err)
{
    size_t size = 0;
    while (isalpha((uint8_t)name[size]) || name[size] == '_' ||
           (size > 0 && isdigit((uint8_t)name[size])))
        size++;
    if (size == 0 || name[size])
        return error_set(err, ERROR_INVALID,
                         "give just the name of one variable, with no $, no star and no value");
    return 0;
}
