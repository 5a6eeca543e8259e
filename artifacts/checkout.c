#include <fcntl.h>
#include <string.h>

#include "artifacts/checkout_private.h"
#include "artifacts/store_private.h"

enum {
    BATCH_ENTRIES = 256,
    MOST_EARLY_NODE_BYTES = 32 * 1024,
    /* What is worth a thread, where a file or a node counts as so many bytes more. */
    SHARED_BYTES = 128 * 1024,
    BYTES_PER_ENTRY = 8 * 1024,
};

/* An entry's place on disk, and what has been done for it ahead of its turn. */
struct spot {
    const struct tree_entry *entry;
    struct stat status; /* a mode of 0 stands for nothing there */
    bool ready;         /* the file is written, or the node loaded */
    size_t hand;
    struct tree node;
};

struct batch {
    struct walk *walk;
    int dir;
    struct buffer spots;
};

static void walk_free(struct walk *walk)
{
    buffer_free(&walk->path);
    digest_set_free(&walk->originals);
    buffer_free(&walk->places);
    buffer_free(&walk->paths);
    for (size_t i = 0; i < COUNT_OF(walk->stores); i++)
        store_close(walk->stores[i]);
}

static void batch_free(struct batch *batch)
{
    BUFFER_EACH (struct spot, spot, &batch->spots)
        tree_free(&spot->node);
    buffer_free(&batch->spots);
}

static int fill(struct walk *walk, int dir, const struct survey *survey, const struct tree *tree,
                struct error *err);

static int place_folder(struct walk *walk, int dir, struct spot *spot, const struct survey *survey,
                        struct error *err)
{
    const struct tree_entry *entry = spot->entry;
    const struct stat *found = &spot->status;
    bool reused = S_ISDIR(found->st_mode) && walk_has_right_owner(walk, found);
    if (!reused &&
        ((found->st_mode && dir_remove(dir, entry->name) < 0) ||
         mkdirat(dir, entry->name, 0700) < 0 || walk_set_owner(walk, dir, entry->name) < 0))
        return walk_unwritable(walk, err);

    /* Attributes go first, or a default ACL would spread to what is made inside. */
    struct stat status;
    OWNED_FD folder = dir_open_forced(dir, entry->name, S_IRWXU, &status);
    if (folder < 0 || (reused && dir_drop_attributes(folder) < 0))
        return walk_unwritable(walk, err);
    if ((!spot->ready && tree_load(walk->job->store, &entry->digest, &spot->node, err) < 0) ||
        fill(walk, folder, reused ? survey : NULL, &spot->node, err) < 0)
        return -1;
    tree_free(&spot->node);
    /* A folder's times are not state, so a reused one gets those of a new one. */
    if (((status.st_mode | S_IRWXU) != (S_IFDIR | entry->mode) &&
         fchmod(folder, entry->mode) < 0) ||
        (reused && futimens(folder, NULL) < 0))
        return walk_unwritable(walk, err);
    if (walk->job->seen && fstat(folder, &status) == 0)
        index_add(walk->job->seen, &status, &entry->digest);
    return 0;
}

/* An inbox holds whole states, one level down. */
static bool has_room(const struct walk *walk, size_t entries)
{
    return walk->job->usage.entries + entries <= DIR_MAX_ENTRIES + 1 &&
           walk->depth <= DIR_MAX_DEPTH + 1;
}

static int place(struct walk *walk, int dir, const struct survey *survey, struct spot *spot,
                 struct error *err)
{
    const struct tree_entry *entry = spot->entry;
    if (buffer_check(&walk->path, err) < 0)
        return -1;
    if (!has_room(walk, 1))
        return dir_too_large(err);
    walk->job->usage.entries++;
    if (entry->type == NODE_FOLDER)
        return place_folder(walk, dir, spot, survey_below(survey, entry->name), err);
    if (entry->type == NODE_LINK)
        return walk_place_link(walk, dir, entry, &spot->status, err);
    if (!spot->ready)
        return walk_place_file(walk, dir, entry, &spot->status, err);
    if (spot->hand > 0) /* its store had no watcher */
        store_tick(walk->job->store, entry->size);
    walk_count_file(walk, entry, &spot->status);
    return 0;
}

static bool can_be_early(const struct spot *spot)
{
    return spot->entry->type == NODE_FOLDER ||
           (spot->entry->type == NODE_FILE && !spot->status.st_mode);
}

