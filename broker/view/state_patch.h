/* Resolves the two steps whose files a user wants to compare as a patch, or to apply to a folder.
 */
#pragma once

#include "artifacts/patch/selection.h"
#include "broker/channel/ref.h"

/* A zeroed struct is empty. It must not be moved once it is open. */
struct state_patch {
    struct patch patch;
    struct skipped left_out;
    struct location sides[2];
};

#define OWNED_STATE_PATCH OWNED(state_patch_free) struct state_patch

void state_patch_free(struct state_patch *opened);
/* `base` is a REF, or NULL for the parent of the step that `where` names. `where` is REF or
 * REF:FOLDER, and that folder is then compared in both steps. */
int state_patch_open(const struct broker *broker, const char *base, const char *where,
                     bool takes_ignored, struct state_patch *opened, struct error *err);
/* Call this after a failure to read the patch's files. If they were pruned or left out of a bundle,
 * it says so in the error. It returns -1. */
int state_patch_explain(const struct broker *broker, const struct state_patch *opened,
                        struct error *err);
