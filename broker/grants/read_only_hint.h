/* Decides whether a failed run's summary should name --writable-root. */
#pragma once

#include "broker/core/broker.h"

/* Returns whether the run could have had a writable root, and seems to have failed for lack of one.
 * That is so if it started in a folder of the image, or if its output complains of a read-only file
 * or of not being root. */
bool read_only_hint_applies(const struct broker *broker, const struct entry *entry);
