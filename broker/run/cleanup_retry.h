/* Remembers the containers and cgroups of dead runs that could not be removed, and tries again.
 *
 * Each such run has a file `unswept/ID` in the store, outside the cache, so that the run can be
 * logged in the meantime. Every process that opens the store makes a brief attempt. A slow attempt
 * postpones the next attempt, and the file is dropped after a week, so that a broken engine does
 * not slow the store for ever. */
#pragma once

#include "broker/core/broker.h"
#include "executor/engine.h"

/* `residue` is the engine's list of what the run may have left behind. */
int cleanup_retry_add(const struct broker *broker, const char *id, const struct engine *engine,
                      const struct buffer *residue, struct error *err);
void cleanup_retry_all(const struct broker *broker);
