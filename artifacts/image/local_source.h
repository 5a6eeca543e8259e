/* An image on the local disk: what `docker save` writes, an OCI layout as a folder or a tar, or the
 * tar of a root folder. A tar may be compressed, or come through a pipe. Its members are read where
 * they lie, and none is unpacked by its name. */
#pragma once

#include "artifacts/image/manifest.h"

struct local_source {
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

#define OWNED_LOCAL_SOURCE OWNED(local_source_close) struct local_source

void local_source_close(struct local_source *local_source);
/* Takes `local source->fd`, with the rest zeroed, and fills in a image manifest that reads from the
 * local source. Of several images, it takes the one called `name`. `spare` is an empty file to
 * unpack a tar into. */
int local_source_read(struct local_source *local_source, int spare, const struct image_name *name,
                      struct image_manifest *image_manifest, struct image *image,
                      struct error *err);
