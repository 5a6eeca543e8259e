#include "artifacts/patch/tree_merge.h"

#include <string.h>

#include "artifacts/git/tree_ignore.h"
#include "artifacts/patch/selection.h"
#include "artifacts/patch/text_merge.h"
#include "artifacts/tree/diff.h"
#include "artifacts/tree/tree_overlay.h"
#include "base/os/dir.h"

enum side {
    BASE,
    OURS,
    THEIRS,
    SIDES,
};

/* Holds what each side has under one name, or NULL. */
struct versions {
    const struct tree_entry *of[SIDES];
};

struct merger {
    struct tree_merge *job;
    struct tree_ignore ignore[2]; /* by our rules, and by theirs */
    struct buffer path;
    unsigned depth;
    uint64_t entries;
};

void tree_merge_free(struct tree_merge *merge)
{
    skipped_free(&merge->conflicts);
    skipped_free(&merge->kept);
}

static void merger_free(struct merger *merger)
{
    for (size_t i = 0; i < COUNT_OF(merger->ignore); i++)
        tree_ignore_free(&merger->ignore[i]);
    buffer_free(&merger->path);
}

/* The functions that follow put their result in an entry, whose type is 0 if the name is to go. */
static int take(const struct tree_entry *entry, struct tree_entry *result)
{
    *result = entry ? *entry : (struct tree_entry){0};
    return 0;
}

