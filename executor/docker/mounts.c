#include "executor/docker/mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "executor/docker/cleanup.h"
#include "executor/docker/empty_folders.h"
#include "executor/init/protocol.h"
#include "executor/setup/host_mounts.h"
#include "executor/setup/overlaid_folders.h"
#include "executor/setup/standard_mounts.h"

#define EMPTY CREATE_REQUEST_FOLDER "/empty"

void docker_mounts_free(struct docker_mounts *list)
{
    json_decref(list->mounts);
    json_decref(list->points);
}

/* Takes ownership of `source`. */
static void add_mount(struct docker_mounts *list, const char *type, json_t *source,
                      const char *target, bool writable)
{
    json_t *mount = json_pack("{ss so ss sb}", "Type", type, "Source", source, "Target", target,
                              "ReadOnly", !writable);
    list->failed |= json_array_append_new(list->mounts, mount) < 0 ||
                    json_array_append_new(list->points, json_string(target)) < 0;
}

static void add_bind(struct docker_mounts *list, const char *name, const char *target,
                     bool writable)
{
    add_mount(list, "bind", json_sprintf("%s/%s", list->spec->folder, name), target, writable);
}

static int add_file(struct docker_mounts *list, int dir, const char *target, mode_t mode,
                    const void *data, size_t size)
{
    char name[128];
    snprintf(name, sizeof name, CREATE_REQUEST_FOLDER "%s", strrchr(target, '/'));
    add_bind(list, name, target, false);
    OWNED_FD file = io_create_file(dir, name, mode);
    return file < 0 ? -1 : io_write(file, data, size);
}

static int add_files(struct docker_mounts *list, int dir)
{
    size_t size;
    const void *init = standard_init(&size);
    snprintf(list->init, sizeof list->init, "/.%s", list->plan->name);
    OWNED_FD empty = dir_ensure(dir, EMPTY, 0755);
    if (empty < 0 || fchmod(empty, 0755) < 0 ||
        add_file(list, dir, list->init, 0555, init, size) < 0 ||
        add_file(list, dir, STANDARD_SITECUSTOMIZE_PATH, 0444, standard_sitecustomize(),
                 strlen(standard_sitecustomize())) < 0 ||
        add_file(list, dir, STANDARD_PYTHON_PATH, 0555, STANDARD_PYTHON_SCRIPT,
                 strlen(STANDARD_PYTHON_SCRIPT)) < 0)
        return -1;
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, create_request_user(), create_request_group());
        if (!list->spec->home && strcmp(file.name, "passwd") == 0)
            file = standard_passwd(create_request_user(), create_request_group(), "/tmp");
        char path[32];
        snprintf(path, sizeof path, "/etc/%s", file.name);
        /* The image keeps its nsswitch.conf, because Fedora's is a link, which cannot be mounted
         * over. */
        if (strcmp(file.name, "nsswitch.conf") != 0 &&
            add_file(list, dir, path, 0444, file.text, strlen(file.text)) < 0)
            return -1;
    }
    return 0;
}

static void add_own_mounts(struct docker_mounts *list)
{
    const struct container_spec *spec = list->spec;
    const struct {
        const char *name;
        const char *target;
        bool writable;
    } binds[] = {
        {WORKSPACE_OUTBOX, "/outbox", true},
        {WORKSPACE_TMP, "/tmp", spec->scratch},
        {WORKSPACE_VAR_TMP, "/var/tmp", spec->scratch},
        {WORKSPACE_SHM, "/dev/shm", spec->scratch},
        {WORKSPACE_INBOX, "/inbox", false},
        {EMPTY, "/dev/mqueue", false},
        {CREATE_REQUEST_CONTROL, INIT_CONTROL_PATH, false},
        {WORKSPACE_EGRESS, INIT_EGRESS_PATH, false},
    };
    for (size_t i = 0; i < COUNT_OF(binds) - !spec->egress_port; i++)
        add_bind(list, binds[i].name, binds[i].target, binds[i].writable);
    if (spec->has_trust_files)
        add_bind(list, WORKSPACE_TRUST, STANDARD_TRUST_PATH, false);
    if (spec->home)
        add_bind(list, WORKSPACE_HOME, STANDARD_HOME, true);
    for (const struct machine_mount *file = machine_files_mounts(list->machine); file->name; file++)
        add_bind(list, file->name, file->target, false);
}

