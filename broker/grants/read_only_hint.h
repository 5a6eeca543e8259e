/* Decides whether the summary of a failed run should suggest --writable-root, the flag that lets
 * the code run as root in the container and change its image's files. */
#pragma once

#include "broker/core/broker.h"

/* Returns whether the run could have had a writable root, and seems to have failed for lack of one.
 * That is so if it started in a folder of the image, or if its output complains of a read-only file
 * or of not being root. */
bool read_only_hint_applies(const struct broker *broker, const struct entry *entry);
