/* Decides which folders of an image a run may write to when the rest of the image is read-only.
 *
 * An image's environment variables say where its tools keep things, as GOPATH=/go does, and under
 * Docker those places are writable. So every folder that a variable names, other than the system's
 * own, becomes a "kept folder", which is writable and has its changes saved in the run's home
 * folder (see executor/setup/kept_folders.h). For a folder in PATH, such as /opt/venv/bin, the
 * installation that it belongs to is kept, here the virtual environment /opt/venv. The image's home
 * folder is the value of its HOME, or else /root. */
#pragma once

#include "broker/run/admission.h"

/* Fills in the admission's kept folders, for a run that starts where `entry` does. */
int image_folders_choose(struct store *store, const struct entry *entry,
                         struct admission *admission, struct error *err);

/* Adds the folders to the request that a receipt signs. */
void image_folders_sign(const struct kept_folders *kept, json_t **request);
/* Reads back what image_folders_sign wrote, and refuses a folder that could not be chosen. */
int image_folders_read(const json_t *request, struct kept_folders *kept, struct error *err);
void image_folders_free(struct kept_folders *kept);

/* Stores the tree that lies beneath a run's home, which is what a seal compares home's deletions
 * with. `beneath` is left absent if the run has no overlay. */
int image_folders_beneath_home(struct store *store, const struct kept_folders *kept,
                               const struct image *image, const struct entry *entry,
                               struct optional_digest *beneath, struct error *err);
