#include "broker/environment.h"

#include <string.h>

#include "executor/host_image.h"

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

int environment_build(const struct buffer *given, bool with_image, struct buffer *all,
                      struct error *err)
{
    size_t most = MAX_VARIABLES;
    for (const char *const *item = host_image_environment; !with_image && *item; item++)
        most++;
    size_t count = 0;
    for (const char *item = NULL; (item = buffer_next_item(given, item));) {
        if (item[0] == '=' || !strchr(item, '='))
            return error_set(err, ERROR_INVALID, "'%s' is not a variable; write NAME=VALUE", item);
        if (++count > most)
            return error_set(err, ERROR_INVALID, "a run takes at most %d variables", MAX_VARIABLES);
    }
    for (const char *const *item = host_image_environment; with_image && *item; item++)
        if (!is_overridden(*item, given, NULL))
            buffer_append_item(all, *item);
    for (const char *item = NULL; (item = buffer_next_item(given, item));)
        if (!is_overridden(item, given, item))
            buffer_append_item(all, item);
    return buffer_check(all, err);
}

bool environment_is_usual(const char *variable)
{
    for (const char *const *usual = host_image_environment; *usual; usual++)
        if (strcmp(*usual, variable) == 0)
            return true;
    return false;
}
