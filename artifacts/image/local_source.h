/* An image on the local disk: what `docker save` writes, an OCI layout as a folder or a tar, or the
 * tar of a root folder. A tar may be compressed, or come through a pipe. Its members are read where
 * they lie, and none is unpacked by its name. */
#pragma once

#include "artifacts/image/manifest.h"

struct parcel {
    int fd;
    bool is_folder;
    uint64_t start; /* of the tar in that file */
    uint64_t size;
    json_t *members; /* by path: [offset, size], or the path that it is a link to */
    /* The shortest path in a tar that looks like the top of an image, if `has_top`. It is empty for
     * the tar's own top. */
    bool has_top;
    char top[PATH_MAX];
};

#define OWNED_PARCEL OWNED(parcel_close) struct parcel

void parcel_close(struct parcel *parcel);
/* Takes `parcel->fd`, with the rest zeroed, and fills in a recipe that reads from the parcel. Of
 * several images, it takes the one called `name`. `spare` is an empty file to unpack a tar into. */
int parcel_read(struct parcel *parcel, int spare, const struct image_name *name,
                struct recipe *recipe, struct image *image, struct error *err);
