#include "broker/run/image_folders.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/tree/tree_layer.h"
#include "base/text.h"
#include "broker/grants/environment.h"
#include "broker/run/state_scan.h"
#include "executor/setup/kept_folders.h"
#include "executor/setup/standard_mounts.h"

enum {
    MAX_FOLDERS = 16,  /* Each folder costs a mount at every run. */
    MAX_LOOKUPS = 256, /* A variable may be a list of thousands of paths. */
    MAX_PATH_BYTES = 255,
};

/* Nothing in these folders is kept. They hold the system's programs and settings, or are mounted
 * over. */
static const char *const closed_folders[] = {
    "/bin",     "/boot",      "/dev",       "/etc",         "/inbox",    "/lib",     "/lib32",
    "/lib64",   "/outbox",    "/proc",      "/sbin",        "/sys",      "/tmp",     "/usr/bin",
    "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec", "/usr/sbin", "/var/tmp", STANDARD_HOME,
};

/* All programs share these folders, so only a folder within one can be kept. */
static const char *const shared_folders[] = {
    "/home",
    "/opt",
    "/run",
    "/usr",
    "/usr/include",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/etc",
    "/usr/local/include",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/local/sbin",
    "/usr/local/share",
    "/usr/share",
    "/var",
    "/var/lib",
};

/* An overlay's options cannot quote a path. */
static bool is_plain_path(const char *path)
{
    size_t size = strlen(path);
    if (path[0] != '/' || size > MAX_PATH_BYTES || !text_is_utf8(path, size) ||
        strpbrk(path, ",:\\\""))
        return false;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        size_t length = strcspn(slash + 1, "/");
        if (length == strspn(slash + 1, ".") || tree_layer_is_mark(slash + 1))
            return false;
    }
    return true;
}

/* The names that begin with a dot at the top are Outseal's own. */
static bool can_be_kept(const char *path)
{
    if (!is_plain_path(path) || path[1] == '.')
        return false;
    for (size_t i = 0; i < COUNT_OF(closed_folders); i++)
        if (dir_contains(closed_folders[i], path))
            return false;
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++)
        if (strcmp(shared_folders[i], path) == 0)
            return false;
    return true;
}

struct chooser {
    struct store *store;
    const struct digest *image; /* or NULL if only the engine can look into the image */
    const struct digest *root;  /* the state's changes to the image, or NULL */
    struct buffer named;        /* a list of the folders found so far */
    unsigned lookups;
    struct error *err;
};

enum path_kind {
    PATH_ABSENT,
    PATH_FOLDER,
    PATH_OTHER, /* a file or a link, or a path beneath one */
};

/* Returns an enum path_kind, or -1. */
static int find_kind(struct chooser *chooser, const char *path)
{
    for (size_t size = 0; chooser->image && path[size];) {
        char part[PATH_MAX];
        struct tree_item item;
        size += 1 + strcspn(path + size + 1, "/");
        snprintf(part, sizeof part, "%.*s", (int)size - 1, path + 1);
        int found = tree_layer_find(chooser->store, chooser->image, chooser->root, part, &item,
                                    chooser->err);
        if (found <= 0)
            return found < 0 ? -1 : PATH_ABSENT;
        if (item.entry.type != NODE_FOLDER)
            return PATH_OTHER;
    }
    return chooser->image ? PATH_FOLDER : PATH_ABSENT;
}

/* An entry of PATH such as /opt/venv/bin belongs to an installation if it has a lib beside it. */
static int add_installation(struct chooser *chooser, char *path)
{
    char lib[PATH_MAX];
    *strrchr(path, '/') = '\0';
    snprintf(lib, sizeof lib, "%s/lib", path);
    int kind = can_be_kept(path) ? find_kind(chooser, lib) : PATH_OTHER;
    if (kind == PATH_FOLDER)
        buffer_append_item(&chooser->named, path);
    return kind < 0 ? -1 : 0;
}

