/* Imports a container image into the store, from a registry or from the local disk. It picks the
 * manifest for this machine's platform, reads the configuration, and flattens the layers into one
 * stored tree of files.
 *
 * A part of an image is a manifest, a configuration or a layer. A part that has a digest is checked
 * against that digest before it is parsed, and each layer's uncompressed content is checked against
 * the configuration. */
#pragma once

#include <linux/limits.h>

#include "artifacts/image/image.h"
#include "artifacts/tar/blob.h"
#include "base/units.h"

#define IMAGE_MANIFEST_MAX_DOCUMENT (4 * MIB)

enum image_part_kind {
    IMAGE_PART_MANIFEST,
    IMAGE_PART_CONFIGURATION,
    IMAGE_PART_LAYER,
};

struct image_part {
    enum image_part_kind kind;
    bool has_digest;
    struct digest digest;
    uint64_t size;       /* as the manifest gives it, for a part with a digest and no path */
    char path[NAME_MAX]; /* in a `docker save` tar, or empty */
};

/* Opens the parts of an image, wherever they are. */
struct image_part_source {
    int (*open)(void *context, const struct image_part *part, struct blob *blob, struct error *err);
    void *context;
};

/* The state of reading one image. Set the first group of fields, and zero the rest. Of the size
 * limit, only `most` needs to be set. */
struct image_manifest {
    struct image_part_source supply;
    struct unpack_limit unpack_limit;
    void (*announce)(void *context, size_t index, size_t count); /* before each layer is opened */
    void *context;

    struct buffer layers;          /* a struct image_part for each layer */
    struct buffer contents;        /* a struct digest for each layer, if there is a configuration */
    char user[IMAGE_USER_MAX + 1]; /* the configuration's `User`, or empty */
};

#define OWNED_IMAGE_MANIFEST OWNED(image_manifest_free) struct image_manifest

void image_manifest_free(struct image_manifest *reader);
/* The next two functions give a JSON document and its digest. `wanted` may be NULL. */
int image_manifest_parse(const struct blob *blob, const struct digest *wanted, json_t **document,
                         struct digest *digest, struct error *err);
int image_manifest_load(struct image_manifest *reader, const struct image_part *part,
                        json_t **document, struct digest *digest, struct error *err);
int image_manifest_read_descriptor(const json_t *descriptor, enum image_part_kind kind,
                                   struct image_part *part, struct error *err);

/* Whether a platform is this machine's. A platform that names no system or architecture fits. */
bool image_manifest_fits_machine(const json_t *platform);
/* Whether an item of a list of manifests says which architecture it is for. */
bool image_manifest_names_platform(const json_t *item);
/* Returns the item of a list of manifests that is for this machine, or fails with NULL. */
const json_t *image_manifest_choose_platform(const json_t *manifests, struct error *err);

/* The next two functions fill in the image's id, date and variables. image_manifest_follow takes an
 * image's manifest, or a list of manifests from which it picks this machine's.
 * image_manifest_configure is for a caller that has filled in `layers` itself. */
int image_manifest_follow(struct image_manifest *reader, const json_t *manifest,
                          struct image *image, struct error *err);
int image_manifest_configure(struct image_manifest *reader, const struct image_part *configuration,
                             struct image *image, struct error *err);

/* Applies the layers, stages the resulting tree in the store, and fills in the rest of the image.
 * If there is no configuration, the digest of the only layer pins the image. */
int image_manifest_flatten(struct image_manifest *reader, struct store *store, struct image *image,
                           struct error *err);
