/* Implements the engine for a Docker or Podman daemon on this host. This file finds the daemon's
 * images and runtimes, and plans how each limit will be enforced. */
#include <stdio.h>
#include <string.h>

#include "executor/docker/cleanup.h"
#include "executor/docker/container.h"
#include "executor/docker/create_request.h"
#include "executor/docker/image_file.h"
#include "executor/supervise/exec.h"

static int inspect_image(struct docker_api *api, const char *name, json_t **image,
                         struct error *err)
{
    if (api_call(api, "GET", NULL, image, err, "/images/%s/json", name) == 0)
        return 0;
    if (api->status == 404)
        return error_set(err, ERROR_NOT_FOUND,
                         "the Docker daemon has no image %s; get it with 'docker pull %s'", name,
                         name);
    return -1;
}

static int find_image(const char *name, struct engine_image *image, struct error *err)
{
    OWNED_API api = {0};
    json_auto_t *found = NULL;
    if (api_open(&api, NULL, err) < 0 || inspect_image(&api, name, &found, err) < 0)
        return -1;
    snprintf(image->id, sizeof image->id, "%s", value_text(found, "Id"));
    snprintf(image->created, sizeof image->created, "%s", value_text(found, "Created"));
    const json_t *settings = json_object_get(found, "Config");
    snprintf(image->user, sizeof image->user, "%s", value_text(settings, "User"));
    image->variables = json_incref(json_object_get(settings, "Env"));
    return 0;
}

static int choose_runtime(struct docker_plan *plan, const json_t *host, const char *asked,
                          struct error *err)
{
    const char *usual = value_text(host, "DefaultRuntime");
    json_t *runtimes = json_object_get(host, "Runtimes");
    const json_t *runtime = json_object_get(runtimes, asked ?: usual);
    snprintf(plan->runtime, sizeof plan->runtime, "%s", asked ?: usual);
    if (plan->api.podman && strcmp(plan->runtime, usual) != 0)
        return error_set(err, ERROR_REFUSED,
                         "Podman's service has only the runtime that it was started with, %s; "
                         "leave --runtime out",
                         usual);
    if (asked && !runtime)
        return error_set(err, ERROR_REFUSED,
                         "the Docker daemon has no runtime '%s'; add it under runtimes in "
                         "daemon.json",
                         asked);
    plan->gvisor = strstr(plan->runtime, "runsc") || strstr(value_text(runtime, "path"), "runsc") ||
                   strstr(value_text(runtime, "runtimeType"), "runsc");
    return 0;
}

static bool has_security_option(const json_t *host, const char *option)
{
    const json_t *options = json_object_get(host, "SecurityOptions");
    for (size_t i = 0; i < json_array_size(options); i++)
        if (strstr(json_string_value(json_array_get(options, i)) ?: "", option))
            return true;
    return false;
}

static int check_host(const json_t *host, struct error *err)
{
    if (has_security_option(host, "name=rootless"))
        return error_set(err, ERROR_REFUSED,
                         "a rootless daemon gives the outbox to other ids; use one that runs "
                         "as root, or the default engine, which needs no root");
    return 0;
}

static void name_container(char name[static 64], const char *id)
{
    snprintf(name, 64, CLEANUP_LABEL "-%s", id);
}

static int make_plan(const char *id, const struct engine_choice *choice,
                     struct container_plan *plan, struct error *err)
{
    struct docker_plan *own = plan->docker = calloc(1, sizeof *own);
    json_auto_t *host = NULL;
    if (!own)
        return error_memory(err);
    name_container(own->name, id);
    if (api_open(&own->api, NULL, err) < 0 ||
        api_call(&own->api, "GET", NULL, &host, err, "/info") < 0 || check_host(host, err) < 0 ||
        choose_runtime(own, host, choice->runtime, err) < 0 ||
        inspect_image(&own->api, choice->image, &own->image, err) < 0)
        return -1;

    own->selinux = has_security_option(host, "name=selinux");
    cleanup_remove_stale(&own->api);
    enum enforcement *how = plan->enforcement;
    how[LIMIT_TIMEOUT] = how[LIMIT_LOG_SIZE] = ENFORCED_BROKER;
    how[LIMIT_OUTBOX_SIZE] = ENFORCED_WATCHDOG;
    how[LIMIT_MEMORY] = how[LIMIT_CPUS] = strcmp(value_text(host, "CgroupVersion"), "2") == 0
                                              ? ENFORCED_CGROUP_V2
                                              : ENFORCED_CGROUP_V1;
    how[LIMIT_PIDS] = own->gvisor ? ENFORCED_RLIMIT : how[LIMIT_MEMORY];
    plan->runtime = own->runtime;
    buffer_append_item(&plan->residue, own->api.address.data);
    return buffer_check(&plan->residue, err);
}

static void release_plan(struct container_plan *plan)
{
    if (plan->docker) {
        api_close(&plan->docker->api);
        json_decref(plan->docker->image);
    }
    free(TAKE(plan->docker));
    buffer_free(&plan->residue);
}

/* The residue is the daemon's address. A container remains only if it had not been started. */
static int sweep_daemon(const char *id, const struct buffer *residue, bool brief, struct error *err)
{
    OWNED_API api = {.brief = brief};
    char name[64];
    name_container(name, id);
    if (api_open(&api, buffer_text(residue), err) < 0 ||
        cleanup_remove_container(&api, name, false, err) < 0)
        return -1;
    return cleanup_remove_volumes(&api, name, err);
}

const struct engine docker_engine = {
    .name = "docker",
    .find_image = find_image,
    .plan = make_plan,
    .release = release_plan,
    .create = docker_container_create,
    .read_image_file = docker_read_image_file,
    .exec = exec_in_container,
    .pause = container_pause,
    .resume = container_resume,
    .destroy = docker_container_destroy,
    .sweep = sweep_daemon,
};
