#include "executor/docker/empty_folders.h"

#include <stdio.h>
#include <string.h>

#include "executor/docker/cleanup.h"
#include "executor/setup/overlaid_folders.h"

enum {
    TAR_BLOCK_BYTES = 512,
    TAR_SIZE_OFFSET = 124,
    TAR_TYPE_OFFSET = 156,
    TAR_TYPE_FOLDER = '5',
    TAR_TYPE_ATTRIBUTES = 'x', /* describes the next member */
    MAX_TAR_BYTES = 32 * 1024,
};

/* What the image has at a path. */
enum content {
    CONTENT_ABSENT,
    CONTENT_FOLDERS, /* a folder with nothing but folders in it */
    CONTENT_FILES,   /* a folder with more than that, or too much to read */
    CONTENT_OTHER,   /* a file or a link, or something that the daemon cannot show */
};

static int keep_start(void *tar, const void *data, size_t size, struct error *err)
{
    buffer_append(tar, data, size);
    if (((struct buffer *)tar)->size > MAX_TAR_BYTES)
        return error_set(err, ERROR_REFUSED, "that is enough of the folder");
    return buffer_check(tar, err);
}

static enum content read_tar(const struct buffer *tar, bool is_whole)
{
    bool is_folder = false;
    for (size_t at = 0; at + TAR_BLOCK_BYTES <= tar->size && tar->data[at]; at += TAR_BLOCK_BYTES) {
        const char *header = tar->data + at;
        size_t size = strtoul(header + TAR_SIZE_OFFSET, NULL, 8);
        if (header[TAR_TYPE_OFFSET] == TAR_TYPE_ATTRIBUTES && size < MAX_TAR_BYTES)
            at += (size + TAR_BLOCK_BYTES - 1) / TAR_BLOCK_BYTES * TAR_BLOCK_BYTES;
        else if (header[TAR_TYPE_OFFSET] == TAR_TYPE_FOLDER)
            is_folder = true;
        else
            return is_folder ? CONTENT_FILES : CONTENT_OTHER;
    }
    return !is_folder ? CONTENT_OTHER : is_whole ? CONTENT_FOLDERS : CONTENT_FILES;
}

static enum content look_at(struct docker_plan *plan, const char *path)
{
    OWNED_BUFFER target = {0};
    OWNED_BUFFER tar = {0};
    buffer_printf(&target, "/containers/%s/archive?path=", plan->name);
    http_append_escaped(&target, path);
    bool is_whole =
        !target.failed && api_download(&plan->api, target.data, (struct sink){keep_start, &tar},
                                       &(struct error){0}) == 0;
    return plan->api.status == 404 ? CONTENT_ABSENT : read_tar(&tar, is_whole);
}

/* Each folder on the way is looked at too, because nothing can be mounted beneath a link. */
static bool has_no_files(struct docker_plan *plan, const char *path)
{
    if (look_at(plan, path) > CONTENT_FOLDERS)
        return false;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        if (look_at(plan, parent) == CONTENT_OTHER)
            return false;
    }
    return true;
}

/* An overlaid folder may replace a VOLUME, but cannot nest with one. Podman's archives hide
 * links. */
static bool is_candidate(const struct docker_plan *plan, const struct container_spec *spec,
                         const char *path)
{
    const char *volume;
    const json_t *unused;
    json_t *volumes = json_object_get(json_object_get(plan->image, "Config"), "Volumes");
    json_object_foreach (volumes, volume, unused) {
        char plain[PATH_MAX];
        size_t size = strlen(volume);
        snprintf(plain, sizeof plain, "%.*s", (int)(size - (size > 1 && volume[size - 1] == '/')),
                 volume);
        if (strcmp(plain, path) != 0 && (dir_contains(plain, path) || dir_contains(path, plain)))
            return false;
    }
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts)
        if (dir_contains(mount->target, path))
            return false;
    return !plan->api.podman && !overlaid_folders_hold_a_mount(spec, path);
}

/* The container has the run's own name, so it is swept away like that one if the broker dies. */
static int make_container(struct docker_plan *plan, struct error *err)
{
    json_t *request = json_pack("{ss s[s] s{ss} s{ss}}", "Image", value_text(plan->image, "Id"),
                                "Entrypoint", "/never-started", "Labels", CLEANUP_LABEL, plan->name,
                                "HostConfig", "NetworkMode", "none");
    if (!request)
        return error_memory(err);
    return api_call(&plan->api, "POST", request, NULL, err, "/containers/create?name=%s",
                    plan->name);
}

int empty_folders_find(struct docker_plan *plan, const struct container_spec *spec,
                       struct buffer *found, struct error *err)
{
    bool is_made = false;
    for (const char *path = NULL; (path = buffer_next_item(&spec->overlaid.paths, path));) {
        if (!is_candidate(plan, spec, path))
            continue;
        if (!is_made && make_container(plan, err) < 0)
            return -1;
        is_made = true;
        if (has_no_files(plan, path))
            buffer_append_item(found, path);
    }
    if (is_made && cleanup_remove_container(&plan->api, plan->name, true, err) < 0)
        return -1;
    return buffer_check(found, err);
}
