/* Implements `outseal why`, which finds the recorded step that wrote a given file, and describes
 * that step and those that it came from. The search is by content, among the signed records
 * themselves, so it works for a renamed copy and relies on no index. */
#pragma once

#include "broker/core/broker.h"

/* Describes the entry that wrote the file, and `depth` levels of the entries that it came from. If
 * several entries wrote those bytes, the one whose path is most like the file's is chosen, and then
 * the earliest. If no entry wrote them, the error is ERROR_DAMAGED, as for a failed
 * verification. */
int why_file(const struct broker *broker, const char *path, uint64_t depth, json_t **out,
             struct error *err);
