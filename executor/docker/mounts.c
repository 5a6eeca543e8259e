#include "executor/docker/mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "executor/docker/cleanup.h"
#include "executor/init/protocol.h"
#include "executor/setup/host_mounts.h"
#include "executor/setup/standard_mounts.h"

#define EMPTY CREATE_REQUEST_FOLDER "/empty"

void docker_mounts_free(struct docker_mounts *layout)
{
    json_decref(layout->mounts);
    json_decref(layout->points);
}

/* Takes `source`. */
static void add_mount(struct docker_mounts *layout, const char *type, json_t *source,
                      const char *target, bool writable)
{
    json_t *mount = json_pack("{ss so ss sb}", "Type", type, "Source", source, "Target", target,
                              "ReadOnly", !writable);
    layout->failed |= json_array_append_new(layout->mounts, mount) < 0 ||
                      json_array_append_new(layout->points, json_string(target)) < 0;
}

static void add_bind(struct docker_mounts *layout, const char *name, const char *target,
                     bool writable)
{
    add_mount(layout, "bind", json_sprintf("%s/%s", layout->spec->folder, name), target, writable);
}

static int add_file(struct docker_mounts *layout, int dir, const char *target, mode_t mode,
                    const void *data, size_t size)
{
    char name[128];
    snprintf(name, sizeof name, CREATE_REQUEST_FOLDER "%s", strrchr(target, '/'));
    add_bind(layout, name, target, false);
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || io_write(file, data, size) < 0 || fchmod(file, mode) < 0 ? -1 : 0;
}

static int add_files(struct docker_mounts *layout, int dir)
{
    size_t size;
    const void *init = standard_init(&size);
    snprintf(layout->init, sizeof layout->init, "/.%s", layout->plan->name);
    OWNED_FD empty = dir_ensure(dir, EMPTY, 0755);
    if (empty < 0 || fchmod(empty, 0755) < 0 ||
        add_file(layout, dir, layout->init, 0555, init, size) < 0)
        return -1;
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, create_request_user(), create_request_group());
        char path[32];
        snprintf(path, sizeof path, "/etc/%s", file.name);
        /* Any will do with no network, and Fedora's is a link. */
        if (strcmp(file.name, "nsswitch.conf") != 0 &&
            add_file(layout, dir, path, 0444, file.text, strlen(file.text)) < 0)
            return -1;
    }
    /* The daemon's is a copy of the host's. */
    return add_file(layout, dir, "/etc/resolv.conf", 0444, "", 0);
}

static void add_own_mounts(struct docker_mounts *layout)
{
    const struct container_spec *spec = layout->spec;
    const struct {
        const char *name;
        const char *target;
        bool writable;
    } binds[] = {
        {JOB_OUTBOX, "/outbox", true},         {JOB_TMP, "/tmp", spec->scratch},
        {JOB_SHM, "/dev/shm", spec->scratch},  {JOB_INBOX, "/inbox", false},
        {EMPTY, "/dev/mqueue", false},         {CREATE_REQUEST_CONTROL, INIT_CONTROL_PATH, false},
        {JOB_EGRESS, INIT_EGRESS_PATH, false},
    };
    for (size_t i = 0; i < COUNT_OF(binds) - !spec->egress_port; i++)
        add_bind(layout, binds[i].name, binds[i].target, binds[i].writable);
}

/* Podman puts a tmpfs on each of these if the root is read-only, and its own files in the first. */
static int cover_podmans(struct docker_mounts *layout, int dir)
{
    add_bind(layout, CREATE_REQUEST_FOLDER "/run", "/run", false);
    add_bind(layout, EMPTY, "/var/tmp", false);
    return mounts_make_path(dir, CREATE_REQUEST_FOLDER "/run/.containerenv", false) &&
                   mounts_make_path(dir, CREATE_REQUEST_FOLDER "/run/secrets", true)
               ? 0
               : -1;
}

/* It has a name, since Docker makes no nameless one read-only. Takes `options`. */
static int add_volume(struct docker_mounts *layout, const char *target, json_t *options,
                      struct error *err)
{
    struct docker_plan *plan = layout->plan;
    json_auto_t *wanted = options;
    json_auto_t *made = NULL;
    json_auto_t *name = json_sprintf("%s-%zu", plan->name, json_array_size(layout->mounts));
    json_t *body = json_pack("{sO ss sO s{ss}}", "Name", name, "Driver", "local", "DriverOpts",
                             wanted, "Labels", CLEANUP_LABEL, plan->name);
    if (!body)
        return error_memory(err);
    plan->has_volumes = true;
    if (api_call(&plan->api, "POST", body, &made, err, "/volumes/create") < 0)
        return -1;
    if (json_object_size(wanted) > 0 && !json_equal(wanted, json_object_get(made, "Options")))
        return error_set(err, ERROR_REFUSED, "the Docker daemon makes no overlay; " MOUNTS_CURE);
    add_mount(layout, "volume", json_incref(name), target, false);
    /* Or the daemon would copy what the image has there into an empty folder of the host. */
    if (json_object_size(wanted) > 0)
        layout->failed |=
            json_object_set_new(json_array_get(layout->mounts, json_array_size(layout->mounts) - 1),
                                "VolumeOptions", json_pack("{sb}", "NoCopy", true)) < 0;
    return 0;
}

