/* Keeps the store's table of container images, which maps each image's name to its description.
 * Each row is signed, so only the holder of the store's key can add or change one. Removing an
 * image leaves its files in the store, because the records of past runs may refer to them. */
#pragma once

#include "artifacts/image/image.h"
#include "artifacts/store/store.h"

/* Replaces any image of the same name, in one durable commit. */
int catalog_put(struct store *store, const struct image *image, struct error *err);
/* The next two functions return 1, or 0 if there is no such image. catalog_get fills a zeroed
 * image. */
int catalog_get(struct store *store, const char *name, struct image *image, struct error *err);
int catalog_remove(struct store *store, const char *name, struct error *err);
/* Returns 1 if the name stands for that tree, and 0 if not, or if its record is damaged. */
int catalog_has(struct store *store, const char *name, const struct digest *tree,
                struct error *err);
int catalog_list(struct store *store, struct buffer *names, struct error *err);

/* A key rotation signs these rows again. */
extern const struct signed_row_kind catalog_rows;
