/* Decides what applying a change would do to each path of the user's folder. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "artifacts/git/repository.h"
#include "artifacts/patch/apply.h"
#include "artifacts/patch/text_merge.h"
#include "artifacts/store/store_detect.h"
#include "base/os/dir.h"

struct planner {
    const struct patch *patch;
    struct user_folder *folder;
    struct apply_plan *plan;
    bool may_lack_modes;
    struct digest_set deleted; /* has the hashed path of each file or link that is to be deleted */
};

void apply_plan_free(struct apply_plan *plan)
{
    BUFFER_EACH (struct apply_step, step, &plan->steps) {
        free(step->path);
        free((char *)step->found.target);
        free((char *)step->wanted.target);
        buffer_free(&step->merged);
    }
    buffer_free(&plan->steps);
    skipped_free(&plan->conflicts);
}

const char *apply_action_name(enum apply_action action)
{
    static const char *const names[] = {"added", "modified", "merged", "deleted", "unchanged"};
    return names[action];
}

/* Looks upwards from an absolute path, which it shortens. A work tree ends the search, because
 * people keep linked work trees inside a bare repository. */
static bool is_in_git_dir(char *path)
{
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        OWNED_FD dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (gitrepo_is_git_dir(dir))
            return true;
        if (gitrepo_is_work_tree(dir))
            break;
    }
    return false;
}

int apply_open(const char *path, struct user_folder *folder, struct error *err)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real || (folder->top = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, errno, "cannot open the folder %s", path);
    if (store_detect_above(folder->own, real, path, err) < 0)
        return err->kind != ERROR_REFUSED
                   ? -1
                   : error_set(err, ERROR_REFUSED,
                               "%s is in an Outseal store; name a folder outside it", path);
    if (user_folder_judge(folder->own, folder->top) != FOUND_ENTRY || strstr(real, "/.git/") ||
        is_in_git_dir(real))
        return error_set(err, ERROR_REFUSED, "%s is in a git directory; name the work tree", path);
    flock(folder->top, LOCK_EX); /* Some network file systems cannot lock a folder. */
    return 0;
}

static bool copy_entry(const struct tree_entry *from, struct tree_entry *to)
{
    if (!from)
        return true;
    *to = (struct tree_entry){.type = from->type, .mode = from->mode, .digest = from->digest};
    return from->type != NODE_LINK || (to->target = strdup(from->target));
}

/* Returns the new step, or NULL. */
static struct apply_step *add_step(struct planner *planner, enum apply_action action,
                                   const char *path, const struct tree_entry *found,
                                   const struct tree_entry *wanted, struct error *err)
{
    struct digest key = digest_of_text(path);
    struct apply_step *step = buffer_extend(&planner->plan->steps, sizeof *step);
    if (step)
        *step = (struct apply_step){.action = action, .path = strdup(path)};
    if (step && step->path && copy_entry(found, &step->found) && copy_entry(wanted, &step->wanted))
        return action == APPLY_DELETE && digest_set_add(&planner->deleted, &key, err) < 0 ? NULL
                                                                                          : step;
    error_note_out_of_memory();
    error_record(err, ERROR_SYSTEM, "out of memory");
    return NULL;
}

static int conflict(struct planner *planner, const char *path, const char *reason)
{
    skipped_add(&planner->plan->conflicts, path, reason);
    return 0;
}

