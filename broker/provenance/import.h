/* Imports a bundle into the store, either completely or not at all. A bundle is a file that holds
 * an exported entry, the signed record of one step, with its files and all the entries that it came
 * from. The bundle is verified in place before anything is stored.
 *
 * The import is itself one entry of this store's log. It is on no channel, and its parent is the
 * entry that the bundle was exported for. The imported entries keep their ids and signatures, and
 * do not advance any channel. */
#pragma once

#include "broker/verify/verify.h"

/* Fills the zeroed `import` with the new entry, and the zeroed `result` with the bundle's
 * verification. */
int import_bundle(const struct broker *broker, const char *path, struct entry *import,
                  struct verification *result, struct error *err);
