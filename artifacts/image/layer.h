/* Reads one layer of an image, which is a tar, and applies its members to a root file system.
 * Owners, extended attributes, setuid bits, devices and FIFOs are dropped, as they are from any
 * state. For a plain tree (see rootfs.h), a device or a FIFO is an error. */
#pragma once

#include "artifacts/image/rootfs.h"
#include "artifacts/tar/blob.h"

/* Stages the layer's files in the store. `content` gets the digest of the uncompressed tar. */
int layer_apply(struct store *store, struct rootfs *rootfs, const struct blob *blob,
                struct unpack_limit *unpack_limit, struct digest *content, struct error *err);
