/* Walks a stored tree and a folder on disk side by side, and makes the folder match. Large batches
 * of entries are shared among threads. checkout.h describes the guarantees. */
#include <fcntl.h>
#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"
#include "artifacts/worktree/checkout_private.h"

enum {
    BATCH_ENTRIES = 1024,
    SLICE_ENTRIES = 256,
    /* A batch is shared among threads if it has this many bytes, where each entry counts as
     * BYTES_PER_ENTRY more than its size. */
    SHARED_BYTES = 128 * 1024,
    BYTES_PER_ENTRY = 8 * 1024,
    MAX_SHARED_DEPTH = 16, /* each such level takes more of the stack */
};

/* An entry of the tree, what the disk has under its name, and the results if the entry was placed
 * in parallel with others. */
struct checkout_slot {
    const struct tree_entry *entry;
    bool listed;
    int unreadable;     /* the errno of a failed stat, or 0 */
    struct stat status; /* a mode of 0 stands for nothing there */

    bool placed; /* the entry and everything beneath it are done */
    size_t worker;
    struct dir_usage usage;
    struct stat_cache seen;
    struct skipped unsafe;
};

struct checkout_batch {
    struct checkout_walk *walk;
    int dir;
    struct buffer slots;
    struct error *err;
    atomic_bool failed;
};

static void walk_free(struct checkout_walk *walk)
{
    buffer_free(&walk->path);
    digest_set_free(&walk->originals);
    buffer_free(&walk->first_copies);
    buffer_free(&walk->paths);
    for (size_t i = 0; i < COUNT_OF(walk->stores); i++)
        store_close(walk->stores[i]);
}

static void batch_free(struct checkout_batch *batch)
{
    BUFFER_EACH (struct checkout_slot, slot, &batch->slots) {
        stat_cache_free(&slot->seen);
        skipped_free(&slot->unsafe);
    }
    buffer_free(&batch->slots);
}

static int fill(struct checkout_walk *walk, int dir, const struct tree *tree, bool same_names,
                struct error *err);

static int place_folder(struct checkout_walk *walk, int dir, const struct checkout_slot *slot,
                        struct error *err)
{
    const struct tree_entry *entry = slot->entry;
    const struct stat *found = &slot->status;
    bool reused = S_ISDIR(found->st_mode) && checkout_has_right_owner(walk, found);
    if (!reused &&
        ((found->st_mode && dir_remove(dir, entry->name) < 0) ||
         mkdirat(dir, entry->name, 0700) < 0 || checkout_set_owner(walk, dir, entry->name) < 0))
        return checkout_write_failed(walk, err);

    /* Attributes go first, or a default ACL would spread to what is made inside. */
    struct stat status;
    OWNED_FD folder = dir_open_forced(dir, entry->name, S_IRWXU, &status);
    if (folder < 0 || (reused && dir_drop_attributes(folder) < 0))
        return checkout_write_failed(walk, err);
    struct digest was;
    bool same_names = reused && walk->job->known &&
                      stat_cache_find(walk->job->known, found, &was) &&
                      digest_equal(&was, &entry->digest);
    OWNED_TREE node = {0};
    if (tree_load(walk->job->store, &entry->digest, &node, err) < 0 ||
        fill(walk, folder, &node, same_names, err) < 0)
        return -1;
    /* A folder's times are not part of the tree, so a reused folder gets the times that a new one
     * would have. */
    if (((status.st_mode | S_IRWXU) != (S_IFDIR | entry->mode) &&
         fchmod(folder, entry->mode) < 0) ||
        (reused && !walk->job->keeps_times && futimens(folder, NULL) < 0) ||
        fstat(folder, &status) < 0)
        return checkout_write_failed(walk, err);
    walk->job->usage.occupied += dir_occupied(&status);
    if (walk->job->seen)
        stat_cache_add(walk->job->seen, &status, &entry->digest);
    return 0;
}

