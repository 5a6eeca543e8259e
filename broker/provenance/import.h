/* Imports a bundle into the store, either completely or not at all. The bundle is verified in place
 * before anything is stored.
 *
 * The import is one entry of this store's log. It is on no channel, and its parent is the bundle's
 * head. The entries that it brings keep their ids and signatures, and move no channel's head. */
#pragma once

#include "broker/verify/verify.h"

/* Fills the zeroed `import` with the new entry, and the zeroed `result` with the bundle's
 * verification. */
int import_bundle(const struct broker *broker, const char *path, struct entry *import,
                  struct verification *result, struct error *err);
