#include <fcntl.h>
#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"
#include "artifacts/worktree/checkout_private.h"

enum {
    BATCH_ENTRIES = 1024,
    SLICE_ENTRIES = 256,
    /* What is worth a thread, where a file or a node counts as so many bytes more. */
    SHARED_BYTES = 128 * 1024,
    BYTES_PER_ENTRY = 8 * 1024,
    MOST_SHARED_DEPTH = 16, /* each such level takes more of the stack */
};

/* An entry's place on disk, and what has been done for it ahead of its turn. */
struct spot {
    const struct tree_entry *entry;
    bool listed;
    int unreadable;     /* the errno */
    struct stat status; /* a mode of 0 stands for nothing there */

    bool placed; /* with all beneath it */
    size_t hand;
    struct dir_usage usage;
    struct stat_cache seen;
    struct skipped unsafe;
};

struct batch {
    struct walk *walk;
    int dir;
    struct buffer spots;
    struct error *err;
    atomic_bool failed;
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
    BUFFER_EACH (struct spot, spot, &batch->spots) {
        stat_cache_free(&spot->seen);
        skipped_free(&spot->unsafe);
    }
    buffer_free(&batch->spots);
}

static int fill(struct walk *walk, int dir, const struct tree *tree, bool same_names,
                struct error *err);

static int place_folder(struct walk *walk, int dir, const struct spot *spot, struct error *err)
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
    struct digest was;
    bool same_names = reused && walk->job->known &&
                      stat_cache_find(walk->job->known, found, &was) &&
                      digest_equal(&was, &entry->digest);
    OWNED_TREE node = {0};
    if (tree_load(walk->job->store, &entry->digest, &node, err) < 0 ||
        fill(walk, folder, &node, same_names, err) < 0)
        return -1;
    /* A folder's times are not state, so a reused one gets those of a new one. */
    if (((status.st_mode | S_IRWXU) != (S_IFDIR | entry->mode) &&
         fchmod(folder, entry->mode) < 0) ||
        (reused && !walk->job->keeps_times && futimens(folder, NULL) < 0))
        return walk_unwritable(walk, err);
    if (fstat(folder, &status) < 0)
        return walk_unwritable(walk, err);
    walk->job->usage.occupied += dir_occupied(&status);
    if (walk->job->seen)
        stat_cache_add(walk->job->seen, &status, &entry->digest);
    return 0;
}

static int place(struct walk *walk, int dir, struct spot *spot, struct error *err)
{
    const struct tree_entry *entry = spot->entry;
    size_t mark = buffer_push_name(&walk->path, entry->name);
    if (buffer_check(&walk->path, err) < 0)
        return -1;
    /* An inbox holds whole states, one level down. */
    if ((*walk->entries)++ > DIR_MAX_ENTRIES || walk->depth > DIR_MAX_DEPTH + 1)
        return dir_too_large(err);
    if (store_check_interrupt(walk->job->store, err) < 0)
        return -1;
    if ((errno = spot->unreadable))
        return walk_unwritable(walk, err);
    walk->job->usage.entries++;
    int result = entry->type == NODE_FOLDER ? place_folder(walk, dir, spot, err)
                 : entry->type == NODE_LINK ? walk_place_link(walk, dir, entry, &spot->status, err)
                                            : walk_place_file(walk, dir, entry, &spot->status, err);
    buffer_truncate(&walk->path, mark);
    return result;
}

/* By a walk of its own, whose findings wait in the spot. */
static void place_ahead(struct batch *batch, struct store *store, struct spot *spot)
{
    const struct walk *walk = batch->walk;
    struct stat_cache known = stat_cache_borrow(walk->job->known);
    struct checkout job = {store,
                           walk->job->owner,
                           &known,
                           .seen = walk->job->seen ? &spot->seen : NULL,
                           .unsafe = walk->job->unsafe ? &spot->unsafe : NULL,
                           .keeps_times = walk->job->keeps_times,
                           .never_forks = walk->job->never_forks};
    OWNED(walk_free) struct walk branch = {&job, walk->entries, .depth = walk->depth};
    buffer_append(&branch.path, walk->path.data, walk->path.size);
    struct error failure;
    spot->placed = place(&branch, batch->dir, spot, &failure) == 0;
    spot->usage = job.usage;
    if (!spot->placed && !atomic_exchange(&batch->failed, true))
        *batch->err = failure;
}

static void take_over(struct checkout *job, const struct spot *spot)
{
    if (spot->hand > 0) /* its store had no watcher */
        store_tick(job->store, spot->usage.bytes);
    job->usage.bytes += spot->usage.bytes;
    job->usage.entries += spot->usage.entries;
    job->usage.occupied += spot->usage.occupied;
    if (job->seen)
        stat_cache_append(job->seen, &spot->seen);
    if (job->unsafe)
        skipped_append(job->unsafe, &spot->unsafe);
}

