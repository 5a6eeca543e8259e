/* Adds to an image what every container needs at fixed paths: the mount points, and the generated
 * files of executor/setup/standard_mounts.h. These are called the standard paths. They replace
 * whatever the image has there, so no link of an image can redirect a mount. */
#pragma once

#include "artifacts/tree/tree_layer.h"

/* Change this when the standard paths change, so that unpacked images are brought up to date. */
#define STANDARD_TREE_REVISION "6"

struct standard_tree {
    struct store *store;
    const struct digest *image;
    const struct digest *root; /* a layer of changes to the image, or NULL */
    /* Leaves out /etc/passwd and /etc/group. Otherwise they list the standard users and groups,
     * followed by those of the image and its changes. */
    bool keeps_accounts;
};

/* Stores a tree that has only the standard paths, and describes it as a forced addition. */
int standard_tree_make(const struct standard_tree *standard, struct tree_addition *addition,
                       struct error *err);

/* If the image's /home is a link, replaces it by the folder of links that a run sees there. */
int standard_tree_link_homes(struct store *store, struct digest *image, struct error *err);

/* Refuses an image that has a link or a file at /etc or at one of the top-level mount points. */
int standard_tree_check_image(struct store *store, const struct digest *image, struct error *err);
