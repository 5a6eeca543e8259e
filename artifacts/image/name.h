/* Parses the names of container images as Docker does: [REGISTRY/]REPOSITORY[:TAG][@sha256:HEX]. A
 * name that parses is safe to use in a URL's path. */
#pragma once

#include "artifacts/crypto/digest.h"

#define IMAGE_HOST "host"
#define IMAGE_DOCKER_HUB "docker.io"

enum {
    IMAGE_NAME_MAX = 511,
};

struct image_name {
    char registry[128];
    char repository[160];
    char tag[129]; /* empty only if the name has a digest */
    bool has_digest;
    struct digest digest;
    char text[IMAGE_NAME_MAX + 1]; /* the canonical form, without Docker Hub's defaults */
};

/* Fails for IMAGE_HOST, which stands for the host's own files and not for an image. */
int image_name_parse(const char *text, struct image_name *name, struct error *err);
bool image_name_is_host(const char *text); /* also true for NULL */
bool image_name_same_repository(const struct image_name *a, const struct image_name *b);
/* Reads "sha256:HEX". */
bool image_digest_parse(const char *text, struct digest *digest);