static bool can_be_early(const struct spot *spot)
{
    return spot->entry->type == NODE_FOLDER || !spot->status.st_mode;
}

static void work_ahead(void *context, size_t number, size_t hand)
{
    struct batch *batch = context;
    struct walk *walk = batch->walk;
    struct spot *spot = (struct spot *)batch->spots.data + number;
    struct error ignored;
    if (!can_be_early(spot) || batch->failed ||
        (hand > 0 && !walk->stores[hand] &&
         store_open_twin(walk->job->store, &walk->stores[hand], &ignored) < 0))
        return;
    struct store *store = hand > 0 ? walk->stores[hand] : walk->job->store;
    spot->hand = hand;
    place_ahead(batch, store, spot);
}

static int share_work(struct batch *batch)
{
    const struct checkout *job = batch->walk->job;
    uint64_t bytes = 0;
    BUFFER_EACH (const struct spot, spot, &batch->spots)
        bytes += can_be_early(spot) ? spot->entry->size + BYTES_PER_ENTRY : 0;
    if (bytes < SHARED_BYTES || batch->walk->depth > MOST_SHARED_DEPTH || job->links_twins ||
        job->keeps_reserve || job->store->source_only || !stat_cache_lend(job->known))
        return 0;
    if (content_flush(job->store, batch->err) < 0) /* a twin sees nothing that is staged */
        return -1;
    threads_share(batch->spots.size / sizeof(struct spot), work_ahead, batch);
    return batch->failed ? -1 : 0;
}

static void look_at_slice(void *context, size_t slice, size_t hand)
{
    const struct batch *batch = context;
    struct spot *spots = (struct spot *)batch->spots.data;
    size_t count = batch->spots.size / sizeof *spots;
    for (size_t i = slice * SLICE_ENTRIES; i < count && i / SLICE_ENTRIES == slice; i++)
        if (spots[i].listed &&
            fstatat(batch->dir, spots[i].entry->name, &spots[i].status, AT_SYMLINK_NOFOLLOW) < 0)
            spots[i].unreadable = errno;
}

/* `list` has what the folder held, or is NULL if that was just the tree's names. */
static int fill_batch(struct walk *walk, int dir, const struct dir_names *list,
                      const struct tree_entry *entries, size_t count, struct error *err)
{
    OWNED(batch_free) struct batch batch = {walk, dir, .err = err};
    struct spot *spots = buffer_extend(&batch.spots, count * sizeof *spots);
    if (!spots)
        return error_memory(err);
    for (size_t i = 0; i < count; i++)
        spots[i] = (struct spot){&entries[i],
                                 .listed = !list || dir_names_find(list, entries[i].name) >= 0};
    if (!list || list->count > 0)
        threads_share((count + SLICE_ENTRIES - 1) / SLICE_ENTRIES, look_at_slice, &batch);
    if (share_work(&batch) < 0)
        return -1;
    BUFFER_EACH (struct spot, spot, &batch.spots) {
        if (spot->placed)
            take_over(walk->job, spot);
        else if (place(walk, dir, spot, err) < 0)
            return -1;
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

static int fill(struct walk *walk, int dir, const struct tree *tree, bool same_names,
                struct error *err)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    if (!same_names && dir_list(dir, &list, err) < 0)
        return error_wrap(err, "%s", walk->path.size ? walk->path.data : ".");
    if (remove_strays(walk, dir, &list, tree, err) < 0)
        return -1;

    walk->depth++;
    for (size_t at = 0; at < tree->count; at += BATCH_ENTRIES) {
        size_t count = tree->count - at < BATCH_ENTRIES ? tree->count - at : BATCH_ENTRIES;
        if (fill_batch(walk, dir, same_names ? NULL : &list, tree->entries + at, count, err) < 0)
            return -1;
    }
    walk->depth--;
    return 0;
}

int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err)
{
    atomic_uint_least64_t entries = checkout->usage.entries;
    OWNED(walk_free) struct walk walk = {checkout, &entries, .top = dir};
    OWNED_TREE tree = {0};
    if (tree_load(checkout->store, root, &tree, err) < 0)
        return -1;
    return fill(&walk, dir, &tree, false, err);
}

int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err)
{
    atomic_uint_least64_t entries = checkout->usage.entries;
    OWNED(walk_free) struct walk walk = {checkout, &entries, .top = dir};
    struct tree_entry only = *entry;
    return fill(&walk, dir, &(struct tree){.entries = &only, .count = 1}, false, err);
}
