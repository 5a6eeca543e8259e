/* Stores the folders that a run wrote to, and names the resulting trees of files in the run's
 * signed record. The trees are the working folder (the outbox), the home folder and the changes to
 * the image, and together they are called the run's state.
 *
 * Storing and recording are separate steps because, in a cluster, the run's pod stores the folders
 * and the server records the trees. */
#pragma once

#include "artifacts/worktree/scan.h"
#include "broker/cache/workspace.h"

/* Holds what a scan found. A tree is absent if it was not scanned. Zeroed, this is empty. */
struct scanned_state {
    struct optional_digest trees[STATE_TREE_COUNT];
    struct skipped skipped[STATE_TREE_COUNT]; /* with paths that are relative to the tree */
};

#define OWNED_SCANNED_STATE OWNED(scanned_state_free) struct scanned_state

void scanned_state_free(struct scanned_state *scanned);

/* Returns the stored tree that a run starts from. It is absent if the run starts with no files in
 * that tree, because its parent had none or because a bundle left the tree out. */
struct optional_digest state_scan_base(const struct entry *run, enum state_tree tree);

struct state_scan {
    struct store *store;
    int volume; /* the folder that holds each working copy, under workspace_tree_folder */
    /* This has STATE_TREE_COUNT elements. Each writable copy is scanned, and is then updated. */
    struct working_copy *copies;
    const struct buffer *secrets;            /* see base/secret_mask.h */
    const struct stat_tree *stat_tree;       /* of the volume, or NULL */
    struct speculative_tar *speculative_tar; /* gets the outbox's changes, or is NULL */
    const struct live_scan *live;            /* for a session's paused container, or NULL */
    const struct buffer *home_mount_points;  /* see struct scan */
};

/* Fills a zeroed `scanned`. No process of the run may be left, unless the job is `live`. */
int state_scan_store(const struct state_scan *job, struct scanned_state *scanned,
                     struct error *err);

/* Seals the entry with the scanned trees, of which the outbox must be one. Any other tree stays the
 * parent's. The skipped paths are added to `skipped`, which counts only the outbox's secrets, since
 * only those make a run fail. `speculative_tar` may be NULL. */
int state_scan_seal(const struct broker *broker, struct entry *run,
                    const struct scanned_state *scanned, struct skipped *skipped,
                    struct speculative_tar *speculative_tar, struct error *err);