/* A path that is not there yet is taken for a file if its name has an extension. */
static int add_folder(struct chooser *chooser, const char *path)
{
    int kind = can_be_kept(path) ? find_kind(chooser, path) : PATH_OTHER;
    if (kind == PATH_FOLDER || (kind == PATH_ABSENT && !strchr(strrchr(path, '/') + 2, '.')))
        buffer_append_item(&chooser->named, path);
    return kind < 0 ? -1 : 0;
}

static void copy_path(char path[static PATH_MAX], const char *text, size_t size)
{
    while (size > 1 && text[size - 1] == '/')
        size--;
    snprintf(path, PATH_MAX, "%.*s", (int)size, text);
}

static int add_variable(struct chooser *chooser, const char *variable)
{
    bool is_search_path = strncmp(variable, "PATH=", strlen("PATH=")) == 0;
    for (const char *at = strchr(variable, '='); at; at = strchr(at + 1, ':')) {
        char path[PATH_MAX];
        copy_path(path, at + 1, strcspn(at + 1, ":"));
        if (is_plain_path(path) && chooser->lookups++ < MAX_LOOKUPS &&
            (is_search_path ? add_installation(chooser, path) : add_folder(chooser, path)) < 0)
            return -1;
    }
    return 0;
}

/* Returns whether `path` lies in another folder of the list, or repeats an earlier one. */
static bool is_covered(const struct buffer *list, const char *path)
{
    for (const char *other = NULL; (other = buffer_next_item(list, other));)
        if (dir_contains(other, path) && (other < path || strcmp(other, path) != 0))
            return true;
    return false;
}

/* Returns 1 if a stored tree has a folder at `path` with an entry of this type, or of any type if
 * `type` is 0. Otherwise returns 0. */
static int holds(struct store *store, const struct digest *tree, const char *path,
                 enum node_type type, struct error *err)
{
    OWNED_TREE folder = {0};
    if (tree && tree_layer_load_folder(store, tree, path, &folder, err) < 0)
        return -1;
    for (size_t i = 0; i < folder.count; i++)
        if (!type || folder.entries[i].type == type)
            return 1;
    return 0;
}

/* Nearly every image has a shell's start-up files in /root. Packages and caches are in folders, so
 * a /root without folders is not worth an overlay. */
static int choose_home(struct chooser *chooser, const struct image *image, struct buffer *home)
{
    char path[PATH_MAX];
    const char *named = environment_find(&image->environment, "HOME") ?: "";
    copy_path(path, named, strlen(named));
    int wanted = can_be_kept(path);
    if (!wanted) {
        snprintf(path, sizeof path, "/root");
        wanted = holds(chooser->store, chooser->image, "root", NODE_FOLDER, chooser->err)
                     ?: holds(chooser->store, chooser->root, "root", NODE_FOLDER, chooser->err);
    }
    if (wanted > 0)
        buffer_printf(home, "%s", path);
    return wanted < 0 ? -1 : buffer_check(home, chooser->err);
}

/* With a writable root, changes belong in the root, from where `image commit` saves them. A folder
 * is then kept only if earlier runs have changes to it in home, which would otherwise vanish. */
static int is_needed(struct store *store, const struct entry *entry,
                     const struct admission *admission, const char *path, struct error *err)
{
    if (!admission->grants.writable_root)
        return 1;
    char upper[PATH_MAX];
    struct optional_digest home = state_scan_base(entry, STATE_HOME);
    snprintf(upper, sizeof upper, KEPT_FOLDERS_NAME "%s", path);
    return holds(store, home.present ? &home.digest : NULL, upper, 0, err);
}