static int add_overlaid_folders(struct docker_mounts *list, int dir, struct error *err)
{
    OWNED_BUFFER paths = {0};
    if (empty_folders_find(list->plan, list->spec, &paths, err) < 0)
        return -1;
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));) {
        char upper[PATH_MAX];
        snprintf(upper, sizeof upper, OVERLAID_FOLDERS_UPPERS "%s", path);
        bool is_home = overlaid_folders_is_home(&list->spec->overlaid, path);
        if (!is_home && !overlaid_folders_make_upper(dir, path))
            return error_errno(err, errno, "cannot prepare the image's writable folders");
        add_bind(list, is_home ? WORKSPACE_HOME : upper, path, true);
        list->failed |= json_array_append_new(list->points, json_string(INIT_OVERLAID_POINT)) < 0;
    }
    return 0;
}

/* When the root is read-only, Podman mounts a tmpfs on /run, and puts its own files there. */
static int cover_podman_mounts(struct docker_mounts *list, int dir)
{
    add_bind(list, CREATE_REQUEST_FOLDER "/run", "/run", false);
    return host_mounts_make_path(dir, CREATE_REQUEST_FOLDER "/run/.containerenv", false) &&
                   host_mounts_make_path(dir, CREATE_REQUEST_FOLDER "/run/secrets", true)
               ? 0
               : -1;
}

/* Adds a read-only volume, and takes ownership of `options`. The volume has a name, because Docker
 * cannot make an anonymous volume read-only. */
static int add_volume(struct docker_mounts *list, const char *target, json_t *options,
                      struct error *err)
{
    struct docker_plan *plan = list->plan;
    json_auto_t *wanted = options;
    json_auto_t *made = NULL;
    json_auto_t *name = json_sprintf("%s-%zu", plan->name, json_array_size(list->mounts));
    json_t *body = json_pack("{sO ss sO s{ss}}", "Name", name, "Driver", "local", "DriverOpts",
                             wanted, "Labels", CLEANUP_LABEL, plan->name);
    if (!body)
        return error_memory(err);
    plan->has_volumes = true;
    if (api_call(&plan->api, "POST", body, &made, err, "/volumes/create") < 0)
        return -1;
    if (json_object_size(wanted) > 0 && !json_equal(wanted, json_object_get(made, "Options")))
        return error_set(err, ERROR_REFUSED,
                         "the Docker daemon makes no overlay; " HOST_MOUNTS_ADVICE);
    add_mount(list, "volume", json_incref(name), target, false);
    /* Without NoCopy, the daemon would copy the image's files at this path into the host's folder
     * if that is empty. */
    if (json_object_size(wanted) > 0)
        list->failed |=
            json_object_set_new(json_array_get(list->mounts, json_array_size(list->mounts) - 1),
                                "VolumeOptions", json_pack("{sb}", "NoCopy", true)) < 0;
    return 0;
}

/* The daemon would make a mount point in scratch space as root, and an ordinary user could not
 * remove it. */
static bool make_point_in_scratch(int dir, const char *name, const char *path,
                                  const struct host_mount *mount)
{
    OWNED_FD scratch = dir_contains(path, mount->target) ? dir_open(dir, name) : -1;
    return scratch < 0 ||
           host_mounts_make_path(scratch, mount->target + strlen(path), mount->is_folder);
}

/* A folder is mounted through an overlay, for the reason given in executor/setup/host_mounts.h. An
 * overlay's options cannot quote a path, so they name a link to the folder. */
