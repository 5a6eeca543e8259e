/* Sets HOME for an image whose configuration names a user but gives no HOME, as Docker does when it
 * starts a container. That user's packages are usually installed beneath that folder. */
#pragma once

#include "artifacts/image/image.h"

/* `user` is the configuration's `User`, which is a name or a uid, and may have a group after a
 * colon. The folder is read from the image's /etc/passwd. The files of a Docker daemon's image
 * cannot be read, so there a named user is taken to live in /home/NAME. */
int image_add_user_home(struct store *store, const char *user, struct image *image,
                        struct error *err);
