/* From an image's manifests to its tree, wherever its parts come from. A part that has a digest is
 * checked against it before it is parsed, and each layer's content against the configuration. */
#pragma once

#include <linux/limits.h>

#include "artifacts/image/image.h"
#include "artifacts/tar/blob.h"
#include "base/units.h"

#define IMAGE_MANIFEST_MAX_DOCUMENT (4 * MIB)

enum part_kind {
    PART_MANIFEST,
    PART_CONFIGURATION,
    PART_LAYER,
};

struct part {
    enum part_kind kind;
    bool has_digest;
    struct digest digest;
    uint64_t size;       /* as its manifest says, if it has a digest and no path */
    char path[NAME_MAX]; /* in a `docker save` tar, or empty */
};

struct supply {
    int (*open)(void *context, const struct part *part, struct blob *blob, struct error *err);
    void *context;
};

/* Set the first group, of which the allowance needs only its `most`, and zero the rest. */
struct image_manifest {
    struct supply supply;
    struct allowance allowance;
    void (*announce)(void *context, size_t index, size_t count); /* before each layer is opened */
    void *context;

    struct buffer layers;   /* of struct part */
    struct buffer contents; /* of struct digest: one for each, unless there is no configuration */
};

#define OWNED_IMAGE_MANIFEST OWNED(image_manifest_free) struct image_manifest

void image_manifest_free(struct image_manifest *image_manifest);
/* Both give a JSON document and its digest. `wanted` may be NULL. */
int image_manifest_parse(const struct blob *blob, const struct digest *wanted, json_t **document,
                         struct digest *digest, struct error *err);
int image_manifest_load(struct image_manifest *image_manifest, const struct part *part,
                        json_t **document, struct digest *digest, struct error *err);
int image_manifest_read_descriptor(const json_t *descriptor, enum part_kind kind, struct part *part,
                                   struct error *err);

bool image_manifest_fits_machine(const json_t *platform); /* as does one that does not say */
/* The item of a list of manifests that is for this machine, or NULL. */
const json_t *image_manifest_choose_platform(const json_t *manifests, struct error *err);

/* Both fill in the image's id, date and variables. The first takes an image's manifest, or a list
 * of them from which it picks this machine's. The second follows the listing of the layers. */
int image_manifest_follow(struct image_manifest *image_manifest, const json_t *manifest,
                          struct image *image, struct error *err);
int image_manifest_configure(struct image_manifest *image_manifest,
                             const struct part *configuration, struct image *image,
                             struct error *err);

/* Stages the tree, and fills in the rest. With no configuration, the one layer pins the image. */
int image_manifest_flatten(struct image_manifest *image_manifest, struct store *store,
                           struct image *image, struct error *err);