/* Returns 1 if the change's second tree has a file or a link at the start of the path. */
static int ends_with_leaf(const struct patch *patch, const char *path, size_t size,
                          struct error *err)
{
    struct tree_item item;
    OWNED_MEMORY char *start = strndup(path, size);
    if (!start)
        return error_memory(err);
    if (tree_lookup(patch->store, &patch->after, start, &item, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    return item.entry.type != NODE_FOLDER;
}

static bool is_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

/* Returns 1 if merging the change into `text` is clean and gives `expected`. */
static int merges_to(const struct buffer *before, const struct buffer *text,
                     const struct buffer *after, const struct buffer *expected, struct error *err)
{
    OWNED_BUFFER merged = {0};
    int is_clean = text_merge(before, text, after, &merged, err);
    return is_clean > 0 ? is_equal(&merged, expected) : is_clean;
}

/* Among equal lines, a text does not always show whether it has a change already. This returns 1 if
 * a merge that turns `own` into the different text `merged` is free of that doubt:
 *  - `own` must not be a possible result of the change, or the change might be made twice.
 *  - Merging again must leave `merged` as it is, so that an attempt after an interruption knows
 *    that the file is done. */
static int is_unambiguous(const struct buffer *before, const struct buffer *own,
                          const struct buffer *after, const struct buffer *merged,
                          struct error *err)
{
    OWNED_BUFFER undone = {0};
    int may_be_result = text_merge(after, own, before, &undone, err);
    if (may_be_result > 0)
        may_be_result = merges_to(before, &undone, after, own, err);
    if (may_be_result != 0)
        return may_be_result < 0 ? -1 : 0;
    return merges_to(before, merged, after, merged, err);
}

/* Plans for a file that both the user and the change have edited. */
static int plan_merge(struct planner *planner, const struct patch_change *change,
                      const struct tree_entry *own, const struct buffer *content, struct error *err)
{
    const struct tree_entry *before = change->before;
    const struct tree_entry *after = change->after;
    struct tree_entry wanted = digest_equal(&own->digest, &before->digest) ? *after : *own;
    wanted.mode =
        patch_is_executable(before) == patch_is_executable(after) ? own->mode : after->mode;
    OWNED_BUFFER merged = {0};
    bool merges = !digest_equal(&wanted.digest, &after->digest) &&
                  !digest_equal(&before->digest, &after->digest);
    if (merges) {
        OWNED_BUFFER old = {0};
        OWNED_BUFFER new = {0};
        struct store *store = planner->patch->store;
        if (own->size > TEXT_MAX_BYTES || before->size > TEXT_MAX_BYTES ||
            after->size > TEXT_MAX_BYTES)
            return conflict(planner, change->path, "both changed it, and it is too large to merge");
        if (object_load(store, &before->digest, TEXT_MAX_BYTES, &old, err) < 0 ||
            object_load(store, &after->digest, TEXT_MAX_BYTES, &new, err) < 0)
            return -1;
        if (!text_merge_is_text(&old) || !text_merge_is_text(content) || !text_merge_is_text(&new))
            return conflict(planner, change->path, "both changed it, and it is binary");
        int is_clean = text_merge(&old, content, &new, &merged, err);
        if (is_clean <= 0)
            return is_clean < 0 ? -1
                                : conflict(planner, change->path, "both changed the same lines");
        int is_certain =
            is_equal(&merged, content) ? 1 : is_unambiguous(&old, content, &new, &merged, err);
        if (is_certain <= 0)
            return is_certain < 0 ? -1
                                  : conflict(planner, change->path,
                                             "both changed it among repeated lines, which hide "
                                             "whether it has the change already");
        wanted.digest = digest_of(buffer_text(&merged), merged.size);
    }
    enum apply_action action = patch_is_same(&wanted, own) ? APPLY_NOTHING
                               : merges                    ? APPLY_MERGE
                                                           : APPLY_MODIFY;
    struct apply_step *step = add_step(planner, action, change->path, own, &wanted, err);
    if (step && action == APPLY_MERGE) {
        step->merged = merged;
        merged = (struct buffer){0};
    }
    return step ? 0 : -1;
}

static bool is_file(const struct tree_entry *entry)
{
    return entry && entry->type == NODE_FILE;
}

/* Returns whether the user's file or link is one of the change's two versions. A file system that
 * lacks modes must not make an untouched file look edited. If both versions are files, plan_merge
 * deals with the mode. */
static bool is_version(const struct planner *planner, const struct patch_change *change,
                       const struct tree_entry *own, const struct tree_entry *version)
{
    bool ignores_mode = planner->may_lack_modes && is_file(own) && is_file(version) &&
                        !(is_file(change->before) && is_file(change->after));
    return ignores_mode ? digest_equal(&own->digest, &version->digest)
                        : patch_is_same(own, version);
}

/* `own` is what the user has at the path, or NULL. */
static int plan_entry(struct planner *planner, const struct patch_change *change,
                      const struct tree_entry *own, const struct buffer *content, struct error *err)
{
    const struct tree_entry *before = change->before;
    const struct tree_entry *after = change->after;
    /* Whether a folder can give way is known only once the deletions inside it are planned. */
    bool is_folder = own && own->type == NODE_FOLDER;
    const struct tree_entry *leaf = is_folder ? NULL : own;
    enum apply_action action = is_version(planner, change, leaf, after) ? APPLY_NOTHING
                               : !after                                 ? APPLY_DELETE
                               : before                                 ? APPLY_MODIFY
                                                                        : APPLY_ADD;
    if (action == APPLY_NOTHING || is_version(planner, change, leaf, before))
        return add_step(planner, action, change->path, own, after, err) ? 0 : -1;
    if (!before)
        return conflict(planner, change->path, "it is new, and the folder has another version");
    if (!after)
        return conflict(planner, change->path,
                        "it is to be deleted, and the folder has edits to it");
    if (!leaf)
        return conflict(planner, change->path, "it is to be changed, and the folder lacks it");
    if (leaf->type != NODE_FILE || before->type != NODE_FILE || after->type != NODE_FILE)
        return conflict(planner, change->path, "both changed it, and it is a link on one side");
    return plan_merge(planner, change, leaf, content, err);
}

static int plan_change(void *context, const struct patch_change *change, struct error *err)
{
    static const char *const obstacles[] = {
        [FOUND_SPECIAL] = "the folder has a special file there",
        [FOUND_NO_FOLDER] = "a link or a file is in the place of one of its folders",
        [FOUND_OTHER_CASE] =
            "the file system takes its name for another, such as in other letter case",
        [FOUND_STORE] = "it is in an Outseal store",
        [FOUND_GIT_DIR] = "it is in a git directory",
        [FOUND_OTHER_MOUNT] = "it is on another file system",
    };
    struct planner *planner = context;
    OWNED_FOUND_PATH found = {.parent = -1};
    OWNED_BUFFER content = {0};
    if (user_folder_find(planner->folder, change->path, false, &found, &content, err) < 0)
        return error_wrap(err, "%s", change->path);
    if (found.kind == FOUND_NO_FOLDER) {
        /* The change may delete that obstacle. A path that is to be deleted is gone already if the
         * obstacle is a file, or is a link that the change itself has put in a folder's place. */
        struct digest key = digest_of(change->path, found.size);
        int is_expected = change->after ? digest_set_has(&planner->deleted, &key)
                          : S_ISREG(found.status.st_mode)
                              ? 1
                              : ends_with_leaf(planner->patch, change->path, found.size, err);
        if (is_expected < 0)
            return -1;
        found.kind = is_expected ? FOUND_NOTHING : found.kind;
    }
    if (found.kind != FOUND_NOTHING && found.kind != FOUND_ENTRY)
        return conflict(planner, change->path, obstacles[found.kind]);
    return plan_entry(planner, change, found.kind == FOUND_ENTRY ? &found.item.entry : NULL,
                      &content, err);
}

/* Returns 1 if the plan deletes everything but folders from the folder at `path`. */
static int is_emptied(const struct planner *planner, int parent, const char *name,
                      struct buffer *path, struct error *err)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    OWNED_FD dir = dir_open(parent, name);
    if (dir < 0 || path->size > PATH_MAX)
        return 0;
    int result = dir_list(dir, &list, err) < 0 ? -1 : 1;
    for (size_t i = 0; result > 0 && i < list.count; i++) {
        size_t mark = buffer_push_name(path, list.names[i]);
        struct digest key = digest_of_text(buffer_text(path));
        if (!digest_set_has(&planner->deleted, &key))
            result = is_emptied(planner, dir, list.names[i], path, err);
        buffer_truncate(path, mark);
    }
    return buffer_check(path, err) < 0 ? -1 : result;
}

static int check_replaced_folder(struct planner *planner, const struct apply_step *step,
                                 struct error *err)
{
    OWNED_FOUND_PATH found = {.parent = -1};
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s", step->path);
    int emptied = user_folder_find(planner->folder, step->path, false, &found, NULL, err) < 0
                      ? -1
                      : is_emptied(planner, found.parent, found.item.name, &path, err);
    if (emptied == 0)
        conflict(planner, step->path, "a folder with other files is in its place");
    return emptied < 0 ? error_wrap(err, "%s", step->path) : 0;
}

int apply_make_plan(const struct patch *patch, struct user_folder *folder, struct apply_plan *plan,
                    struct error *err)
{
    struct planner planner = {.patch = patch,
                              .folder = folder,
                              .plan = plan,
                              .may_lack_modes = user_folder_may_lack_modes(folder)};
    int result = patch_select(patch, plan_change, &planner, err);
    BUFFER_EACH (const struct apply_step, step, &plan->steps)
        if (result == 0 && step->action == APPLY_ADD && step->found.type == NODE_FOLDER)
            result = check_replaced_folder(&planner, step, err);
    digest_set_free(&planner.deleted);
    return result;
}
