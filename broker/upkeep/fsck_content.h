/* The part of fsck that reads content. Each object is read once, and a folder is walked again only
 * if something is wrong in it, so that damage is reported for every entry that has it. */
#pragma once

#include "artifacts/gc/reachable.h"
#include "artifacts/image/image.h"
#include "artifacts/receipt/entry_content.h"
#include "base/os/dir.h"
#include "broker/upkeep/fsck.h"

/* The condition of a file or a folder, in rising order of concern. */
enum content_condition {
    CONTENT_WHOLE,
    CONTENT_EXCUSED, /* something is absent because a prune or a bundle left it out */
    CONTENT_BROKEN,
};

/* Set `fsck` and the reach's store, and zero the rest. */
struct inventory {
    struct fsck *fsck;
    struct reachable read;
    struct digest_set whole;   /* objects and artifacts */
    struct digest_set broken;  /* and those with... */
    struct buffer reasons;     /* ...a `struct error` here */
    struct digest_set folders; /* that are whole, */
    struct digest_set remains; /* and that lack only what was pruned */

    /* The remaining fields describe what is being checked at the moment. */
    struct problem at;
    const struct entry *entry; /* NULL for an image of the catalog */
    bool pruned;
    const struct entry_content *content;
    struct tree_position position; /* within the content, if the content is a tree */
    /* For each depth of the walk, this is the worst condition found in the folder open there. */
    enum content_condition worst[DIR_MAX_DEPTH + 4];
};

void inventory_free(struct inventory *inventory);

int inventory_check_entry(struct inventory *inventory, const struct entry *entry,
                          struct error *err);
int inventory_check_image(struct inventory *inventory, const struct image *image,
                          struct error *err);
/* Every row that none of those led to. */
int inventory_check_rest(struct inventory *inventory, struct error *err);

/* Reports the failure in `err` if it is damage, and otherwise yields -1. */
int fsck_note(struct fsck *fsck, struct problem problem, struct error *err);
