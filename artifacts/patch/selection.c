#include "artifacts/patch/selection.h"

#include <string.h>

#include "artifacts/git/tree_ignore.h"
#include "artifacts/tree/diff.h"
#include "artifacts/worktree/checkout.h"

/* Remembers whether the folder that was last seen at one depth is a git directory. */
struct seen_folder {
    struct digest node;
    bool is_git_dir;
};

struct selection {
    const struct patch *patch;
    patch_visitor *visit;
    void *context;
    struct tree_ignore ignore;
    struct buffer last_left_out;
    struct buffer seen; /* has a struct seen_folder for each depth, starting with the top */
};

static void selection_free(struct selection *selection)
{
    tree_ignore_free(&selection->ignore);
    buffer_free(&selection->last_left_out);
    buffer_free(&selection->seen);
}

bool patch_is_executable(const struct tree_entry *entry)
{
    return entry->type == NODE_FILE && entry->mode & S_IXUSR;
}

bool patch_is_same(const struct tree_entry *a, const struct tree_entry *b)
{
    if (!a || !b || a->type != b->type)
        return !a && !b;
    if (a->type == NODE_LINK)
        return strcmp(a->target, b->target) == 0;
    return digest_equal(&a->digest, &b->digest) && patch_is_executable(a) == patch_is_executable(b);
}

/* Lists the first `size` bytes of the path. A folder is listed once for all that it holds. */
static int leave_out(struct selection *selection, const char *path, size_t size, const char *reason,
                     struct error *err)
{
    struct buffer *last = &selection->last_left_out;
    if (last->size == size && memcmp(last->data, path, size) == 0)
        return 0;
    buffer_truncate(last, 0);
    buffer_append(last, path, size);
    skipped_add(selection->patch->left_out, buffer_text(last), reason);
    return buffer_check(last, err);
}

/* Sets `size` as tree_ignore_check does, for a path that is relative to the patch's folder. */
static int check_ignored(struct selection *selection, const struct change *change, size_t *size,
                         struct error *err)
{
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s", selection->patch->folder);
    buffer_push_name(&path, change->path);
    size_t prefix = path.size - strlen(change->path);
    if (buffer_check(&path, err) < 0 ||
        tree_ignore_check(&selection->ignore, path.data, change->entry->type == NODE_FOLDER, size,
                          err) < 0)
        return -1;
    /* The user has asked for this folder by name, even if it is itself ignored. */
    *size = *size > prefix ? *size - prefix : 0;
    return 0;
}

/* Git refuses a .gitmodules that is a link, and a link into .git would expose the repository. */
static bool is_unsafe_link(const struct change *change)
{
    const struct tree_entry *link = change->entry;
    return change->kind != CHANGE_DELETED && link->type == NODE_LINK &&
           (!checkout_link_is_safe(link->target, (unsigned)change->depth) ||
            tree_ignore_find_git(link->target) || strcasecmp(link->name, ".gitmodules") == 0);
}

enum git_part {
    GIT_PART_HEAD = 1,
    GIT_PART_OBJECTS = 2,
    GIT_PART_REFS = 4,
};

/* Returns the parts of a git directory that the entry would be, even if letter case is ignored. */
static unsigned git_parts_of(const struct tree_entry *entry)
{
    const char *name = entry->name;
    if (strcasecmp(name, "HEAD") == 0)
        return entry->type != NODE_FOLDER || strcmp(name, "HEAD") == 0 ? GIT_PART_HEAD : 0;
    return strcasecmp(name, "objects") == 0     ? GIT_PART_OBJECTS
           : strcasecmp(name, "refs") == 0      ? GIT_PART_REFS
           : strcasecmp(name, "commondir") == 0 ? GIT_PART_OBJECTS | GIT_PART_REFS
                                                : 0;
}

/* Returns 1 if git would take the folder for a git directory. The folders above it must have been
 * checked before. */
