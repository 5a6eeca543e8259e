/* Makes a new container image out of the image that a step used and the changes that runs with
 * --writable-root have made to it, much as `docker commit` does. The new image records the step
 * that it was made from, and the signed record of every run on the new image links to that step. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/core/broker.h"

/* Stages the changed image's tree in the store, and fills in everything but the name of a zeroed
 * image. The caller must have begun a lease. */
int image_commit_build(const struct broker *broker, const char *ref, struct image *image,
                       struct error *err);
