/* Reads one layer of a container image, which is a tar. It puts the layer's files into the store,
 * and applies its members to the root file system that rootfs.h builds in memory. Owners, extended
 * attributes, setuid bits, devices and FIFOs are dropped, because a stored tree cannot hold them.
 *
 * The module also reads the tars of ordinary files that clients upload. In such a tar, a device or
 * a FIFO is an error. */
#pragma once

#include "artifacts/image/rootfs.h"
#include "artifacts/tar/blob.h"

/* Stages the layer's files in the store. `content` gets the digest of the uncompressed tar. */
int layer_apply(struct store *store, struct rootfs *rootfs, const struct blob *blob,
                struct unpack_limit *unpack_limit, struct digest *content, struct error *err);
