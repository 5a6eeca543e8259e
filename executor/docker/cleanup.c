#include "executor/docker/cleanup.h"

#include <string.h>

#include "base/clock.h"

#define NAME_START CLEANUP_LABEL "-run_"

enum {
    REMOVAL_TIMEOUT_MS = 10000,
    REMOVAL_POLL_MS = 10,
    STALE_AFTER_S = 600,
};

/* The request is retried, because the daemon reports a conflict while a container is removing
 * itself, and for a moment longer for the container's volumes. */
static int remove_with_retries(struct docker_api *api, const char *kind, const char *name,
                               const char *query, struct error *err)
{
    for (uint64_t end = clock_ms() + REMOVAL_TIMEOUT_MS;; clock_sleep_ms(REMOVAL_POLL_MS)) {
        if (api_call(api, "DELETE", NULL, NULL, err, "/%s/%s%s", kind, name, query) == 0 ||
            api->status == 404)
            return 0;
        if (api->status == 0 || api->brief || clock_ms() > end)
            return -1;
    }
}

int cleanup_remove_container(struct docker_api *api, const char *name, bool ended,
                             struct error *err)
{
    if (ended &&
        (remove_with_retries(api, "containers", name, "?v=1", err) == 0 || api->status == 0))
        return api->status == 0 ? -1 : 0;
    return remove_with_retries(api, "containers", name, "?force=1&v=1", err);
}

static bool is_ours(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0 &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static bool is_stale(const json_t *volume)
{
    struct timestamp made;
    return clock_parse_date(value_text(volume, "CreatedAt"), &made) &&
           clock_ms_since(&made) / 1000 >= STALE_AFTER_S;
}

int cleanup_remove_volumes(struct docker_api *api, const char *own, struct error *err)
{
    json_auto_t *found = NULL;
    if (api_call(
            api, "GET", NULL, &found, err, "/volumes?%s",
            api_filter("label", CLEANUP_LABEL, own ? "name" : "dangling", own ?: "true").text) < 0)
        return -1;
    const json_t *volumes = json_object_get(found, "Volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        const char *name = value_text(volume, "Name");
        if (is_ours(name, own ?: NAME_START) && (own || is_stale(volume)) &&
            remove_with_retries(api, "volumes", name, "", err) < 0)
            return -1;
    }
    return 0;
}

void cleanup_remove_stale(struct docker_api *api)
{
    struct error ignored;
    json_auto_t *found = NULL;
    if (api_call(api, "GET", NULL, &found, &ignored, "/containers/json?all=1&%s",
                 api_filter("label", CLEANUP_LABEL, "status", "created").text) < 0)
        return;
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *container = json_array_get(found, i);
        const char *name = value_text(json_object_get(container, "Labels"), CLEANUP_LABEL);
        if (is_ours(name, NAME_START) &&
            json_integer_value(json_object_get(container, "Created")) <= time(NULL) - STALE_AFTER_S)
            cleanup_remove_container(api, name, false, &ignored);
    }
    cleanup_remove_volumes(api, NULL, &ignored);
}
