#include "artifacts/patch/selection.h"

#include <string.h>

#include "artifacts/git/tree_ignore.h"
#include "artifacts/tree/diff.h"
#include "artifacts/worktree/checkout.h"

struct selection {
    const struct patch *patch;
    patch_visitor *visit;
    void *context;
    struct tree_ignore ignore;
    struct buffer last_left_out;
};

static void selection_free(struct selection *selection)
{
    tree_ignore_free(&selection->ignore);
    buffer_free(&selection->last_left_out);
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

static int select_change(void *context, const struct change *change, struct error *err)
{
    struct selection *selection = context;
    const char *path = change->path;
    size_t size = tree_ignore_find_git(path);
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
