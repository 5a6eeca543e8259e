/* Describes a container image, which is the files that a run starts with and the digests that pin
 * them, and converts that description to and from its form in a receipt. */
#pragma once

#include <jansson.h>

#include "artifacts/image/name.h"
#include "base/clock.h"

enum {
    IMAGE_MAX_VARIABLES = 1024,
};

struct image {
    char name[IMAGE_NAME_MAX + 1];
    struct digest digest; /* what the name stood for at its source */
    struct digest id;     /* the digest of the configuration, which names each layer */
    struct timestamp built;
    struct buffer environment; /* a list of NAME=VALUE */

    /* The remaining fields are for an image in the store, and not for one in a Docker daemon. */
    bool has_tree;
    struct digest tree;
    uint64_t size;
    struct timestamp fetched; /* when its source was last asked */
    bool pulled;              /* that source is a registry */
};

#define OWNED_IMAGE OWNED(image_free) struct image

void image_free(struct image *image);
/* Whether the digest is the image's digest or its id. */
bool image_has_digest(const struct image *image, const struct digest *digest);
uint64_t image_age_ms(const struct image *image);

/* Takes `Env` and the build date from an image's configuration. The present time is used instead if
 * the date is missing, is in the future, or is the fixed date of a reproducible build. */
int image_configure(struct image *image, const json_t *variables, const char *created,
                    struct error *err);

/* Gives the image as a receipt names it, which is without its variables, size or source. */
json_t *image_to_resource(const struct image *image);
bool image_from_resource(const json_t *resource, struct image *image);
