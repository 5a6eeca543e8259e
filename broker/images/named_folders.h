/* Finds the folders that an image's environment variables name, so that a run can write to them
 * although the image is read-only. It also merges a run's changes to those folders into an image.
 *
 * Such variables say where the image's tools keep things, as GOPATH=/go does, and under Docker
 * those places are writable. So every folder that a variable names is listed, other than the
 * system's own. For a folder in PATH, such as /opt/venv/bin, the installation that it belongs to is
 * listed, here the virtual environment /opt/venv. The image's home folder is the value of its HOME,
 * or else /home/sandbox or /root. executor/setup/overlaid_folders.h describes how a run gets to
 * write to these folders. */
#pragma once

#include "artifacts/image/image.h"
#include "artifacts/tree/tree.h"
#include "executor/engine.h"

/* Fills a zeroed `named`. `root` has a state's changes to the image, or is NULL. */
int named_folders_find(struct store *store, const struct image *image, const struct digest *root,
                       struct overlaid_folders *named, struct error *err);
/* Returns whether named_folders_find could have found these folders in some image. */
bool named_folders_are_valid(const struct overlaid_folders *named);
void named_folders_free(struct overlaid_folders *named);

/* Returns 1 if a stored home has changes to the named folder at `path`, or 0. */
int named_folders_has_changes(struct store *store, const struct digest *home, const char *path,
                              struct error *err);
/* Replaces an image's `tree` by one that has the changes to the folders that `home` keeps. */
int named_folders_apply(struct store *store, const struct overlaid_folders *named,
                        const struct digest *home, struct digest *tree, struct error *err);
