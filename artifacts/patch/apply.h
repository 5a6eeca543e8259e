/* Makes the change between two stored trees of files in one of the user's own folders, and merges
 * it with the edits that the user has made there meanwhile.
 *
 * apply_plan.c first decides what to do with every path, and changes nothing. If there is no
 * conflict, apply_write.c writes all the new files to a staging folder, and then renames each into
 * place. Each path therefore has either its old or its new content at every moment, and applying
 * the same change again finishes a job that was interrupted. */
#pragma once

#include "artifacts/patch/selection.h"
#include "artifacts/patch/user_folder.h"

enum apply_action {
    APPLY_ADD,
    APPLY_MODIFY,
    APPLY_MERGE,
    APPLY_DELETE,
    APPLY_NOTHING, /* The folder has this change already. */
};

struct apply_step {
    enum apply_action action;
    char *path;
    /* These describe what the plan found at the path, and what is to be there. The type is 0 where
     * there is nothing. */
    struct tree_entry found;
    struct tree_entry wanted;
    struct buffer merged; /* For APPLY_MERGE, this is the new content. */
};

/* A zeroed plan is empty. */
struct apply_plan {
    struct buffer steps; /* an array of struct apply_step, in byte order of the paths */
    struct skipped conflicts;
    bool is_partial; /* apply_write stopped after it had begun to change the folder. */
};

#define OWNED_APPLY_PLAN OWNED(apply_plan_free) struct apply_plan

void apply_plan_free(struct apply_plan *plan);
const char *apply_action_name(enum apply_action action);

/* Opens the folder at `path`, which may itself be a link, and waits until no other process is
 * applying a change to it. */
int apply_open(const char *path, struct user_folder *folder, struct error *err);
int apply_make_plan(const struct patch *patch, struct user_folder *folder, struct apply_plan *plan,
                    struct error *err);
/* Carries out a plan that has no conflicts. It stops, with ERROR_CONFLICT, at a path that is no
 * longer as the plan found it, and adds that path to the plan's conflicts. */
int apply_write(const struct patch *patch, struct user_folder *folder, struct apply_plan *plan,
                struct error *err);
