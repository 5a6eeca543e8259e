#include "broker/grants/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/store/store_detect.h"
#include "base/os/mount_table.h"
#include "base/text.h"
#include "executor/setup/host_image.h"

#define USE_INPUT "copy it in with -i NAME=PATH"

/* Appends each component of a path. Returns false at "..", because a link before it could make it
 * lead anywhere. */
static bool append_names(struct buffer *to, const char *path)
{
    for (const char *at = path; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        size_t size = strcspn(at, "/");
        if (size == 2 && strncmp(at, "..", 2) == 0)
            return false;
        if (size != 1 || at[0] != '.')
            buffer_printf(to, "/%.*s", (int)size, at);
    }
    return true;
}

int mount_find(const char *path, struct host_mount *mount, struct error *err)
{
    struct stat status;
    if (!realpath(path, mount->source) || stat(mount->source, &status) < 0) {
        error_record_errno(err, errno, "cannot find '%s'", path);
        return strpbrk(path, ":=") ? error_advise(err, "give one path, where the run sees it too")
                                   : -1;
    }
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(
            err, ERROR_REFUSED,
            "%s is a socket, a FIFO or a device, and so a way out; name a file or folder", path);
    mount->device = status.st_dev;
    mount->inode = status.st_ino;
    mount->is_folder = S_ISDIR(status.st_mode);

    OWNED_BUFFER given = {0};
    OWNED_MEMORY char *here = path[0] == '/' ? strdup("") : getcwd(NULL, 0);
    bool plain = here && append_names(&given, here) && append_names(&given, path) &&
                 given.size > 0 && given.size < sizeof mount->target && !given.failed;
    /* A path inside the host image has the same link in the container, so the mount must go where
     * that link leads. */
    plain = plain && !host_image_exposes(given.data);
    snprintf(mount->target, sizeof mount->target, "%s", plain ? given.data : mount->source);
    if (!text_is_utf8(mount->source, strlen(mount->source)) ||
        !text_is_utf8(mount->target, strlen(mount->target)))
        return error_set(err, ERROR_INVALID, "%s is not UTF-8; rename it, or " USE_INPUT, path);
    return 0;
}

static int check_not_reserved(const struct host_mount *mount, struct error *err)
{
    static const char *const taken[] = {"/proc", "/sys", "/dev", "/outbox", "/inbox"};
    static const char *const needed[] = {"/tmp", "/var/tmp", "/etc"};
    if (strcmp(mount->source, "/") == 0)
        return error_set(err, ERROR_REFUSED, "/ is the whole host; name the folder that is needed");
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (dir_contains(taken[i], mount->source) || dir_contains(taken[i], mount->target))
            return error_set(err, ERROR_REFUSED, "a container has its own %s; " USE_INPUT,
                             taken[i]);
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (strcmp(needed[i], mount->source) == 0 || strcmp(needed[i], mount->target) == 0)
            return error_set(err, ERROR_REFUSED,
                             "a container has its own %s; name what is needed inside it",
                             needed[i]);
    return 0;
}

int mount_name(const char *path, struct host_mount *mount, struct error *err)
{
    OWNED_BUFFER plain = {0};
    if (path[0] != '/' || !append_names(&plain, path) || plain.size >= sizeof mount->source ||
        !text_is_utf8(path, strlen(path)))
        return error_set(err, ERROR_INVALID,
                         "write '%s' as the pod has it: in full, in UTF-8, and with no '..'", path);
    snprintf(mount->source, sizeof mount->source, "%s", plain.data ?: "/");
    memcpy(mount->target, mount->source, sizeof mount->target);
    return buffer_check(&plain, err) < 0 ? -1 : check_not_reserved(mount, err);
}

/* A path's device and its place within that file system, which are the same however the file system
 * is mounted. */
struct mount_origin {
    const char *path;
    /* The device is NULL if the mount table lacks the path's mount. */
    const char *device;
    struct buffer within;
};

static void origin_free(struct mount_origin *origin)
{
    buffer_free(&origin->within);
}

