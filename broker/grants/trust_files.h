/* Writes the files through which programs in a container trust the run's certificate authority
 * (net/proxy/authority.h). The container sees them in EGRESS_TRUST_PATH, and finds them through the
 * variables that net/egress/rules.c sets. */
#pragma once

#include "artifacts/image/image.h"
#include "executor/engine.h"
#include "net/egress/rules.h"

struct trust_sources {
    const struct buffer *authority; /* the certificate of the run's authority, in PEM */
    const struct egress_rules *egress_rules;
    struct store *store;
    const struct image *image;
    const struct digest *root; /* the changes that earlier runs made to the image, or NULL */
    const struct engine *engine;
    struct container_plan *plan; /* The container must have been created. */
};

/* Makes the empty folder WORKSPACE_TRUST in a run's `folder`, which the container then mounts. */
int trust_files_make_folder(int folder, struct error *err);
/* Fills that folder. If the run can also reach hosts that are not decrypted, the files have the
 * usual authorities too, which are the image's or else this machine's, and those that the image's
 * variables name. */
int trust_files_write(int folder, const struct trust_sources *from, struct error *err);
