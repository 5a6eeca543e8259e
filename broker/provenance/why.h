/* Implements `outseal why`, which finds the recorded step that wrote a given file, and describes
 * that step and those that it came from. The search is by content, among the signed records
 * themselves, so it works for a renamed copy and relies on no index. */
#pragma once

#include "broker/channel/channel_history.h"

/* A server's log is searched with these operations of broker/backend/backend.h. */
struct why_server {
    history_lister *history;
    int (*prefetch_entry)(const struct broker *broker, const struct entry *entry,
                          struct error *err);
};

/* Describes the entry that wrote the file, and `depth` levels of the entries that it came from. If
 * several entries wrote those bytes, the one whose path is most like the file's is chosen, and then
 * the earliest. If no entry wrote them, the error is ERROR_DAMAGED, as for a failed
 * verification. `server` is NULL for a local store. */
int why_file(const struct broker *broker, const struct why_server *server, const char *path,
             uint64_t depth, json_t **out, struct error *err);
