/* A bundle may leave out the files of earlier states. After its import they are absent by
 * agreement, and asking for one is a mistake with a cure, not damage. */
#pragma once

#include "broker/broker.h"

/* Fails if `item`, of the entry's state, is or holds such a file. NULL is the whole state. */
int omitted_check_files(const struct broker *broker, const struct entry *entry,
                        const struct tree_entry *item, struct error *err);
/* After content of the entry's was not found: says so in `err`, if that is why. Yields -1. */
int omitted_explain(const struct broker *broker, const struct entry *entry,
                    const struct digest *content, struct error *err);