/* Returns 1 if either side's rules ignore the current path, and neither side tracks it. */
static int is_ignored(struct merger *merger, struct error *err)
{
    const char *path = merger->path.data;
    size_t sizes[COUNT_OF(merger->ignore)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (tree_ignore_check(&merger->ignore[i], path, false, &sizes[i], err) < 0)
            return -1;
    int tracked = sizes[0] + sizes[1] == 0;
    for (size_t i = 0; !tracked && i < COUNT_OF(sizes); i++)
        tracked = tree_ignore_may_be_tracked(&merger->ignore[i], path, err);
    return tracked < 0 ? -1 : !tracked;
}

static int conflict(struct merger *merger, const struct versions *all, const char *reason,
                    struct tree_entry *result, struct error *err)
{
    struct tree_merge *job = merger->job;
    int ignored = is_ignored(merger, err);
    if (ignored < 0)
        return -1;
    skipped_add(ignored ? &job->kept : &job->conflicts, merger->path.data,
                ignored ? SKIPPED_IGNORED : reason);
    return take(all->of[job->conflicts_keep_base ? BASE : OURS], result);
}

/* Each bit takes the value of the side that changed it. */
static unsigned merge_modes(const struct versions *all)
{
    unsigned base = (all->of[BASE] ?: all->of[THEIRS])->mode;
    return base ^ ((base ^ all->of[OURS]->mode) | (base ^ all->of[THEIRS]->mode));
}

/* Returns 1 after setting the result's content, or 0 after setting `reason`. */
static int merge_content(struct merger *merger, const struct versions *all,
                         struct tree_entry *result, const char **reason, struct error *err)
{
    struct store *store = merger->job->store;
    OWNED_BUFFER base = {0};
    OWNED_BUFFER ours = {0};
    OWNED_BUFFER theirs = {0};
    OWNED_BUFFER merged = {0};
    struct buffer *contents[] = {&base, &ours, &theirs};
    for (enum side side = 0; side < SIDES; side++) {
        *reason = "both changed it, and it is too large to merge";
        if (all->of[side]->size > TEXT_MAX_BYTES)
            return 0;
        if (object_load(store, &all->of[side]->digest, TEXT_MAX_BYTES, contents[side], err) < 0)
            return error_wrap(err, "%s", merger->path.data);
        *reason = "both changed it, and it is binary";
        if (!text_merge_is_text(contents[side]))
            return 0;
    }
    *reason = "both changed the same lines";
    struct object object;
    int is_clean = text_merge(&base, &ours, &theirs, &merged, err);
    if (is_clean <= 0)
        return is_clean;
    if (object_put(store, buffer_text(&merged), merged.size, &object, err) < 0)
        return -1;
    result->digest = object.digest;
    result->size = object.size;
    return 1;
}

static int merge_files(struct merger *merger, const struct versions *all, struct tree_entry *result,
                       struct error *err)
{
    const struct digest *base = &all->of[BASE]->digest;
    const struct digest *ours = &all->of[OURS]->digest;
    const struct digest *theirs = &all->of[THEIRS]->digest;
    bool keeps_ours = digest_equal(ours, theirs) || digest_equal(base, theirs);
    *result = *all->of[!keeps_ours && digest_equal(base, ours) ? THEIRS : OURS];
    result->mode = merge_modes(all);
    if (keeps_ours)
        return 0;

    /* A build's output keeps its time, or it would seem as new as the merged sources. */
    int ignored = is_ignored(merger, err);
    const char *reason = NULL;
    if (ignored < 0)
        return -1;
    if (!ignored)
        result->mtime = merger->job->now;
    if (digest_equal(base, ours))
        return 0;
    int is_clean = ignored ? 0 : merge_content(merger, all, result, &reason, err);
    return is_clean < 0 ? -1 : is_clean ? 0 : conflict(merger, all, reason, result, err);
}

/* Merges the files and links that the sides have under one name. */
static int merge_leaves(struct merger *merger, const struct versions *all,
                        struct tree_entry *result, struct error *err)
{
    const struct tree_entry *base = all->of[BASE];
    const struct tree_entry *ours = all->of[OURS];
    const struct tree_entry *theirs = all->of[THEIRS];
    if (base && ours && theirs && base->type == NODE_FILE && ours->type == NODE_FILE &&
        theirs->type == NODE_FILE)
        return merge_files(merger, all, result, err);
    if (patch_is_same(ours, theirs) || patch_is_same(base, theirs))
        return take(ours, result);
    if (patch_is_same(base, ours))
        return take(theirs, result);
    /* Git merges two new files as if both had started from an empty file. */
    if (!base && ours && theirs && ours->type == NODE_FILE && theirs->type == NODE_FILE &&
        patch_is_executable(ours) == patch_is_executable(theirs) && !(ours->size && theirs->size))
        return take(ours->size ? ours : theirs, result);
    return conflict(merger, all,
                    !base            ? "both added it, with different content or modes"
                    : ours && theirs ? "both changed it, and it is a link on one side"
                                     : "one changed it, and the other deleted it",
                    result, err);
}

static int merge_nodes(struct merger *merger, const struct versions *folders, struct digest *merged,
                       struct error *err);

static bool is_same_folder(const struct tree_entry *a, const struct tree_entry *b)
{
    return a && b ? tree_entry_is_same(a, b) : a == b;
}

/* Merges the folders that the sides have under one name. A folder that one side deleted stays only
 * if the other side has put something in it. */
static int merge_folders(struct merger *merger, const struct versions *all,
                         struct tree_entry *result, struct error *err)
{
    const struct tree_entry *base = all->of[BASE];
    const struct tree_entry *ours = all->of[OURS];
    const struct tree_entry *theirs = all->of[THEIRS];
    if (is_same_folder(ours, theirs) || is_same_folder(base, theirs))
        return take(ours, result);
    if (is_same_folder(base, ours) && !(ours && theirs))
        return take(theirs, result);
    *result = *(ours ?: theirs);
    if (ours && theirs)
        result->mode = merge_modes(all);
    struct digest empty = tree_empty();
    if (merge_nodes(merger, all, &result->digest, err) < 0)
        return -1;
    return base && !(ours && theirs) && digest_equal(&result->digest, &empty) ? take(NULL, result)
                                                                              : 0;
}

static int stop_at_change(void *context, const struct change *change, struct error *err)
{
    return DIFF_STOP;
}

/* Returns 1 if two versions of a .git differ in more than their files' times. */
static int differs(struct store *store, const struct tree_entry *a, const struct tree_entry *b,
                   struct error *err)
{
    if (a && b && a->type == NODE_FOLDER && b->type == NODE_FOLDER)
        return diff_states(store, &a->digest, &b->digest, stop_at_change, NULL, err);
    return !patch_is_same(a, b);
}

/* A mixture of two repositories' files could be one that git cannot read. */
static int merge_git(struct merger *merger, const struct versions *all, struct tree_entry *result,
                     struct error *err)
{
    struct store *store = merger->job->store;
    int they_changed = differs(store, all->of[BASE], all->of[THEIRS], err);
    int we_changed = they_changed > 0 ? differs(store, all->of[BASE], all->of[OURS], err) : 0;
    int disagree = we_changed > 0 ? differs(store, all->of[OURS], all->of[THEIRS], err) : 0;
    if (they_changed < 0 || we_changed < 0 || disagree < 0)
        return -1;
    if (disagree)
        skipped_add(&merger->job->kept, merger->path.data, "git");
    return take(all->of[they_changed && !we_changed ? THEIRS : OURS], result);
}

static int merge_name(struct merger *merger, const char *name, const struct versions *all,
                      struct tree_entry *result, struct error *err)
{
    if (buffer_check(&merger->path, err) < 0)
        return -1;
    if (++merger->entries > (uint64_t)SIDES * DIR_MAX_ENTRIES)
        return dir_too_large(err);
    if (strcmp(name, ".git") == 0)
        return merge_git(merger, all, result, err);
    struct versions leaves = {0};
    struct versions folders = {0};
    for (enum side side = 0; side < SIDES; side++)
        if (all->of[side])
            (all->of[side]->type == NODE_FOLDER ? &folders : &leaves)->of[side] = all->of[side];
    struct tree_entry folder;
    if (merge_leaves(merger, &leaves, result, err) < 0 ||
        merge_folders(merger, &folders, &folder, err) < 0)
        return -1;
    struct digest empty = tree_empty();
    if (!folder.type || (result->type && digest_equal(&folder.digest, &empty)))
        return 0;
    if (!result->type)
        return take(&folder, result);
    return conflict(merger, all, "it is a folder on one side, and not on the other", result, err);
}

struct side_nodes {
    struct tree of[SIDES];
    size_t next[SIDES];
};

static void side_nodes_free(struct side_nodes *nodes)
{
    for (enum side side = 0; side < SIDES; side++)
        tree_free(&nodes->of[side]);
}

/* Moves past the first name that any side has left, and returns that name or NULL. */
static const char *take_next(struct side_nodes *nodes, struct versions *all)
{
    const struct tree_entry *first = NULL;
    for (enum side side = 0; side < SIDES; side++) {
        const struct tree *node = &nodes->of[side];
        all->of[side] = nodes->next[side] < node->count ? &node->entries[nodes->next[side]] : NULL;
        if (all->of[side] && (!first || tree_compare_entries(all->of[side], first) < 0))
            first = all->of[side];
    }
    for (enum side side = 0; side < SIDES; side++)
        if (all->of[side] && tree_compare_entries(all->of[side], first) == 0)
            nodes->next[side]++;
        else
            all->of[side] = NULL;
    return first ? first->name : NULL;
}

static int merge_nodes(struct merger *merger, const struct versions *folders, struct digest *merged,
                       struct error *err)
{
    struct store *store = merger->job->store;
    OWNED(side_nodes_free) struct side_nodes nodes = {0};
    OWNED_BUFFER node = {0};
    if (merger->depth++ > DIR_MAX_DEPTH)
        return dir_too_large(err);
    for (enum side side = 0; side < SIDES; side++)
        if (folders->of[side] &&
            tree_load(store, &folders->of[side]->digest, &nodes.of[side], err) < 0)
            return -1;
    tree_start(&node);
    struct versions all;
    for (const char *name; (name = take_next(&nodes, &all));) {
        struct tree_entry result = {0};
        size_t mark = buffer_push_name(&merger->path, name);
        if (merge_name(merger, name, &all, &result, err) < 0)
            return -1;
        buffer_truncate(&merger->path, mark);
        if (result.type)
            tree_add(&node, &result);
    }
    merger->depth--;
    return tree_save(store, &node, merged, err);
}

int tree_merge_run(struct tree_merge *merge, struct error *err)
{
    OWNED(merger_free)
    struct merger merger = {.job = merge,
                            .ignore = {{.store = merge->store, .root = merge->ours},
                                       {.store = merge->store, .root = merge->theirs}}};
    struct tree_entry tops[] = {
        {.digest = merge->base}, {.digest = merge->ours}, {.digest = merge->theirs}};
    if (merge_nodes(&merger, &(struct versions){{&tops[BASE], &tops[OURS], &tops[THEIRS]}},
                    &merge->merged, err) < 0)
        return -1;
    return tree_check_limits(merge->store, &merge->merged, err);
}