static int choose(struct chooser *chooser, const struct entry *entry, struct admission *admission)
{
    const struct image *image = &admission->choice.image;
    struct kept_folders *kept = &admission->kept;
    for (const char *item = NULL; (item = buffer_next_item(&image->environment, item));)
        if (add_variable(chooser, item) < 0)
            return -1;
    if (buffer_check(&chooser->named, chooser->err) < 0 ||
        choose_home(chooser, image, &kept->image_home) < 0)
        return -1;
    const char *path = NULL;
    for (int count = 0; count < MAX_FOLDERS && (path = buffer_next_item(&chooser->named, path));) {
        int needed = is_covered(&chooser->named, path)
                         ? 0
                         : is_needed(chooser->store, entry, admission, path, chooser->err);
        if (needed < 0)
            return -1;
        if (needed)
            buffer_append_item(&kept->paths, path);
        count += needed;
    }
    return buffer_check(&kept->paths, chooser->err);
}

int image_folders_choose(struct store *store, const struct entry *entry,
                         struct admission *admission, struct error *err)
{
    const struct image *image = &admission->choice.image;
    if (!admission->home || !image->name[0])
        return 0;
    struct optional_digest root = state_scan_base(entry, STATE_ROOT);
    struct chooser chooser = {.store = store,
                              .image = image->has_tree ? &image->tree : NULL,
                              .root = root.present ? &root.digest : NULL,
                              .err = err};
    int result = choose(&chooser, entry, admission);
    buffer_free(&chooser.named);
    return result < 0 ? error_wrap(err, "the image %s", image->name) : 0;
}

void image_folders_sign(const struct kept_folders *kept, json_t **request)
{
    if (kept->paths.size > 0)
        value_set(request, "keptFolders", value_from_items(&kept->paths));
    if (kept->image_home.size > 0)
        value_set(request, "imageHome", json_string(kept->image_home.data));
}

int image_folders_read(const json_t *request, struct kept_folders *kept, struct error *err)
{
    const json_t *paths = json_object_get(request, "keptFolders");
    const char *home = value_text(request, "imageHome");
    bool valid = json_array_size(paths) <= MAX_FOLDERS && (!home[0] || can_be_kept(home));
    for (size_t i = 0; valid && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i)) ?: "";
        valid = can_be_kept(path);
        buffer_append_item(&kept->paths, path);
    }
    for (const char *path = NULL; valid && (path = buffer_next_item(&kept->paths, path));)
        valid = !is_covered(&kept->paths, path);
    if (!valid)
        return error_set(err, ERROR_REFUSED, "it wrote to a folder of its image that no run may");
    buffer_printf(&kept->image_home, "%s", home);
    return buffer_check(&kept->paths, err) < 0 ? -1 : buffer_check(&kept->image_home, err);
}

void image_folders_free(struct kept_folders *kept)
{
    buffer_free(&kept->paths);
    buffer_free(&kept->image_home);
}

/* The upper layers repeat the image's paths, so the whole image lies beneath their folder. */
int image_folders_beneath_home(struct store *store, const struct kept_folders *kept,
                               const struct image *image, const struct entry *entry,
                               struct optional_digest *beneath, struct error *err)
{
    if (!image->has_tree || !kept_folders_exist(kept))
        return 0;
    struct tree_entry uppers = {
        .name = KEPT_FOLDERS_NAME, .type = NODE_FOLDER, .mode = 0755, .digest = image->tree};
    struct optional_digest root = state_scan_base(entry, STATE_ROOT);
    const char *home = buffer_text(&kept->image_home);
    for (const char *path = NULL; root.present && (path = buffer_next_item(&kept->paths, path));)
        if (tree_layer_apply(store, &root.digest, path + 1, &uppers.digest, err) < 0)
            return -1;
    OWNED_TREE top = {0};
    if (home[0] && ((root.present &&
                     tree_layer_apply(store, &root.digest, home + 1, &uppers.digest, err) < 0) ||
                    tree_layer_load_folder(store, &uppers.digest, home + 1, &top, err) < 0))
        return -1;
    beneath->present = true;
    return tree_save_with(store, &top, &(struct tree){.entries = &uppers, .count = 1},
                          &beneath->digest, err);
}
