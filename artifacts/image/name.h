/* The names of images, read as Docker reads them: [REGISTRY/]REPOSITORY[:TAG][@sha256:HEX]. Pure
 * functions. A name that passes is safe in a URL's path. */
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
    char tag[129]; /* empty only if it has a digest */
    bool has_digest;
    struct digest digest;
    char text[IMAGE_NAME_MAX + 1]; /* its one spelling, which leaves out what Docker Hub implies */
};

/* IMAGE_HOST is no such name. */
int image_name_parse(const char *text, struct image_name *name, struct error *err);
bool image_name_is_host(const char *text); /* or NULL */
bool image_name_same_repository(const struct image_name *a, const struct image_name *b);
/* Reads "sha256:HEX". */
bool image_digest_parse(const char *text, struct digest *digest);
