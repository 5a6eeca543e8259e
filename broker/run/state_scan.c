#include "broker/run/state_scan.h"

#include "artifacts/receipt/state_tree.h"
#include "broker/cache/root_layer.h"
#include "broker/channel/seal.h"
#include "executor/setup/standard_mounts.h"

/* A skipped path of the outbox is relative. The others are listed as the container sees them. */
static const char *const path_prefixes[STATE_TREE_COUNT] = {
    [STATE_OUTBOX] = "",
    [STATE_HOME] = STANDARD_HOME "/",
    [STATE_ROOT] = "/",
};

void scanned_state_free(struct scanned_state *scanned)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        skipped_free(&scanned->skipped[tree]);
}

struct optional_digest state_scan_base(const struct entry *run, enum state_tree tree)
{
    return run->parent_omitted[tree] ? (struct optional_digest){0} : state_tree_before(run, tree);
}

static int scan_tree(const struct state_scan *job, enum state_tree tree,
                     struct scanned_state *scanned, struct error *err)
{
    struct working_copy *copy = &job->copies[tree];
    const char *folder = workspace_tree_folder(tree);
    OWNED_STAT_CACHE known = copy->index;
    copy->index = (struct stat_cache){0};
    OWNED_FD dir = dir_open_forced(job->volume, folder, S_IRWXU, &(struct stat){0});
    if (dir < 0)
        return error_errno(err, errno, "cannot read the %s", folder);

    struct secret_filter secret_filter = {
        .secrets = job->secrets,
        .parent_state = copy->base.present ? &copy->base.digest : NULL,
        .store = job->store,
    };
    struct scan scan = {.store = job->store,
                        .skipped = &scanned->skipped[tree],
                        .speculative_tar = tree == STATE_OUTBOX ? job->speculative_tar : NULL,
                        .stat_tree = stat_tree_child(job->stat_tree, folder),
                        .known = &known,
                        .seen = &copy->index,
                        .secret_filter = &secret_filter,
                        .live = job->live,
                        .mount_points = tree == STATE_HOME ? job->home_mount_points : NULL,
                        .allows_mark_names = tree == STATE_HOME,
                        .lower = copy->image.present ? &copy->image.digest : NULL};
    struct digest *digest = &scanned->trees[tree].digest;
    if (scan_outbox(&scan, dir, digest, err) < 0 ||
        (tree == STATE_ROOT && scan.lower &&
         root_layer_to_tree(job->store, scan.lower, digest, scan.skipped, err) < 0))
        return tree == STATE_OUTBOX ? -1 : error_wrap(err, "%s", state_tree_label(tree));
    scanned->trees[tree].present = true;
    copy->usage = scan.usage;
    /* A skipped file is still on the disk. */
    copy->may_hold_secret = job->secrets->size > 0 && scan.skipped->count > 0;
    return 0;
}

int state_scan_store(const struct state_scan *job, struct scanned_state *scanned, struct error *err)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (job->copies[tree].access == TREE_WRITABLE && scan_tree(job, tree, scanned, err) < 0)
            return -1;
    return 0;
}

static int list_skipped(const struct scanned_state *scanned, struct skipped *all, struct error *err)
{
    uint64_t count = all->count;
    uint64_t secrets = all->secrets + scanned->skipped[STATE_OUTBOX].secrets;
    OWNED_BUFFER whole = {0};
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        const struct skipped *own = &scanned->skipped[tree];
        for (const char *path = NULL, *reason = NULL; skipped_next(own, &path, &reason);) {
            buffer_truncate(&whole, 0);
            buffer_printf(&whole, "%s%s", path_prefixes[tree], path);
            skipped_add(all, buffer_text(&whole), reason);
        }
        count += own->count;
        whole.failed |= own->items.failed;
    }
    all->count = count;
    all->secrets = secrets;
    return buffer_check(&whole, err);
}

int state_scan_seal(const struct broker *broker, struct entry *run,
                    const struct scanned_state *scanned, struct skipped *skipped,
                    struct speculative_tar *speculative_tar, struct error *err)
{
    const struct optional_digest *trees = scanned->trees;
    if (list_skipped(scanned, skipped, err) < 0 ||
        seal_state(broker, run, &trees[STATE_OUTBOX].digest, skipped, speculative_tar, err) < 0)
        return -1;
    run->home = trees[STATE_HOME].present ? trees[STATE_HOME] : run->parent_home;
    run->root = trees[STATE_ROOT].present ? trees[STATE_ROOT] : run->parent_root;
    return 0;
}