static int find_origin(const struct mount_table *table, struct mount_origin *origin,
                       struct error *err)
{
    struct statx status;
    if (statx(AT_FDCWD, origin->path, 0, STATX_MNT_ID, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot look at %s", origin->path);
    BUFFER_EACH (const struct mount_line, line, &table->lines) {
        if (line->id != status.stx_mnt_id || !dir_contains(line->point, origin->path))
            continue;
        origin->device = line->device;
        append_names(&origin->within, line->root);
        append_names(&origin->within, origin->path + (line->point[1] ? strlen(line->point) : 0));
    }
    return buffer_check(&origin->within, err);
}

static bool holds(const struct mount_origin *outer, const struct mount_origin *inner)
{
    return dir_contains(outer->path, inner->path) ||
           (outer->device && inner->device && strcmp(outer->device, inner->device) == 0 &&
            dir_contains(buffer_text(&outer->within), buffer_text(&inner->within)));
}

/* Lists the store's folder, and everything that is linked or mounted into it from elsewhere. */
static int list_parts(const struct store *store, const struct mount_table *table,
                      struct buffer *parts, struct error *err)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(store_dir(store), &list, err) < 0)
        return -1;
    buffer_append_item(parts, store_path(store));
    for (size_t i = 0; i < list.count; i++) {
        char path[PATH_MAX];
        char real[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", store_path(store), list.names[i]);
        if (realpath(path, real))
            buffer_append_item(parts, real);
    }
    BUFFER_EACH (const struct mount_line, line, &table->lines)
        if (dir_contains(store_path(store), line->point))
            buffer_append_item(parts, line->point);
    return buffer_check(parts, err);
}

static int check_outside_store(const struct host_mount *mount, const struct store *store,
                               const struct mount_table *table, struct error *err)
{
    OWNED(origin_free) struct mount_origin shown = {.path = mount->source};
    OWNED_BUFFER parts = {0};
    if (find_origin(table, &shown, err) < 0 || list_parts(store, table, &parts, err) < 0)
        return -1;
    for (const char *path = NULL; (path = buffer_next_item(&parts, path));) {
        OWNED(origin_free) struct mount_origin part = {.path = path};
        if (find_origin(table, &part, err) < 0)
            return -1;
        if (holds(&part, &shown))
            return error_set(err, ERROR_REFUSED, "%s is part of the store, which no run may see",
                             mount->target);
        if (holds(&shown, &part))
            return error_set(err, ERROR_REFUSED,
                             "%s holds the store or a part of it, which no run may see; name just "
                             "the folder that is needed",
                             mount->target);
    }
    return 0;
}

static int check_no_mounts_inside(const struct host_mount *mount, const struct mount_table *table,
                                  struct error *err)
{
    BUFFER_EACH (const struct mount_line, line, &table->lines)
        if (dir_contains(mount->source, line->point) && strcmp(mount->source, line->point) != 0)
            return error_set(err, ERROR_REFUSED,
                             "another file system is mounted at %s, which an overlay cannot show; "
                             "name the parts one by one, or " USE_INPUT,
                             line->point);
    return 0;
}

/* Only the top of the mount is checked. Each file inside it is as readable as its own mode says. */
static int check_readable(const struct host_mount *mount, struct error *err)
{
    struct stat status;
    mode_t needed = S_IROTH | (mount->is_folder ? S_IXOTH : 0);
    if (engine_host_id() == (uid_t)-1)
        return access(mount->source, (int)needed) == 0
                   ? 0
                   : error_errno(err, errno, "cannot read %s", mount->source);
    if (stat(mount->source, &status) == 0 && (status.st_mode & needed) == needed)
        return 0;
    return error_set(
        err, ERROR_REFUSED,
        "code never runs as root, and others cannot read %s; chmod o+rX it, or " USE_INPUT,
        mount->source);
}

static int check_other_stores(const struct host_mount *mount, const struct store *store,
                              struct error *err)
{
    OWNED_BUFFER other = {0};
    if (store_detect_above(store, mount->source, mount->target, err) < 0)
        return -1;
    int found = store_detect_beneath(store, mount->source, STORE_SEARCH_ALL_LEVELS, &other, err);
    if (found < 0) {
        error_record_advice(err, "name just the folders that are needed");
        return error_wrap(err, "cannot make sure that %s holds no store", mount->target);
    }
    if (found)
        return error_set(err, ERROR_REFUSED,
                         "%s holds a store, which no run may see; name just the folder that is "
                         "needed, or move %s",
                         mount->target, other.data);
    return 0;
}

int mount_check(const struct host_mount *mount, const struct store *store, struct error *err)
{
    OWNED_MOUNT_TABLE table = {0};
    if (check_not_reserved(mount, err) < 0 || mount_table_read(&table, err) < 0 ||
        check_outside_store(mount, store, &table, err) < 0 ||
        check_no_mounts_inside(mount, &table, err) < 0 || check_readable(mount, err) < 0)
        return -1;
    return check_other_stores(mount, store, err);
}

int mount_find_named(struct host_mount *mount, const struct store *store, struct error *err)
{
    char named[sizeof mount->source];
    memcpy(named, mount->source, sizeof named);
    if (mount_find(named, mount, err) < 0)
        return err->code == ENOENT ? error_advise(err, "add a volume to the pod template") : -1;
    if (strcmp(named, mount->source) != 0)
        return error_set(err, ERROR_REFUSED, "%s goes through a link; name where that leads",
                         named);
    return mount_check(mount, store, err);
}

static int check_shared_folder(const struct store *store, const char *path, unsigned levels,
                               struct error *err)
{
    OWNED_BUFFER other = {0};
    int found = store_detect_beneath(store, path, levels, &other, err);
    if (found > 0)
        return error_set(err, ERROR_REFUSED,
                         "the store at %s is in a folder that every run can read; move it",
                         other.data);
    return found;
}

int mount_check_host_image(const struct store *store, struct error *err)
{
    /* Under root the code has a user of its own, and a store's folder is closed to other users. */
    if (engine_host_id() != (uid_t)-1)
        return 0;
    /* The rest of /usr belongs to the package manager. */
    if (check_shared_folder(store, "/usr/local", 2, err) < 0)
        return -1;
    return check_shared_folder(store, "/usr/src", 2, err);
}

int mount_search_host_image(const struct store *store, struct error *err)
{
    OWNED_BUFFER paths = {0};
    host_image_paths(&paths);
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));)
        if (check_shared_folder(store, path, STORE_SEARCH_ALL_LEVELS, err) < 0)
            return -1;
    return buffer_check(&paths, err);
}
