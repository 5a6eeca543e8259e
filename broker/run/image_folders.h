/* Decides which folders of an image a run may write to, without a writable root.
 *
 * An image's variables say where its tools keep things, as GOPATH=/go does, and under Docker those
 * places are writable. So every folder that a variable names, other than the system's own, becomes
 * a kept folder, as executor/setup/kept_folders.h describes. PATH names the installations that its
 * entries belong to, such as a virtual environment. The image's home is its HOME, or else /root. */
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
