/* Makes a new image out of an entry's image and the changes that runs with --writable-root have
 * made to it. The new image records the entry that it was made from, and the receipt of every run
 * on the new image has a signed link to that entry. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/core/broker.h"

/* Stages the changed image's tree in the store, and fills in everything but the name of a zeroed
 * image. The caller must have begun a lease. */
int image_commit_build(const struct broker *broker, const char *ref, struct image *image,
                       struct error *err);
