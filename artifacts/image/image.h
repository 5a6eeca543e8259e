/* An image: the files that a run starts in, and what pins them. */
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
    struct digest id;     /* of its configuration, which names each layer's content */
    struct timestamp built;
    struct buffer environment; /* a list of NAME=VALUE */

    /* For one in the store, and not in a daemon. */
    bool has_tree;
    struct digest tree;
    uint64_t size;
    struct timestamp fetched; /* when its source was last asked */
    bool pulled;              /* that source is a registry */
};

#define OWNED_IMAGE OWNED(image_free) struct image

void image_free(struct image *image);
bool image_answers_to(const struct image *image, const struct digest *digest); /* or as its id */
uint64_t image_age_ms(const struct image *image);

/* Takes `Env` and the date from a configuration. An image that gives no date in the past, or that
 * of a reproducible build, was built now. */
int image_configure(struct image *image, const json_t *variables, const char *created,
                    struct error *err);

/* As a receipt names it, which is without its variables, its size or its source. */
json_t *image_to_resource(const struct image *image);
bool image_from_resource(const json_t *resource, struct image *image);
