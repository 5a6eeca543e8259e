/* Makes a new image from a state that has a root, which is the set of changes that runs with
 * --writable-root have made to their image. The new image remembers the entry that it was made
 * from, and every run on the image signs a link to that entry. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/core/broker.h"

/* Stages the changed image's tree in the store, and fills in everything but the name of a zeroed
 * image. The caller must have begun a lease. */
int image_commit_build(const struct broker *broker, const char *ref, struct image *image,
                       struct error *err);
