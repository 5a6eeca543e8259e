/* Getting images into the store, and out of its list. An image is there whole or not at all: its
 * name is committed last, and what was staged for a refused one is given back. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/policy/policy.h"

struct image_request {
    const char *name;
    uint64_t max_size; /* unpacked; or 0 for the usual limits */
};

/* Both fill a zeroed image, and return 1, or 0 if the name stood for the same one before. */
int images_pull(const struct broker *broker, const struct image_request *request,
                struct image *image, struct error *err);
/* `source` is a path, or "-" for stdin. */
int images_import(const struct broker *broker, const struct image_request *request,
                  const char *source, struct image *image, struct error *err);

/* Takes a name, a name with a digest, or "sha256:HEX" alone. Of several names for one digest, it
 * prefers one that `policy` allows, which may be NULL. Fills a zeroed image. */
int images_find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image *image, struct error *err);
/* Under a lease: keeps the files of an image that was found before that, or fails if some are gone.
 */
int images_hold(const struct broker *broker, const struct image *image, struct error *err);
/* Whether its name is a tag of a registry, which may have moved. */
bool images_can_refresh(const struct image *image);
/* A digest alone removes each of its names. Adds those that went to a list of strings. */
int images_remove(const struct broker *broker, const char *text, struct buffer *names,
                  struct error *err);