static int is_git_dir(struct selection *selection, size_t depth, const struct digest *node,
                      struct error *err)
{
    if (selection->seen.size == depth * sizeof(struct seen_folder))
        buffer_append(&selection->seen, &(struct seen_folder){0}, sizeof(struct seen_folder));
    if (buffer_check(&selection->seen, err) < 0)
        return -1;
    struct seen_folder *seen = (struct seen_folder *)selection->seen.data + depth;
    if (digest_equal(&seen->node, node))
        return seen->is_git_dir;
    OWNED_TREE folder = {0};
    struct digest empty = tree_empty();
    if (!digest_equal(node, &empty) && tree_load(selection->patch->store, node, &folder, err) < 0)
        return -1;
    unsigned parts = 0;
    for (size_t i = 0; i < folder.count; i++)
        parts |= git_parts_of(&folder.entries[i]);
    *seen =
        (struct seen_folder){*node, parts == (GIT_PART_HEAD | GIT_PART_OBJECTS | GIT_PART_REFS)};
    return seen->is_git_dir;
}

/* A git directory need not be called .git, and its configuration can make git run any program. This
 * sets `size` to the length of the part of the path that is such a directory, or to 0. If the top
 * folder looks like one, only the names that make it so are left out. */
static int find_git_dir(struct selection *selection, const struct change *change, size_t *size,
                        struct error *err)
{
    int found = is_git_dir(selection, 0, &selection->patch->after, err);
    const struct tree_entry *first = change->depth > 0 ? change->parents[0] : change->entry;
    if (found > 0 && git_parts_of(first)) {
        *size = strlen(first->name);
        return 0;
    }
    found = found < 0 ? -1 : 0;
    *size = 0;
    for (size_t i = 0; found == 0 && i < change->depth; i++) {
        *size += (i > 0) + strlen(change->parents[i]->name);
        found = is_git_dir(selection, i + 1, &change->parents[i]->digest, err);
    }
    *size = found > 0 ? *size : 0;
    return found < 0 ? -1 : 0;
}

static int select_change(void *context, const struct change *change, struct error *err)
{
    struct selection *selection = context;
    const char *path = change->path;
    size_t size = tree_ignore_find_git(path);
    if (size == 0 && find_git_dir(selection, change, &size, err) < 0)
        return -1;
    if (size > 0)
        return leave_out(selection, path, size, "git", err);
    size = strcspn(path, "/");
    if (size == strlen(PATCH_STAGING) && strncasecmp(path, PATCH_STAGING, size) == 0)
        return leave_out(selection, path, size, SKIPPED_RESERVED, err);
    size = 0;
    if (change->kind == CHANGE_ADDED && !selection->patch->takes_ignored &&
        check_ignored(selection, change, &size, err) < 0)
        return -1;
    if (size > 0)
        return leave_out(selection, path, size, SKIPPED_IGNORED, err);
    if (is_unsafe_link(change))
        return leave_out(selection, path, strlen(path), "unsafe_link", err);
    struct patch_change chosen = {.path = path,
                                  .before = change->before,
                                  .after = change->kind == CHANGE_DELETED ? NULL : change->entry};
    if (change->entry->type == NODE_FOLDER && change->kind != CHANGE_MODIFIED)
        return leave_out(selection, path, strlen(path), "empty_folder", err);
    if (change->entry->type == NODE_FOLDER || patch_is_same(chosen.before, chosen.after))
        return leave_out(selection, path, strlen(path), "mode", err);
    return selection->visit(selection->context, &chosen, err);
}

int patch_select(const struct patch *patch, patch_visitor *visit, void *context, struct error *err)
{
    OWNED(selection_free)
    struct selection selection = {.patch = patch,
                                  .visit = visit,
                                  .context = context,
                                  .ignore = {.store = patch->store, .root = patch->state}};
    return diff_states(patch->store, &patch->before, &patch->after, select_change, &selection, err);
}