/* A folder goes through an overlay, for the reason in mounts.h. Its options have no way to quote,
 * so they name a link to it. */
static int add_granted(struct docker_mounts *layout, int dir, const struct job_mount *mount,
                       struct error *err)
{
    const char *folder = layout->spec->folder;
    /* The daemon would make these in scratch as root, and a user could not remove them. */
    OWNED_FD scratch = dir_contains("/tmp", mount->target) ? dir_open(dir, JOB_TMP) : -1;
    if (scratch >= 0 &&
        !mounts_make_path(scratch, mount->target + strlen("/tmp"), mount->is_folder))
        return error_errno(err, errno, "cannot prepare the mounts");
    if (!mount->is_folder) {
        add_mount(layout, "bind", json_string(mount->source), mount->target, false);
        return 0;
    }
    char link[32];
    snprintf(link, sizeof link, CREATE_REQUEST_FOLDER "/%zu", json_array_size(layout->mounts));
    if (layout->plan->api.podman) /* it gives each volume to the container's user first */
        return error_set(err, ERROR_REFUSED,
                         "a socket or FIFO under --mount would be a way out without a read-only "
                         "overlay, which Podman cannot make; " MOUNTS_CURE);
    if (strpbrk(folder, ",:\\\""))
        return error_set(err, ERROR_REFUSED,
                         "an overlay cannot be made from a store whose path has a comma, a colon, "
                         "a quote or a backslash; " MOUNTS_CURE);
    if (symlinkat(mount->source, dir, link) < 0)
        return error_errno(err, errno, "cannot prepare the mounts");
    return add_volume(
        layout, mount->target,
        json_pack("{ss ss so}", "type", "overlay", "device", "overlay", "o",
                  json_sprintf("ro,nosuid,nodev,lowerdir=%s/%s:%s/" EMPTY, folder, link, folder)),
        err);
}

/* The daemon finds a mount by its path, and may have a /tmp or an /opt of its own. */
static int add_likeness(struct docker_mounts *layout, const struct job_mount *mount,
                        struct error *err)
{
    struct stat status;
    time_t now = time(NULL);
    if (stat(mount->source, &status) < 0)
        return error_errno(err, errno, "cannot find %s", mount->source);
    json_t *likeness = json_sprintf("%jd %ld %jd", (intmax_t)status.st_ctim.tv_sec,
                                    status.st_ctim.tv_nsec, (intmax_t)now);
    layout->failed |= json_array_append_new(layout->points, likeness) < 0;
    return 0;
}

/* The daemon would make each of the image's VOLUMEs writable, on its own disk. */
static int cover_volume(struct docker_mounts *layout, size_t own_points, const char *declared,
                        struct error *err)
{
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s%s", declared,
                  declared[0] && strchr(declared, 0)[-1] == '/' ? "" : "/");
    if (buffer_check(&path, err) < 0)
        return -1;
    if (path.data[0] != '/' || strstr(path.data, "//") || strstr(path.data, "/./") ||
        strstr(path.data, "/../"))
        return error_set(err, ERROR_REFUSED,
                         "the image has a VOLUME at '%s'; build it with a plain, whole path there",
                         declared);
    buffer_truncate(&path, path.size - 1);
    for (size_t i = 0; i < own_points; i++) {
        const char *point = json_string_value(json_array_get(layout->points, i));
        if (strcmp(point, path.data) == 0)
            return 0;
        if (point[0] != '/' || (!dir_contains(point, path.data) && !dir_contains(path.data, point)))
            continue;
        return error_set(err, ERROR_REFUSED,
                         "the image has a VOLUME at %s, which is in the way of %s; use the "
                         "default engine",
                         declared, point);
    }
    return add_volume(layout, path.data, json_object(), err);
}

int docker_mounts_make(struct docker_mounts *layout, struct error *err)
{
    const struct container_spec *spec = layout->spec;
    if (!text_is_utf8(spec->folder, strlen(spec->folder)))
        return error_set(err, ERROR_REFUSED, "Docker takes only paths in UTF-8; move the store");
    layout->mounts = json_array();
    layout->points = json_pack("[s]", "/proc");
    OWNED_FD dir = dir_open(AT_FDCWD, spec->folder);
    if (add_files(layout, dir) < 0 || (layout->plan->api.podman && cover_podmans(layout, dir) < 0))
        return error_errno(err, errno, "cannot prepare the container");
    add_own_mounts(layout);
    BUFFER_EACH (const struct job_mount, mount, &spec->mounts)
        if (add_granted(layout, dir, mount, err) < 0 || add_likeness(layout, mount, err) < 0)
            return -1;

    const char *path;
    const json_t *unused;
    size_t own_points = json_array_size(layout->points);
    json_t *volumes = json_object_get(json_object_get(layout->plan->image, "Config"), "Volumes");
    json_object_foreach (volumes, path, unused)
        if (cover_volume(layout, own_points, path, err) < 0)
            return -1;
    return layout->failed ? error_memory(err) : 0;
}
