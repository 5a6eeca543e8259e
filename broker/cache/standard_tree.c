#include "broker/cache/standard_tree.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/image/rootfs.h"
#include "executor/init/protocol.h"
#include "executor/setup/standard_mounts.h"

enum {
    MAX_ACCOUNTS_BYTES = 1 << 20,
};

/* These are the standard paths, besides standard_folders and the files of standard_file. */
static const struct standard_path {
    const char *path;
    const char *text;  /* a file's content, or NULL for a folder */
    const char *needs; /* if set, the path is added only where this folder exists */
} standard_paths[] = {
    {.path = &STANDARD_INIT_PATH[1], .text = ""},
    {.path = &INIT_EGRESS_PATH[1], .text = ""},
    {.path = &STANDARD_TRUST_PATH[1]},
    {.path = "sys/devices/system/cpu"},
    {.path = "var/tmp"},
    /* apt downloads as another user, and stops when it finds that its user has not changed. */
    {.path = "etc/apt/apt.conf.d/00outseal",
     .text = "APT::Sandbox::User \"root\";\n",
     .needs = "etc/apt/apt.conf.d"},
    /* To sync a file, dpkg opens it again for writing, which fails if the file is read-only. */
    {.path = "etc/dpkg/dpkg.cfg.d/00outseal",
     .text = "force-unsafe-io\n",
     .needs = "etc/dpkg/dpkg.cfg.d"},
};

static int check_folder(const struct tree *top, const char *name, struct error *err)
{
    const struct tree_entry *entry = tree_find(top, name);
    if (!entry || entry->type == NODE_FOLDER)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "its /%s is a %s, and every container has a mount point there; build it with "
                     "a folder there, or nothing",
                     name, entry->type == NODE_LINK ? "symbolic link" : "file");
}

int standard_tree_check_image(struct store *store, const struct digest *image, struct error *err)
{
    OWNED_TREE top = {0};
    if (tree_load(store, image, &top, err) < 0)
        return -1;
    for (size_t i = 0; i < STANDARD_FOLDER_COUNT; i++)
        if (check_folder(&top, standard_folders[i], err) < 0)
            return -1;
    return check_folder(&top, "etc", err);
}

/* Adds the folders that lead to `path`, with the modes that they have in the image. */
static int add_parents(const struct standard_tree *standard, struct rootfs *paths, const char *path,
                       struct error *err)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char parent[PATH_MAX];
        struct tree_item item;
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        int found = tree_layer_find(standard->store, standard->image, NULL, parent, &item, err);
        if (found < 0 || (found && item.entry.type == NODE_FOLDER &&
                          rootfs_add(paths, parent, &item.entry, err) < 0))
            return -1;
    }
    return 0;
}

static int add_path(const struct standard_tree *standard, struct rootfs *paths,
                    const struct standard_path *added, struct error *err)
{
    if (added->needs) {
        struct tree_item item;
        int found = tree_layer_find(standard->store, standard->image, standard->root, added->needs,
                                    &item, err);
        if (found <= 0 || item.entry.type != NODE_FOLDER)
            return found < 0 ? -1 : 0;
    }
    struct tree_entry entry = {.type = NODE_FOLDER, .mode = 0755};
    if (added->text) {
        struct object object;
        if (object_put(standard->store, added->text, strlen(added->text), &object, err) < 0)
            return -1;
        entry = (struct tree_entry){
            .type = NODE_FILE, .mode = 0644, .digest = object.digest, .size = object.size};
    }
    return add_parents(standard, paths, added->path, err) < 0
               ? -1
               : rootfs_add(paths, added->path, &entry, err);
}

/* Some images link /home to another folder, and the mount point of home replaces that link. Each
 * entry of the other folder therefore gets a link of its own in /home. */
static int add_linked_homes(const struct standard_tree *standard, struct rootfs *paths,
                            struct error *err)
{
    struct tree_item link;
    struct tree_item folder;
    int found = tree_layer_find(standard->store, standard->image, NULL, "home", &link, err);
    if (found <= 0 || link.entry.type != NODE_LINK)
        return found < 0 ? -1 : 0;
    const char *path = link.target;
    while (path[0] == '/' || strncmp(path, "./", 2) == 0 || strncmp(path, "../", 3) == 0)
        path = strchr(path, '/') + 1;
    found = tree_layer_find(standard->store, standard->image, NULL, path, &folder, err);
    if (found <= 0 || folder.entry.type != NODE_FOLDER)
        return found < 0 ? -1 : 0;