static int add_granted(struct docker_mounts *list, int dir, const struct host_mount *mount,
                       struct error *err)
{
    const char *folder = list->spec->folder;
    if (!make_point_in_scratch(dir, WORKSPACE_TMP, "/tmp", mount) ||
        !make_point_in_scratch(dir, WORKSPACE_VAR_TMP, "/var/tmp", mount))
        return error_errno(err, errno, "cannot prepare the mounts");
    if (!mount->is_folder) {
        add_mount(list, "bind", json_string(mount->source), mount->target, false);
        return 0;
    }
    char link[32];
    snprintf(link, sizeof link, CREATE_REQUEST_FOLDER "/%zu", json_array_size(list->mounts));
    /* Podman would first change the owner of every file in the volume. */
    if (list->plan->api.podman)
        return error_set(err, ERROR_REFUSED,
                         "a socket or FIFO under --mount would be a way out without a read-only "
                         "overlay, which Podman cannot make; " HOST_MOUNTS_ADVICE);
    if (strpbrk(folder, ",:\\\""))
        return error_set(err, ERROR_REFUSED,
                         "an overlay cannot be made from a store whose path has a comma, a colon, "
                         "a quote or a backslash; " HOST_MOUNTS_ADVICE);
    if (symlinkat(mount->source, dir, link) < 0)
        return error_errno(err, errno, "cannot prepare the mounts");
    return add_volume(
        list, mount->target,
        json_pack("{ss ss so}", "type", "overlay", "device", "overlay", "o",
                  json_sprintf("ro,nosuid,nodev,lowerdir=%s/%s:%s/" EMPTY, folder, link, folder)),
        err);
}

/* Tells the init the ctime of a mount's source, so that the init can check that it sees the same
 * file. The daemon finds a mount by its path, and may have its own /tmp or /opt. */
static int add_expected_ctime(struct docker_mounts *list, const struct host_mount *mount,
                              struct error *err)
{
    struct stat status;
    time_t now = time(NULL);
    if (stat(mount->source, &status) < 0)
        return error_errno(err, errno, "cannot find %s", mount->source);
    json_t *expected = json_sprintf("%jd %ld %jd", (intmax_t)status.st_ctim.tv_sec,
                                    status.st_ctim.tv_nsec, (intmax_t)now);
    list->failed |= json_array_append_new(list->points, expected) < 0;
    return 0;
}

/* Covers one of the image's VOLUMEs with a read-only volume. The daemon would otherwise make that
 * path writable, on its own disk. */
static int cover_volume(struct docker_mounts *list, size_t own_points, const char *declared,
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
        const char *point = json_string_value(json_array_get(list->points, i));
        if (strcmp(point, path.data) == 0)
            return 0;
        if (point[0] != '/' || (!dir_contains(point, path.data) && !dir_contains(path.data, point)))
            continue;
        return error_set(err, ERROR_REFUSED,
                         "the image has a VOLUME at %s, which is in the way of %s; use the "
                         "default engine",
                         declared, point);
    }
    return add_volume(list, path.data, json_object(), err);
}

int docker_mounts_make(struct docker_mounts *list, struct error *err)
{
    const struct container_spec *spec = list->spec;
    if (!text_is_utf8(spec->folder, strlen(spec->folder)))
        return error_set(err, ERROR_REFUSED, "Docker takes only paths in UTF-8; move the store");
    list->mounts = json_array();
    list->points = json_pack("[s]", "/proc");
    OWNED_FD dir = dir_open(AT_FDCWD, spec->folder);
    if (add_files(list, dir) < 0 || (list->plan->api.podman && cover_podman_mounts(list, dir) < 0))
        return error_errno(err, errno, "cannot prepare the container");
    add_own_mounts(list);
    if (add_overlaid_folders(list, dir, err) < 0)
        return -1;
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts)
        if (add_granted(list, dir, mount, err) < 0 || add_expected_ctime(list, mount, err) < 0)
            return -1;

    const char *path;
    const json_t *unused;
    size_t own_points = json_array_size(list->points);
    json_t *volumes = json_object_get(json_object_get(list->plan->image, "Config"), "Volumes");
    json_object_foreach (volumes, path, unused)
        if (cover_volume(list, own_points, path, err) < 0)
            return -1;
    return list->failed ? error_memory(err) : 0;
}
