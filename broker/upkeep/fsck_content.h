/* Reads a store's content for fsck, and checks it against its digests: the files of each logged
 * step and of each image, and then whatever nothing uses. Each object is read once. A folder is
 * walked again only if something in it is wrong, so that the damage is reported for every step that
 * has the folder. */
#pragma once

#include "artifacts/gc/reachable.h"
#include "artifacts/image/image.h"
#include "artifacts/receipt/entry_content.h"
#include "base/os/dir.h"
#include "broker/upkeep/fsck.h"

/* A file or a folder has one of these conditions, which are in rising order of concern. */
enum content_condition {
    CONTENT_WHOLE,
    CONTENT_EXCUSED, /* something is absent because a prune or a bundle left it out */
    CONTENT_BROKEN,
};

/* Set `fsck` and `read.store`, and zero the rest. */
struct fsck_content {
    struct fsck *fsck;
    struct reachable read;
    struct digest_set whole;   /* the objects and artifacts that are undamaged */
    struct digest_set broken;  /* the objects and artifacts that are damaged */
    struct buffer reasons;     /* a struct error for each of `broken` */
    struct digest_set folders; /* the folders that are whole */
    struct digest_set remains; /* the folders that lack only what is excused */

    /* The remaining fields describe what is being checked at the moment. */
    struct fsck_problem at;
    const struct entry *entry; /* NULL for an image of the catalog */
    bool pruned;
    const struct entry_content *content;
    struct tree_position position; /* within the content, if the content is a tree */
    /* For each depth of the walk, this is the worst condition found in the folder open there. */
    enum content_condition worst[DIR_MAX_DEPTH + 4];
};

void fsck_content_free(struct fsck_content *check);

/* `at` gives the id and the channel under which damage is reported. */
int fsck_content_check_entry(struct fsck_content *check, const struct entry *entry,
                             struct fsck_problem at, struct error *err);
int fsck_content_check_image(struct fsck_content *check, const struct image *image,
                             struct error *err);
/* Checks every row of content that no entry or image led to. */
int fsck_content_check_unused(struct fsck_content *check, struct error *err);

/* Reports the failure in `err` as a problem if it is damage. Returns -1 for any other failure. */
int fsck_note(struct fsck *fsck, struct fsck_problem problem, struct error *err);
