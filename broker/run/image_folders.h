/* Decides which folders of an image a run may write to when the rest of the image is read-only, and
 * names them in the run's signed record. They are called "overlaid folders", because each is an
 * overlay whose changes are saved in the run's home folder. They are chosen from the folders that
 * the image's environment variables name, which broker/images/named_folders.h finds. */
#pragma once

#include "broker/images/named_folders.h"
#include "broker/run/admission.h"

/* Fills in the admission's overlaid folders, for a run that starts where `entry` does. */
int image_folders_choose(struct store *store, const struct entry *entry,
                         struct admission *admission, struct error *err);

/* Adds the folders to the request that a receipt signs. */
void image_folders_sign(const struct overlaid_folders *overlaid, json_t **request);
/* Reads back what image_folders_sign wrote, and refuses a folder that could not be chosen. */
int image_folders_read(const json_t *request, struct overlaid_folders *overlaid, struct error *err);

/* Stores the tree that lies beneath a run's home, which is what a seal compares home's deletions
 * with. `beneath` is left absent if the run has no overlay. */
int image_folders_beneath_home(struct store *store, const struct overlaid_folders *overlaid,
                               const struct image *image, const struct entry *entry,
                               struct optional_digest *beneath, struct error *err);
