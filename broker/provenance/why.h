/* From a file to the entry that wrote it. It is found by content, among the signed receipts
 * themselves, so a copy or a new name makes no difference and no index is believed. */
#pragma once

#include "broker/core/broker.h"

/* Describes the writer, and `depth` levels of what it came from. If several entries wrote those
 * bytes, it is the one whose path is most like the file's, and then the earliest. A file that none
 * wrote fails with ERROR_DAMAGED, as a check does. */
int why_file(const struct broker *broker, const char *path, uint64_t depth, json_t **out,
             struct error *err);
