/* One layer of an image: a tar, read once. Owners, attributes, setuid bits, devices and FIFOs are
 * dropped, as they are from any state. A plain tree refuses the last two. */
#pragma once

#include "artifacts/image/rootfs.h"
#include "artifacts/tar/blob.h"

/* Stages its files in the store. `content` is the digest of the tar without its compression. */
int layer_apply(struct store *store, struct rootfs *rootfs, const struct blob *blob,
                struct allowance *allowance, struct digest *content, struct error *err);