static int place(struct checkout_walk *walk, int dir, struct checkout_slot *slot, struct error *err)
{
    const struct tree_entry *entry = slot->entry;
    size_t mark = buffer_push_name(&walk->path, entry->name);
    if (buffer_check(&walk->path, err) < 0)
        return -1;
    /* An inbox holds whole states, one level down. */
    if ((*walk->entries)++ > DIR_MAX_ENTRIES || walk->depth > DIR_MAX_DEPTH + 1)
        return dir_too_large(err);
    if (store_check_interrupt(walk->job->store, err) < 0)
        return -1;
    if ((errno = slot->unreadable))
        return checkout_write_failed(walk, err);
    walk->job->usage.entries++;
    int result = entry->type == NODE_FOLDER ? place_folder(walk, dir, slot, err)
                 : entry->type == CHECKOUT_WHITEOUT
                     ? checkout_place_whiteout(walk, dir, entry->name, &slot->status, err)
                 : entry->type == NODE_LINK
                     ? checkout_place_link(walk, dir, entry, &slot->status, err)
                     : checkout_place_file(walk, dir, entry, &slot->status, err);
    buffer_truncate(&walk->path, mark);
    return result;
}

/* Places the entry with a separate walk, and leaves the results in the slot for merge_results. */
static void place_in_branch(struct checkout_batch *batch, struct store *store,
                            struct checkout_slot *slot)
{
    const struct checkout_walk *walk = batch->walk;
    struct stat_cache known = stat_cache_view(walk->job->known);
    struct checkout job = {.store = store,
                           .owner = walk->job->owner,
                           .known = &known,
                           .seen = walk->job->seen ? &slot->seen : NULL,
                           .unsafe = walk->job->unsafe ? &slot->unsafe : NULL,
                           .keeps_times = walk->job->keeps_times,
                           .is_layer = walk->job->is_layer,
                           .allows_mark_names = walk->job->allows_mark_names,
                           .never_forks = walk->job->never_forks};
    OWNED(walk_free)
    struct checkout_walk branch = {.job = &job, .entries = walk->entries, .depth = walk->depth};
    buffer_append(&branch.path, walk->path.data, walk->path.size);
    struct error failure;
    slot->placed = place(&branch, batch->dir, slot, &failure) == 0;
    slot->usage = job.usage;
    if (!slot->placed && !atomic_exchange(&batch->failed, true))
        *batch->err = failure;
}

static void merge_results(struct checkout *job, const struct checkout_slot *slot)
{
    if (slot->worker > 0) /* the other thread's handle reported no progress */
        store_report_progress(job->store, slot->usage.bytes);
    job->usage.bytes += slot->usage.bytes;
    job->usage.entries += slot->usage.entries;
    job->usage.occupied += slot->usage.occupied;
    if (job->seen)
        stat_cache_append(job->seen, &slot->seen);
    if (job->unsafe)
        skipped_append(job->unsafe, &slot->unsafe);
}

static bool can_be_parallel(const struct checkout_slot *slot)
{
    return slot->entry->type == NODE_FOLDER || !slot->status.st_mode;
}

static void place_in_parallel(void *context, size_t number, size_t worker)
{
    struct checkout_batch *batch = context;
    struct checkout_walk *walk = batch->walk;
    struct checkout_slot *slot = (struct checkout_slot *)batch->slots.data + number;
    struct error ignored;
    if (!can_be_parallel(slot) || batch->failed ||
        (worker > 0 && !walk->stores[worker] &&
         store_open_sibling(walk->job->store, &walk->stores[worker], &ignored) < 0))
        return;
    struct store *store = worker > 0 ? walk->stores[worker] : walk->job->store;
    slot->worker = worker;
    place_in_branch(batch, store, slot);
}