/* What fails here is tried again in its turn, which says why. */
static void work_ahead(void *context, size_t number, size_t hand)
{
    const struct batch *batch = context;
    struct walk *walk = batch->walk;
    struct spot *spot = (struct spot *)batch->spots.data + number;
    const struct tree_entry *entry = spot->entry;
    struct error ignored;
    if (!can_be_early(spot) ||
        (hand > 0 && !walk->stores[hand] &&
         store_open_twin(walk->job->store, &walk->stores[hand], &ignored) < 0))
        return;
    struct store *store = hand > 0 ? walk->stores[hand] : walk->job->store;
    spot->hand = hand;
    if (entry->type == NODE_FOLDER) {
        spot->ready = object_load(store, &entry->digest, MOST_EARLY_NODE_BYTES, &spot->node.bytes,
                                  &ignored) == 0 &&
                      tree_parse(&spot->node, &ignored) == 0;
        if (!spot->ready)
            tree_free(&spot->node);
    } else {
        spot->ready = walk_write_file(walk, store, batch->dir, entry, &spot->status, &ignored) == 0;
        if (!spot->ready) /* something to remove, if it is there */
            spot->status = (struct stat){.st_mode = S_IFIFO};
    }
}

static void share_work(struct batch *batch)
{
    const struct checkout *job = batch->walk->job;
    size_t count = batch->spots.size / sizeof(struct spot);
    uint64_t bytes = 0;
    BUFFER_EACH (const struct spot, spot, &batch->spots)
        bytes += can_be_early(spot) ? spot->entry->size + BYTES_PER_ENTRY : 0;
    if (bytes >= SHARED_BYTES && has_room(batch->walk, count) && !job->links_twins &&
        !job->keeps_reserve && !job->store->pack)
        threads_share(count, work_ahead, batch);
}

/* `list` has what the folder held, and `*listed` is how far into it the walk has come. */
static int fill_batch(struct walk *walk, int dir, const struct survey *survey,
                      const struct dir_names *list, size_t *listed,
                      const struct tree_entry *entries, size_t count, struct error *err)
{
    OWNED(batch_free) struct batch batch = {walk, .dir = dir};
    for (size_t i = 0; i < count; i++) {
        struct spot spot = {.entry = &entries[i]};
        int order = 1;
        while (*listed < list->count && (order = strcmp(list->names[*listed], entries[i].name)) < 0)
            ++*listed;
        if (order == 0 && survey_stat(survey, (*listed)++, dir, entries[i].name, &spot.status) < 0)
            return walk_unwritable(walk, err);
        buffer_append(&batch.spots, &spot, sizeof spot);
    }
    if (buffer_check(&batch.spots, err) < 0)
        return -1;
    share_work(&batch);
    BUFFER_EACH (struct spot, spot, &batch.spots) {
        size_t mark = buffer_push_name(&walk->path, spot->entry->name);
        if (place(walk, dir, survey, spot, err) < 0)
            return -1;
        buffer_truncate(&walk->path, mark);
    }
    return 0;
}

static int remove_strays(const struct walk *walk, int dir, const struct dir_names *list,
                         const struct tree *tree, struct error *err)
{
    for (size_t i = 0, j = 0; i < list->count; i++) {
        int order = 1;
        while (j < tree->count && (order = strcmp(tree->entries[j].name, list->names[i])) < 0)
            j++;
        j += order == 0;
        if (order != 0 && dir_remove(dir, list->names[i]) < 0)
            return walk_unwritable(walk, err);
    }
    return 0;
}

static int fill(struct walk *walk, int dir, const struct survey *survey, const struct tree *tree,
                struct error *err)
{
    OWNED(dir_names_free) struct dir_names own = {0};
    const struct dir_names *list = survey_names(survey) ?: &own;
    if (list == &own && dir_list(dir, &own, err) < 0)
        return error_wrap(err, "%s", walk->path.size ? walk->path.data : ".");
    if (remove_strays(walk, dir, list, tree, err) < 0)
        return -1;

    walk->depth++;
    for (size_t at = 0, listed = 0; at < tree->count; at += BATCH_ENTRIES) {
        size_t count = tree->count - at < BATCH_ENTRIES ? tree->count - at : BATCH_ENTRIES;
        if (fill_batch(walk, dir, survey, list, &listed, tree->entries + at, count, err) < 0)
            return -1;
    }
    walk->depth--;
    return 0;
}

int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err)
{
    OWNED(walk_free) struct walk walk = {checkout, .top = dir};
    OWNED_TREE tree = {0};
    if (tree_load(checkout->store, root, &tree, err) < 0)
        return -1;
    return fill(&walk, dir, checkout->survey, &tree, err);
}

int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err)
{
    OWNED(walk_free) struct walk walk = {checkout, .top = dir};
    struct tree_entry only = *entry;
    return fill(&walk, dir, NULL, &(struct tree){.entries = &only, .count = 1}, err);
}
