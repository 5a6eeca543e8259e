/* Takes in a bundle, all of it or none: it is verified where it lies before a byte is stored.
 *
 * The import is one entry of this store's log, on no channel, whose parent is the bundle's entry.
 * The entries that it brings keep their ids and signatures, and move no head. */
#pragma once

#include "broker/verify/verify.h"

/* Fills a zeroed entry, and a zeroed verification of the bundle. */
int import_bundle(const struct broker *broker, const char *path, struct entry *import,
                  struct verification *result, struct error *err);
