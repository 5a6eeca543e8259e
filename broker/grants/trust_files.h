/* Writes the files through which programs in a container trust the run's certificate authority
 * (net/proxy/authority.h). The container sees them in EGRESS_TRUST_PATH, and finds them through the
 * variables that net/egress/rules.c sets. */
#pragma once

#include "artifacts/image/image.h"
#include "net/egress/rules.h"

/* Makes the empty folder WORKSPACE_TRUST in a run's `folder`, which the container then mounts. */
int trust_files_make_folder(int folder, struct error *err);
/* Fills that folder. `authority` is a certificate in PEM. If the run can also reach hosts that are
 * not decrypted, the files have the usual authorities too: the image's, or else this machine's. */
int trust_files_write(int folder, const struct buffer *authority,
                      const struct egress_rules *egress_rules, struct store *store,
                      const struct image *image, struct error *err);
