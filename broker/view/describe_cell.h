/* Reads the result of a run that was a cell (artifacts/receipt/cell_result.h) on behalf of a
 * caller, who may find that a prune or a bundle has left the result out. */
#pragma once

#include "broker/core/broker.h"

/* Makes the run object's `cell`, which is null if the entry is not a cell. A result that is missing
 * on purpose is given as an empty one, with `truncated` set. */
int describe_cell(const struct broker *broker, const struct entry *entry, json_t **cell,
                  bool *truncated, struct error *err);
/* Finds an output of the entry's cell by its index, which is given as text. Fails unless the store
 * has the output's content. */
int describe_cell_find_output(const struct broker *broker, const struct entry *entry,
                              const char *index, struct object *output, struct error *err);
