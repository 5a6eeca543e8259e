/* Finds the manifest, configuration and layers of a container image on the local disk, so that
 * manifest.h can import the image. The source is the output of `docker save`, an OCI layout as a
 * folder or a tar, or the tar of a root folder. A tar may be compressed, or come through a pipe.
 * Its members are read in place, and none is unpacked under its own name. */
#pragma once

#include "artifacts/image/manifest.h"

struct local_source {
    int fd;
    bool is_folder;
    uint64_t start; /* the offset of the tar in the file */
    uint64_t size;
    json_t *members; /* by path: [offset, size], or the path that it is a link to */
    /* If `has_top` is set, `top` is the shortest path in the tar that looks like the top of an
     * image. It is empty for the tar's own top. */
    bool has_top;
    char top[PATH_MAX];
};

#define OWNED_LOCAL_SOURCE OWNED(local_source_close) struct local_source

void local_source_close(struct local_source *source);
/* Prepares `reader` to read an image from `source`, in which the caller has set `fd` and zeroed the
 * rest. If the source has several images, the one called `name` is chosen. `spare` is an empty file
 * into which a tar can be decompressed. */
int local_source_read(struct local_source *source, int spare, const struct image_name *name,
                      struct image_manifest *reader, struct image *image, struct error *err);
