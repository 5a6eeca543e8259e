#include "broker/images/named_folders.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/tree/tree_layer.h"
#include "base/text.h"
#include "broker/grants/environment.h"
#include "executor/setup/overlaid_folders.h"
#include "executor/setup/standard_mounts.h"

#define ROOT_HOME "/root"

enum {
    MAX_FOLDERS = 16,  /* Each folder costs a mount at every run. */
    MAX_LOOKUPS = 256, /* A variable may be a list of thousands of paths. */
    MAX_PATH_BYTES = 255,
};

/* Nothing in these folders is overlaid. They hold the system's programs and settings, or are
 * mounted over. */
static const char *const closed_folders[] = {
    "/bin",     "/boot",      "/dev",       "/etc",         "/inbox",    "/lib",     "/lib32",
    "/lib64",   "/outbox",    "/proc",      "/sbin",        "/sys",      "/tmp",     "/usr/bin",
    "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec", "/usr/sbin", "/var/tmp", STANDARD_HOME,
};

/* All programs share these folders, and /root often holds an image's project. So only a folder
 * within one of them can be overlaid. */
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
    ROOT_HOME,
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

/* Returns 1 if the image, or the changes to it, have such an entry in the folder at `path`. */
static int shows(const struct chooser *chooser, const char *path, enum node_type type)
{
    return holds(chooser->store, chooser->image, path + 1, type, chooser->err)
               ?: holds(chooser->store, chooser->root, path + 1, type, chooser->err);
}

/* Nearly every image has a shell's start-up files in /root. Packages and caches are in folders, so
 * a /root without folders is not worth an overlay unless HOME names it. */
static int choose_home(const struct chooser *chooser, const char *named, struct buffer *home)
{
    const char *path = named;
    int wanted = can_be_kept(path);
    if (!wanted) {
        path = STANDARD_HOME;
        wanted = shows(chooser, path, 0);
    }
    if (!wanted) {
        path = ROOT_HOME;
        wanted = shows(chooser, path, strcmp(named, path) == 0 ? 0 : NODE_FOLDER);
    }
    if (wanted > 0)
        buffer_printf(home, "%s", path);
    return wanted < 0 ? -1 : buffer_check(home, chooser->err);
}

static int choose(struct chooser *chooser, const struct image *image,
                  struct overlaid_folders *named)
{
    char home[PATH_MAX];
    const char *value = environment_find(&image->environment, "HOME") ?: "";
    copy_path(home, value, strlen(value));
    for (const char *item = NULL; (item = buffer_next_item(&image->environment, item));)
        if (add_variable(chooser, item) < 0)
            return -1;
    if (buffer_check(&chooser->named, chooser->err) < 0 ||
        choose_home(chooser, home, &named->image_home) < 0)
        return -1;
    const char *path = NULL;
    for (int count = 0; count < MAX_FOLDERS && (path = buffer_next_item(&chooser->named, path));)
        if (!is_covered(&chooser->named, path)) {
            buffer_append_item(&named->paths, path);
            count++;
        }
    return buffer_check(&named->paths, chooser->err);
}

int named_folders_find(struct store *store, const struct image *image, const struct digest *root,
                       struct overlaid_folders *named, struct error *err)
{
    struct chooser chooser = {
        .store = store, .image = image->has_tree ? &image->tree : NULL, .root = root, .err = err};
    int result = choose(&chooser, image, named);
    buffer_free(&chooser.named);
    return result < 0 ? error_wrap(err, "the image %s", image->name) : 0;
}

bool named_folders_are_valid(const struct overlaid_folders *named)
{
    int count = 0;
    for (const char *path = NULL; (path = buffer_next_item(&named->paths, path));)
        if (++count > MAX_FOLDERS || !can_be_kept(path) || is_covered(&named->paths, path))
            return false;
    const char *home = buffer_text(&named->image_home);
    return !home[0] || strcmp(home, STANDARD_HOME) == 0 || strcmp(home, ROOT_HOME) == 0 ||
           can_be_kept(home);
}

void named_folders_free(struct overlaid_folders *named)
{
    buffer_free(&named->paths);
    buffer_free(&named->image_home);
}

int named_folders_has_changes(struct store *store, const struct digest *home, const char *path,
                              struct error *err)
{
    char upper[PATH_MAX];
    snprintf(upper, sizeof upper, OVERLAID_FOLDERS_NAME "%s", path);
    return holds(store, home, upper, 0, err);
}

/* Replaces `layer` by one that has the same changes in the folder `path` of `tree`. */
static int move_layer_to(struct store *store, const struct digest *tree, const char *path,
                         struct digest *layer, struct error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0') {
        struct tree_item old;
        int found = tree_layer_find(store, tree, NULL, folder + 1, &old, err);
        if (found < 0)
            return -1;
        bool is_folder = found && old.entry.type == NODE_FOLDER;
        struct tree_entry entry = {.name = slash + 1,
                                   .type = NODE_FOLDER,
                                   .mode = is_folder ? old.entry.mode : 0755,
                                   .digest = *layer};
        if (tree_save_with(store, &(struct tree){0}, &(struct tree){.entries = &entry, .count = 1},
                           layer, err) < 0)
            return -1;
    }
    return 0;
}

/* The image's home may hold its project, and is the same folder as the run's home. Names that begin
 * with a dot are left out, because they hold the user's settings, credentials and caches. */
static int apply_to_image_home(struct store *store, const struct digest *home, const char *path,
                               struct digest *tree, struct error *err)
{
    OWNED_TREE top = {0};
    OWNED_BUFFER node = {0};
    struct digest layer;
    if (tree_load(store, home, &top, err) < 0)
        return -1;
    tree_start(&node);
    for (size_t i = 0; i < top.count; i++) {
        const char *name = top.entries[i].name;
        if (name[tree_layer_is_mark(name) ? strlen(WHITEOUT_PREFIX) : 0] != '.')
            tree_add(&node, &top.entries[i]);
    }
    if (tree_save(store, &node, &layer, err) < 0 ||
        move_layer_to(store, tree, path, &layer, err) < 0)
        return -1;
    return tree_layer_apply(store, &layer, path + 1, tree, err);
}

static int apply_to_folder(struct store *store, const struct digest *home, const char *path,
                           struct digest *tree, struct error *err)
{
    struct tree_item uppers;
    int changed = named_folders_has_changes(store, home, path, err);
    if (changed <= 0)
        return changed;
    if (tree_lookup(store, home, OVERLAID_FOLDERS_NAME, &uppers, err) < 0)
        return -1;
    return tree_layer_apply(store, &uppers.entry.digest, path + 1, tree, err);
}

int named_folders_apply(struct store *store, const struct overlaid_folders *named,
                        const struct digest *home, struct digest *tree, struct error *err)
{
    for (const char *path = NULL; (path = buffer_next_item(&named->paths, path));)
        if ((overlaid_folders_is_home(named, path)
                 ? apply_to_image_home(store, home, path, tree, err)
                 : apply_to_folder(store, home, path, tree, err)) < 0)
            return -1;
    return 0;
}
