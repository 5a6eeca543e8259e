#include "broker/grants/environment.h"

#include <string.h>

#include "artifacts/image/image.h"
#include "executor/setup/standard_mounts.h"
#include "net/egress/rules.h"

enum {
    MAX_VARIABLES = 4096,
    /* No new run has this trait. Old receipts have such a variable, and it is no secret. */
    TRAIT_FORMER = 1 << 15,
};

/* The folders in which installers put programs come after the system's in PATH, so that a package
 * cannot replace a system tool. */
#define SYSTEM_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define OUTBOX_PROGRAMS ":/outbox/.local/bin"
#define HOME_PROGRAMS \
    ":" STANDARD_HOME "/.local/bin:" STANDARD_HOME "/go/bin:" STANDARD_HOME \
    "/.cargo/bin:" STANDARD_HOME "/.gem/bin"

#define JAVA_OPTIONS "_JAVA_OPTIONS"

static const struct {
    const char *text;
    unsigned needs; /* the traits that a run must have to get the variable */
} standard_variables[] = {
    {SYSTEM_PATH HOME_PROGRAMS OUTBOX_PROGRAMS ":" STANDARD_FALLBACKS, TRAIT_HOME},
    {SYSTEM_PATH OUTBOX_PROGRAMS ":" STANDARD_FALLBACKS, TRAIT_NO_HOME},
    {SYSTEM_PATH OUTBOX_PROGRAMS, TRAIT_FORMER},
    {"HOME=" STANDARD_HOME, TRAIT_HOME},
    {"HOME=/tmp", TRAIT_NO_HOME},
    {"USER=sandbox", TRAIT_READ_ONLY_ROOT},
    {"USER=root", TRAIT_WRITABLE_ROOT},
    {"LANG=C.UTF-8", 0},
    {"TZ=UTC", 0},
    {"EMAIL=sandbox@outseal.invalid", 0}, /* git will not commit without an address. */
    {"PYTHONUNBUFFERED=1", 0},
    {"MPLBACKEND=Agg", 0},
    {"PYTHONPATH=" STANDARD_PYTHON_STARTUP, 0},
    /* pip falls back to the user's folder when /usr is read-only, and still installs into a
     * venv. */
    {"PYTHONUSERBASE=/outbox/.local", TRAIT_PACKAGES_IN_OUTBOX},
    {"PIP_BREAK_SYSTEM_PACKAGES=1", 0},
    {"PIP_DISABLE_PIP_VERSION_CHECK=1", 0},
    /* npm and gem have no such fallback. */
    {"NPM_CONFIG_PREFIX=" STANDARD_HOME "/.local", TRAIT_HOME | TRAIT_READ_ONLY_ROOT},
    {"GEM_HOME=" STANDARD_HOME "/.gem", TRAIT_HOME | TRAIT_READ_ONLY_ROOT},
    /* uv's cache is in home, and no hard link can cross from there to the outbox. */
    {"UV_LINK_MODE=copy", TRAIT_HOME},
};

/* Returns the last item of the list that sets the same name as `variable`, or NULL. */
static const char *find_last(const struct buffer *list, const char *variable)
{
    size_t size = strcspn(variable, "=") + 1;
    const char *last = NULL;
    for (const char *item = NULL; (item = buffer_next_item(list, item));)
        if (strncmp(item, variable, size) == 0)
            last = item;
    return last;
}

bool environment_sets(const struct buffer *list, const char *variable)
{
    return find_last(list, variable);
}

static bool has_name(const char *variable, const char *name)
{
    return strncmp(variable, name, strlen(name)) == 0 && variable[strlen(name)] == '=';
}

const char *environment_find(const struct buffer *list, const char *name)
{
    const char *value = NULL;
    for (const char *item = NULL; (item = buffer_next_item(list, item));)
        if (has_name(item, name))
            value = item + strlen(name) + 1;
    return value;
}

/* The image's HOME is never used, because the home of a run is always at the same place. */
static void add_standard(struct buffer *defaults, const char *standard,
                         const struct buffer *of_image)
{
    const char *own = has_name(standard, "HOME") ? NULL : find_last(of_image, standard);
    bool is_own_path = own && has_name(own, "PATH");
    buffer_printf(defaults, "%s", own ?: standard);
    buffer_append_item(defaults, is_own_path ? standard + strlen(SYSTEM_PATH) : "");
}

/* Returns whether the variable is the one that gives Java the run's certificates. */
static bool is_java_trust(const char *variable)
{
    return has_name(variable, JAVA_OPTIONS) && egress_rules_sets(variable);
}

void environment_add_standard(struct buffer *defaults, const struct buffer *of_image,
                              unsigned traits)
{
    for (size_t i = 0; i < COUNT_OF(standard_variables); i++)
        if ((standard_variables[i].needs & ~traits) == 0)
            add_standard(defaults, standard_variables[i].text, of_image);
    for (const char *item = NULL; (item = buffer_next_item(of_image, item));)
        if (!environment_sets(defaults, item) || is_java_trust(find_last(defaults, item)))
            buffer_append_item(defaults, find_last(of_image, item));
}

/* Whoever sets PYTHONPATH, it ends with the folder of Outseal's sitecustomize.py. Whoever sets
 * Java's options, they begin with the run's certificates, if `defaults` has those. */
static void add_variable(struct buffer *all, const char *variable, const struct buffer *defaults,
                         bool replay)
{
    if (!replay && has_name(variable, JAVA_OPTIONS) && !is_java_trust(variable)) {
        for (const char *item = NULL; (item = buffer_next_item(defaults, item));)
            if (is_java_trust(item)) {
                buffer_printf(all, "%s %s%c", item, strchr(variable, '=') + 1, '\0');
                return;
            }
    }
    buffer_printf(all, "%s", variable);
    if (!replay && has_name(variable, "PYTHONPATH") && !strstr(variable, STANDARD_PYTHON_STARTUP))
        buffer_printf(all, "%s" STANDARD_PYTHON_STARTUP, strchr(variable, '=')[1] ? ":" : "");
    buffer_append_item(all, "");
}

int environment_build(const struct buffer *defaults, const struct buffer *given, bool replay,
                      struct buffer *all, struct error *err)
{
    size_t most = MAX_VARIABLES + (replay ? IMAGE_MAX_VARIABLES + COUNT_OF(standard_variables) : 0);
    size_t count = 0;
    for (const char *item = NULL; (item = buffer_next_item(given, item));) {
        if (item[0] == '=' || !strchr(item, '='))
            return error_set(err, ERROR_INVALID, "'%s' is not a variable; write NAME=VALUE", item);
        if (++count > most)
            return error_set(err, ERROR_INVALID, "a run takes at most %d variables", MAX_VARIABLES);
    }
    for (const char *item = NULL; (item = buffer_next_item(defaults, item));)
        if (!environment_sets(given, item) && find_last(defaults, item) == item)
            add_variable(all, item, defaults, replay);
    for (const char *item = NULL; (item = buffer_next_item(given, item));)
        if (find_last(given, item) == item)
            add_variable(all, item, defaults, replay);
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
    for (size_t i = 0; i < COUNT_OF(standard_variables); i++)
        if (strcmp(standard_variables[i].text, variable) == 0)
            return true;
    return false;
}
