/* Pulls, imports, commits, finds and removes the container images in a store. An image is there
 * whole or not at all: its name is committed last, and the content of an image that was refused is
 * removed. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/policy/policy.h"

struct image_request {
    const char *name;
    uint64_t max_size; /* the limit on its unpacked size, or 0 for the default */
};

/* The next three functions fill a zeroed image. They return 1, or 0 if the name stood for the same
 * image before. */
int images_pull(const struct broker *broker, const struct image_request *request,
                struct image *image, struct error *err);
/* `source` is a path, or "-" for stdin. */
int images_import(const struct broker *broker, const struct image_request *request,
                  const char *source, struct image *image, struct error *err);
/* Saves the image of REF's state, with that state's changes to it; see commit.h. */
int images_commit(const struct broker *broker, const char *ref, const char *name,
                  struct image *image, struct error *err);

/* Fills a zeroed image. `text` is a name, a name with a digest, or "sha256:HEX" alone. If several
 * names have the digest, a name that `policy` allows is preferred. `policy` may be NULL. */
int images_find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image *image, struct error *err);
/* Fills a zeroed image with the one that a state pins. `pin` is from entry_pinned_image. */
int images_find_pinned(const struct broker *broker, const struct policy *policy, const json_t *pin,
                       struct image *image, struct error *err);
/* Fails with a message that says how to get an image which a receipt names and the store lacks. */
int images_explain_absence(const struct image *claimed, struct error *err);
/* Protects an image's files from a prune, for as long as the caller's lease lasts. Fails if some
 * files were removed between the time when the image was found and the start of the lease. */
int images_hold(const struct broker *broker, const struct image *image, struct error *err);
/* Returns whether the image's name is a registry's tag, which may have moved since the pull. */
bool images_can_refresh(const struct image *image);
/* Removes an image's name, or every name of a digest. Appends the removed names to a list of
 * strings. */
int images_remove(const struct broker *broker, const char *text, struct buffer *names,
                  struct error *err);
