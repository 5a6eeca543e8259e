/* Describes a container image by its name, its digests, its environment variables and the stored
 * tree of its files. The module fills that description from the image's configuration, and converts
 * it to and from the JSON that names the image in the signed record of a run. */
#pragma once

#include <jansson.h>

#include "artifacts/image/name.h"
#include "artifacts/receipt/entry.h"
#include "base/clock.h"

enum {
    IMAGE_MAX_VARIABLES = 1024,
    IMAGE_USER_MAX = 127,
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
    struct entry_link source; /* the entry whose root was committed as this image, if any */
};

#define OWNED_IMAGE OWNED(image_free) struct image

void image_free(struct image *image);
/* Whether the digest is the image's digest or its id. */
bool image_has_digest(const struct image *image, const struct digest *digest);
/* Whether `text`, which is a name or a digest as --image takes it, is the image's own. */
bool image_is_called(const struct image *image, const char *text);
uint64_t image_age_ms(const struct image *image);

/* Takes `Env` and the build date from an image's configuration. The present time is used instead if
 * the date is missing, is in the future, or is the fixed date of a reproducible build. */
int image_configure(struct image *image, const json_t *variables, const char *created,
                    struct error *err);

/* Gives the image as a receipt names it, which is without its variables or size. */
json_t *image_to_resource(const struct image *image);
bool image_from_resource(const json_t *resource, struct image *image);

/* A pin is the resource of an image together with the image's variables. A state that has a root
 * signs a pin, so that the image can be run even after its name is gone. */
int image_to_pin(struct store *store, const struct image *image, json_t **pin, struct error *err);
/* Fills a zeroed image and returns 1. Returns 0 if the resource lacks the tree or the variables. */
int image_from_pin(struct store *store, const json_t *pin, struct image *image, struct error *err);