    OWNED_TREE homes = {0};
    if (tree_load(standard->store, &folder.entry.digest, &homes, err) < 0)
        return -1;
    for (size_t i = 0; i < homes.count; i++) {
        char name[PATH_MAX];
        char target[PATH_MAX];
        snprintf(name, sizeof name, "home/%s", homes.entries[i].name);
        if (strcmp(name, &STANDARD_HOME[1]) != 0 &&
            snprintf(target, sizeof target, "/%s/%s", path, homes.entries[i].name) < PATH_MAX &&
            rootfs_add(paths, name, &(struct tree_entry){.type = NODE_LINK, .target = target},
                       err) < 0)
            return -1;
    }
    return 0;
}

/* Returns whether a line of `accounts` begins with the same name as `line`. */
static bool has_account(const char *accounts, const char *line)
{
    size_t size = strcspn(line, ":\n") + 1;
    for (; *accounts; accounts = strchr(accounts, '\n') + 1)
        if (strncmp(accounts, line, size) == 0)
            return true;
    return false;
}

/* Appends the lines of the image's own file at `path`, except those whose names `ours` has. */
static int append_accounts(const struct standard_tree *standard, const char *path, const char *ours,
                           struct buffer *text, struct error *err)
{
    struct tree_item item;
    OWNED_BUFFER theirs = {0};
    int found = tree_layer_find(standard->store, standard->image, standard->root, path, &item, err);
    if (found <= 0 || item.entry.type != NODE_FILE || item.entry.size > MAX_ACCOUNTS_BYTES)
        return found < 0 ? -1 : 0;
    if (object_load(standard->store, &item.entry.digest, MAX_ACCOUNTS_BYTES, &theirs, err) < 0)
        return -1;
    for (const char *line = buffer_text(&theirs); *(line += strspn(line, "\n"));
         line += strcspn(line, "\n"))
        if (!has_account(ours, line))
            buffer_printf(text, "%.*s\n", (int)strcspn(line, "\n"), line);
    return 0;
}

static int add_generated_file(const struct standard_tree *standard, struct rootfs *paths,
                              const struct standard_file *file, struct error *err)
{
    bool lists_accounts = strcmp(file->name, "passwd") == 0 || strcmp(file->name, "group") == 0;
    if (lists_accounts && standard->keeps_accounts)
        return 0;
    char path[32];
    OWNED_BUFFER text = {0};
    snprintf(path, sizeof path, "etc/%s", file->name);
    buffer_printf(&text, "%s", file->text);
    if ((lists_accounts && append_accounts(standard, path, file->text, &text, err) < 0) ||
        buffer_check(&text, err) < 0)
        return -1;
    return add_path(standard, paths,
                    &(struct standard_path){.path = path, .text = buffer_text(&text)}, err);
}

/* The image's own /home/sandbox keeps its files. In a layer the empty folder hides none of them. */
static int add_home(const struct standard_tree *standard, struct rootfs *paths, struct error *err)
{
    struct standard_path home = {.path = &STANDARD_HOME[1]};
    struct tree_item own;
    int found = standard->root
                    ? 0
                    : tree_layer_find(standard->store, standard->image, NULL, home.path, &own, err);
    if (found < 0 || (found && own.entry.type == NODE_FOLDER))
        return found < 0 ? -1 : 0;
    return add_path(standard, paths, &home, err);
}

int standard_tree_link_homes(struct store *store, struct digest *image, struct error *err)
{
    struct tree_addition links = {.store = store, .is_forced = true};
    OWNED_ROOTFS *paths = rootfs_new(true);
    if (!paths)
        return error_memory(err);
    if (add_linked_homes(&(struct standard_tree){.store = store, .image = image}, paths, err) < 0 ||
        rootfs_save(paths, store, &links.entries, &(uint64_t){0}, err) < 0)
        return -1;
    return tree_layer_add(&links, image, err);
}

int standard_tree_make(const struct standard_tree *standard, struct tree_addition *addition,
                       struct error *err)
{
    *addition = (struct tree_addition){.store = standard->store, .is_forced = true};
    OWNED_ROOTFS *paths = rootfs_new(true);
    if (!paths)
        return error_memory(err);
    for (size_t i = 0; i < STANDARD_FOLDER_COUNT; i++)
        if (add_path(standard, paths, &(struct standard_path){.path = standard_folders[i]}, err) <
            0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(standard_paths); i++)
        if (add_path(standard, paths, &standard_paths[i], err) < 0)
            return -1;
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, STANDARD_USER_ID, STANDARD_USER_ID);
        if (add_generated_file(standard, paths, &file, err) < 0)
            return -1;
    }
    struct standard_path startup = {.path = &STANDARD_SITECUSTOMIZE_PATH[1],
                                    .text = standard_sitecustomize()};
    if (add_path(standard, paths, &startup, err) < 0 || add_home(standard, paths, err) < 0 ||
        add_linked_homes(standard, paths, err) < 0)
        return -1;
    return rootfs_save(paths, standard->store, &addition->entries, &(uint64_t){0}, err);
}
