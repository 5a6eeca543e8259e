/* Makes and removes a run's workspace, which is the folder on the host that holds the run's files.
 * The workspace holds the inbox (the run's inputs), the scratch folders, and a working copy of each
 * of three stored trees: the outbox, the home folder and the root (the changes that runs have made
 * to the image).
 *
 * Between runs, each of a channel's working copies is kept in the cache. It is moved into the
 * workspace for a run, and is moved back only after its files have been stored as that run's
 * result. So if the broker dies or the run exceeds its disk quota, no later run sees the files that
 * were left behind. */
#pragma once

#include "artifacts/worktree/stat_cache.h"
#include "broker/core/broker.h"

/* Says what a run may do with one tree of its state. */
enum tree_access {
    TREE_HIDDEN,
    TREE_READ_ONLY,
    TREE_WRITABLE,
};

/* Describes the folder that holds one tree. A hidden tree has no folder. */
struct working_copy {
    enum tree_access access;
    struct optional_digest base; /* the tree that was checked out, unless the folder began empty */
    /* For root, this is the image's tree. The folder is then a layer, as root_layer.h describes.
     * For home, it is set before the tree is added, if parts of the image lie beneath home. */
    struct optional_digest image;
    struct stat_cache index;
    struct dir_usage usage;
    bool may_hold_secret; /* the folder then never goes into the cache */
};

struct workspace {
    const struct broker *broker;
    const char *id;
    const char *channel; /* whose cached working copies are used, or empty */
    struct buffer path;
    int dir;
    int volume; /* the folder that holds the working copies and the scratch folders */
    struct working_copy trees[STATE_TREE_COUNT];
};

#define OWNED_WORKSPACE OWNED(workspace_remove) struct workspace

/* Returns the name of the tree's folder in the volume. */
const char *workspace_tree_folder(enum state_tree tree);

/* Makes a workspace in which every tree is hidden. The caller holds the run's lock. `channel` may
 * be empty. */
int workspace_create(struct workspace *workspace, const struct broker *broker, const char *id,
                     const char *channel, struct error *err);
/* Makes the inbox exactly equal to the given tree. */
int workspace_fill_inbox(struct workspace *workspace, const struct digest *inbox,
                         struct error *err);
/* Makes the tree's folder exactly equal to `base`, or makes it empty if `base` is absent. The
 * channel's cached working copy is reused, if there is one. */
int workspace_add_tree(struct workspace *workspace, enum state_tree tree, enum tree_access access,
                       struct optional_digest base, struct error *err);
/* Makes the folder for root, as a layer over `image`. */
int workspace_add_root(struct workspace *workspace, enum tree_access access,
                       const struct digest *image, struct optional_digest root, struct error *err);
/* Removes the tree's folder, so that the tree is neither stored nor cached. */
void workspace_drop_tree(struct workspace *workspace, enum state_tree tree);
/* Removes the inbox and the scratch folders. No process of the run may be left. */
void workspace_drop_scratch(struct workspace *workspace);
/* Moves each working copy back into the cache, for the channel's next run. `sealed` is the entry
 * that the copies were stored as. Returns whether the cache may now be over its bound. */
bool workspace_keep(struct workspace *workspace, const struct entry *sealed, uint64_t bound);
void workspace_remove(struct workspace *workspace);
