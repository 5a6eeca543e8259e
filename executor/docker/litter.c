#include "executor/docker/litter.h"

#include <string.h>

#include "base/clock.h"

#define NAME_START LITTER_LABEL "-run_"

enum {
    REMOVAL_PATIENCE_MS = 30000,
    REMOVAL_LOOK_MS = 10,
    STALE_AFTER_S = 600,
};

/* It may be removing itself meanwhile, and then the daemon answers with a conflict. */
int litter_remove_container(struct api *api, const char *name, struct error *err)
{
    for (uint64_t end = clock_ms() + REMOVAL_PATIENCE_MS;; clock_sleep_ms(REMOVAL_LOOK_MS)) {
        if (api_call(api, "DELETE", NULL, NULL, err, "/containers/%s?force=1&v=1", name) == 0 ||
            api->status == 404)
            return 0;
        if (api->status == 0 || clock_ms() > end)
            return -1;
    }
}

static bool is_ours(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0 &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

/* The daemon keeps any that a container has. */
static int remove_volumes(struct api *api, const char *start, uint64_t least_age_s,
                          struct error *err)
{
    json_auto_t *found = NULL;
    if (api_call(api, "GET", NULL, &found, err, "/volumes?%s",
                 api_filter("label", LITTER_LABEL, "dangling", "true").text) < 0)
        return -1;
    const json_t *volumes = json_object_get(found, "Volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const char *name = api_text(json_array_get(volumes, i), "Name");
        struct timestamp made;
        bool dated = clock_parse_date(api_text(json_array_get(volumes, i), "CreatedAt"), &made);
        if (is_ours(name, start) && (dated ? clock_ms_since(&made) / 1000 : 0) >= least_age_s &&
            api_call(api, "DELETE", NULL, NULL, err, "/volumes/%s", name) < 0)
            return -1;
    }
    return 0;
}

int litter_remove_volumes(struct api *api, const char *name, struct error *err)
{
    return remove_volumes(api, name, 0, err);
}

void litter_remove_stale(struct api *api)
{
    struct error ignored;
    json_auto_t *found = NULL;
    if (api_call(api, "GET", NULL, &found, &ignored, "/containers/json?all=1&%s",
                 api_filter("label", LITTER_LABEL, "status", "created").text) < 0)
        return;
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *container = json_array_get(found, i);
        const char *name = api_text(json_object_get(container, "Labels"), LITTER_LABEL);
        if (is_ours(name, NAME_START) &&
            time(NULL) - json_integer_value(json_object_get(container, "Created")) >= STALE_AFTER_S)
            litter_remove_container(api, name, &ignored);
    }
    remove_volumes(api, NAME_START, STALE_AFTER_S, &ignored);
}
