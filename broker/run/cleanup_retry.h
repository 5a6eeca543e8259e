/* Remembers the containers and cgroups of dead runs that could not be removed, and tries again.
 *
 * Each has a file `unswept/ID` in the store, outside the cache, so that the run's intent can end.
 * Every process that opens the store makes a brief attempt. An attempt that was slow puts off the
 * next, and after a week the file is dropped, so that nothing slows the store for ever. */
#pragma once

#include "broker/core/broker.h"
#include "executor/engine.h"

int cleanup_retry_add(const struct broker *broker, const char *id, const struct engine *engine,
                      const struct buffer *residue, struct error *err);
void cleanup_retry_all(const struct broker *broker);
