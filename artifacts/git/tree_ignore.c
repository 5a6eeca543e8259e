#include "artifacts/git/tree_ignore.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/git/file.h"
#include "artifacts/git/ignore_patterns.h"

/* This bounds the time that hostile rules can take for each path. */
#define MAX_RULE_BYTES (MIB / 4)

struct ignore_folder {
    struct buffer path; /* ends in a slash, unless it is empty */
    struct tree node;
    struct gitignore rules;
    bool is_ignored;
    struct buffer index; /* the content of .git/index, once it has been needed */
};

static struct ignore_folder *last_folder(const struct tree_ignore *ignore)
{
    return (struct ignore_folder *)(ignore->folders.data + ignore->folders.size) - 1;
}

static void leave(struct tree_ignore *ignore)
{
    struct ignore_folder *folder = last_folder(ignore);
    buffer_free(&folder->path);
    tree_free(&folder->node);
    gitignore_free(&folder->rules);
    buffer_free(&folder->index);
    buffer_truncate(&ignore->folders, ignore->folders.size - sizeof *folder);
}

void tree_ignore_free(struct tree_ignore *ignore)
{
    while (ignore->folders.size > 0)
        leave(ignore);
    buffer_free(&ignore->folders);
}

/* Finds a file beneath the folder's .git. Returns 1, or 0 if there is no such file. */
static int find_in_git(struct store *store, const struct ignore_folder *folder, const char *path,
                       struct tree_item *item, struct error *err)
{
    const struct tree_entry *git = tree_find(&folder->node, ".git");
    if (!git || git->type != NODE_FOLDER)
        return 0;
    if (tree_lookup(store, &git->digest, path, item, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    return item->entry.type == NODE_FILE;
}

static int add_rules(struct store *store, struct ignore_folder *folder,
                     const struct tree_entry *file, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (!file || file->type != NODE_FILE)
        return 0;
    if (file->size > MAX_RULE_BYTES)
        return error_set(err, ERROR_REFUSED,
                         "the ignore rules in /%s are larger than %s; shorten them",
                         buffer_text(&folder->path), units_size(MAX_RULE_BYTES).text);
    if (object_load(store, &file->digest, MAX_RULE_BYTES, &text, err) < 0)
        return -1;
    return gitignore_parse(&folder->rules, &text, err);
}

/* `path` ends in a slash if it is a folder's. Each file's rules override those above it. */
static int match(const struct tree_ignore *ignore, const char *path, bool *ignored,
                 struct error *err)
{
    *ignored = false;
    BUFFER_EACH (struct ignore_folder, folder, &ignore->folders)
        if (store_check_interrupt(ignore->store, err) < 0 ||
            gitignore_apply(&folder->rules, path + folder->path.size, ignored, err) < 0)
            return -1;
    return 0;
}

/* Adds the folder whose path is the first `size` bytes of `path`. `node` is NULL if the tree lacks
 * that folder. */
static int enter(struct tree_ignore *ignore, const char *path, size_t size,
                 const struct digest *node, struct error *err)
{
    OWNED_BUFFER own_path = {0};
    bool is_ignored = false;
    buffer_append(&own_path, path, size);
    if (buffer_check(&own_path, err) < 0 ||
        (size > 0 && !(is_ignored = last_folder(ignore)->is_ignored) &&
         match(ignore, own_path.data, &is_ignored, err) < 0))
        return -1;
    struct ignore_folder *folder = buffer_extend(&ignore->folders, sizeof *folder);
    if (!folder)
        return error_memory(err);
    *folder = (struct ignore_folder){.path = own_path, .is_ignored = is_ignored};
    own_path = (struct buffer){0};
    if (!node || is_ignored)
        return 0;
    struct tree_item excludes;
    if (tree_load(ignore->store, node, &folder->node, err) < 0)
        return -1;
    int found = ignore->reads_excludes
                    ? find_in_git(ignore->store, folder, "info/exclude", &excludes, err)
                    : 0;
    if (found < 0 || add_rules(ignore->store, folder, found ? &excludes.entry : NULL, err) < 0)
        return -1;
    return add_rules(ignore->store, folder, tree_find(&folder->node, ".gitignore"), err);
}

/* Makes the records those of the folders above `path`, as far as the first that is ignored. */
static int move_above(struct tree_ignore *ignore, const char *path, struct error *err)
{
    if (ignore->folders.size == 0 && enter(ignore, path, 0, &ignore->root, err) < 0)
        return -1;
    while (strncmp(path, buffer_text(&last_folder(ignore)->path), last_folder(ignore)->path.size) !=
           0)
        leave(ignore);
    for (;;) {
        const struct ignore_folder *folder = last_folder(ignore);
        const char *start = path + folder->path.size;
        const char *slash = strchr(start, '/');
        if (!slash || folder->is_ignored)
            return 0;
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(slash - start), start);
        const struct tree_entry *inner = tree_find(&folder->node, name);
        if (enter(ignore, path, (size_t)(slash + 1 - path),
                  inner && inner->type == NODE_FOLDER ? &inner->digest : NULL, err) < 0)
            return -1;
    }
}

int tree_ignore_check(struct tree_ignore *ignore, const char *path, bool is_folder, size_t *size,
                      struct error *err)
{
    *size = 0;
    if (tree_ignore_find_git(path))
        return 0;
    if (store_check_interrupt(ignore->store, err) < 0 || move_above(ignore, path, err) < 0)
        return -1;
    if (last_folder(ignore)->is_ignored) {
        *size = last_folder(ignore)->path.size - 1;
        return 0;
    }
    OWNED_BUFFER marked = {0};
    bool ignored;
    buffer_printf(&marked, "%s%s", path, is_folder ? "/" : "");
    if (buffer_check(&marked, err) < 0 || match(ignore, marked.data, &ignored, err) < 0)
        return -1;
    *size = ignored ? strlen(path) : 0;
    return 0;
}

int tree_ignore_may_be_tracked(struct tree_ignore *ignore, const char *path, struct error *err)
{
    struct ignore_folder *top = NULL;
    struct tree_item item;
    BUFFER_EACH (struct ignore_folder, folder, &ignore->folders)
        top = tree_find(&folder->node, ".git") ? folder : top;
    if (!top)
        return 0;
    int found = top->index.size > 0 ? 0 : find_in_git(ignore->store, top, "index", &item, err);
    if (found < 0 || (found && object_load(ignore->store, &item.entry.digest, GIT_MAX_INDEX,
                                           &top->index, err) < 0))
        return -1;
    /* Version 4 of the index shortens each path by what it shares with the one before. */
    const char *inner = path + top->path.size;
    return top->index.size >= 8 &&
           (top->index.data[7] > 3 ||
            memmem(top->index.data, top->index.size, inner, strlen(inner) + 1));
}

/* Returns whether the text starts with one of the invisible characters that HFS+ ignores in a name.
 * They are U+200C to U+200F, U+202A to U+202E, U+206A to U+206F, and U+FEFF. */
static bool starts_invisible(const uint8_t *at)
{
    if (at[0] == 0xef)
        return at[1] == 0xbb && at[2] == 0xbf;
    if (at[0] != 0xe2)
        return false;
    return at[1] == 0x80 ? (at[2] >= 0x8c && at[2] <= 0x8f) || (at[2] >= 0xaa && at[2] <= 0xae)
                         : at[1] == 0x81 && at[2] >= 0xaa && at[2] <= 0xaf;
}

/* Windows drops the dots and spaces at the end of a name, reads ":" as the start of a stream's
 * name, and gives .git the short name GIT~1. */
static bool is_git(const char *name, size_t size)
{
    char visible[NAME_MAX + 1];
    size_t count = 0;
    for (size_t i = 0; i < size && name[i] != ':' && count < NAME_MAX; i++)
        if (starts_invisible((const uint8_t *)name + i))
            i += 2;
        else
            visible[count++] = name[i];
    while (count > 0 && (visible[count - 1] == '.' || visible[count - 1] == ' '))
        count--;
    visible[count] = '\0';
    return strcasecmp(visible, ".git") == 0 || strcasecmp(visible, "git~1") == 0;
}

size_t tree_ignore_find_git(const char *path)
{
    for (const char *at = path; *at; at += strspn(at, "/\\")) {
        size_t size = strcspn(at, "/\\");
        if (is_git(at, size))
            return (size_t)(at - path) + strcspn(at, "/");
        at += size;
    }
    return 0;
}