static int share_work(struct checkout_batch *batch)
{
    const struct checkout *job = batch->walk->job;
    uint64_t bytes = 0;
    BUFFER_EACH (const struct checkout_slot, slot, &batch->slots)
        bytes += can_be_parallel(slot) ? slot->entry->size + BYTES_PER_ENTRY : 0;
    if (bytes < SHARED_BYTES || batch->walk->depth > MAX_SHARED_DEPTH || job->links_duplicates ||
        job->keeps_reserve || job->store->source_only || !stat_cache_build_table(job->known))
        return 0;
    if (content_flush(job->store, batch->err) < 0) /* other handles cannot see staged content */
        return -1;
    threads_share(batch->slots.size / sizeof(struct checkout_slot), place_in_parallel, batch);
    return batch->failed ? -1 : 0;
}

static void stat_slice(void *context, size_t slice, size_t worker)
{
    const struct checkout_batch *batch = context;
    struct checkout_slot *slots = (struct checkout_slot *)batch->slots.data;
    size_t count = batch->slots.size / sizeof *slots;
    for (size_t i = slice * SLICE_ENTRIES; i < count && i / SLICE_ENTRIES == slice; i++)
        if (slots[i].listed &&
            fstatat(batch->dir, slots[i].entry->name, &slots[i].status, AT_SYMLINK_NOFOLLOW) < 0)
            slots[i].unreadable = errno;
}

/* `list` has the names that the folder held, or is NULL if they are known to be the tree's
 * names. */
static int fill_batch(struct checkout_walk *walk, int dir, const struct dir_names *list,
                      const struct tree_entry *entries, size_t count, struct error *err)
{
    OWNED(batch_free) struct checkout_batch batch = {.walk = walk, .dir = dir, .err = err};
    struct checkout_slot *slots = buffer_extend(&batch.slots, count * sizeof *slots);
    if (!slots)
        return error_memory(err);
    for (size_t i = 0; i < count; i++)
        slots[i] = (struct checkout_slot){
            .entry = &entries[i], .listed = !list || dir_names_find(list, entries[i].name) >= 0};
    if (!list || list->count > 0)
        threads_share((count + SLICE_ENTRIES - 1) / SLICE_ENTRIES, stat_slice, &batch);
    if (share_work(&batch) < 0)
        return -1;
    BUFFER_EACH (struct checkout_slot, slot, &batch.slots) {
        if (slot->placed)
            merge_results(walk->job, slot);
        else if (place(walk, dir, slot, err) < 0)
            return -1;
    }
    return 0;
}

static int remove_extra_entries(const struct checkout_walk *walk, int dir,
                                const struct dir_names *list, const struct tree *tree,
                                struct error *err)
{
    for (size_t i = 0, j = 0; i < list->count; i++) {
        int comparison = 1;
        while (j < tree->count && (comparison = strcmp(tree->entries[j].name, list->names[i])) < 0)
            j++;
        j += comparison == 0;
        if (comparison != 0 && dir_remove(dir, list->names[i]) < 0)
            return checkout_write_failed(walk, err);
    }
    return 0;
}

static int fill(struct checkout_walk *walk, int dir, const struct tree *tree, bool same_names,
                struct error *err)
{
    OWNED_TREE on_disk = {0};
    if (walk->job->is_layer) {
        if (checkout_read_marks(walk, dir, tree, &on_disk, err) < 0)
            return -1;
        tree = &on_disk;
    }
    OWNED(dir_names_free) struct dir_names list = {0};
    if (!same_names && dir_list(dir, &list, err) < 0)
        return error_wrap(err, "%s", walk->path.size ? walk->path.data : ".");
    if (remove_extra_entries(walk, dir, &list, tree, err) < 0)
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
    OWNED(walk_free) struct checkout_walk walk = {.job = checkout, .entries = &entries, .top = dir};
    OWNED_TREE tree = {0};
    if (tree_load(checkout->store, root, &tree, err) < 0)
        return -1;
    return fill(&walk, dir, &tree, false, err);
}

int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err)
{
    atomic_uint_least64_t entries = checkout->usage.entries;
    OWNED(walk_free) struct checkout_walk walk = {.job = checkout, .entries = &entries, .top = dir};
    struct tree_entry only = *entry;
    return fill(&walk, dir, &(struct tree){.entries = &only, .count = 1}, false, err);
}
