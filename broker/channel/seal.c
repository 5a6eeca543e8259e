#include "broker/channel/seal.h"

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/tree/diff.h"
#include "broker/core/caller_scope.h"

enum {
    /* With the other bounded parts, this keeps every receipt under its limit. */
    MAX_SUBJECT_BYTES = 256 * 1024,
    CANCEL_GRACE_MS = 5000,
    MS_FOR_EACH_GIB = 60 * 1000,
};

struct subjects {
    struct entry *entry;
    size_t bytes;
};

static int add_subject(void *context, const struct change *change, struct error *err)
{
    struct subjects *subjects = context;
    struct entry *entry = subjects->entry;
    if (!diff_writes_file(change))
        return 0;
    json_auto_t *file = statement_file(change->path, &change->entry->digest);
    if (!file)
        return error_memory(err);
    subjects->bytes += json_dumpb(file, NULL, 0, JSON_COMPACT);
    if (json_array_size(entry->files) == STATEMENT_MAX_FILES || subjects->bytes > MAX_SUBJECT_BYTES)
        return DIFF_STOP;
    return json_array_append(entry->files, file) < 0 ? error_memory(err) : 0;
}

static int list_skipped(const struct broker *broker, struct entry *entry,
                        const struct skipped *skipped, struct error *err)
{
    json_decref(entry->skipped);
    entry->skipped = json_array();
    entry->skipped_count = skipped->count;
    for (const char *path = NULL, *reason = NULL; skipped_next(skipped, &path, &reason);)
        value_push(&entry->skipped,
                   json_pack("{so ss}", "path", value_from_bytes(path), "reason", reason));
    if (buffer_check(&skipped->items, err) < 0)
        return -1;
    return value_spill(broker->store, &entry->skipped, err);
}

int seal_state(const struct broker *broker, struct entry *entry, const struct digest *state,
               const struct skipped *skipped, struct speculative_tar *speculative_tar,
               struct error *err)
{
    struct object artifact;
    const struct digest *before = &entry->parent_state;
    if ((speculative_tar ? speculative_tar_store(speculative_tar, before, state, &artifact, err)
                         : artifact_store(broker->store, before, state, &artifact, err)) < 0)
        return -1;
    entry->state = *state;
    entry->artifact = artifact.digest;

    json_decref(entry->files);
    entry->files = json_array();
    int stopped = diff_states(broker->store, before, state, add_subject,
                              &(struct subjects){.entry = entry}, err);
    entry->files_complete = stopped == 0;
    if (stopped < 0)
        return -1;
    return list_skipped(broker, entry, skipped ? skipped : &(struct skipped){0}, err);
}

uint64_t seal_limit(const struct entry *run, enum limit limit)
{
    return value_number(json_object_get(run->request, "limits"), limit_rules[limit].field);
}

/* The store's owner may wait for as long as they like. A server's caller gets a time limit, because
 * the seal occupies one of the server's workers and code can make an outbox that is very slow to
 * read. */
struct stage_limits seal_stage_limits(const struct broker *broker, const struct entry *run,
                                      int cancel_fd)
{
    struct stage_limits limits = {.cancel_fd = cancel_fd, .grace_ms = CANCEL_GRACE_MS};
    if (broker->caller && !broker->caller->local) {
        limits.time_ms = seal_limit(run, LIMIT_TIMEOUT) +
                         (seal_limit(run, LIMIT_OUTBOX_SIZE) / GIB + 1) * MS_FOR_EACH_GIB;
        limits.cure = "the store's owner has no such limit";
    }
    return limits;
}

json_t *seal_request(const struct broker *broker, const struct entry *entry)
{
    json_t *request =
        json_pack("{ss? s[]}", "channel", entry->channel[0] ? entry->channel : NULL, "grants");
    caller_add_to_request(broker, entry, &request);
    return request;
}

int seal_add_list(const struct broker *broker, struct entry *entry, const char *key, json_t *list,
                  struct error *err)
{
    int result = value_spill(broker->store, &list, err);
    value_set(&entry->request, key, list);
    return result < 0 ? -1 : entry->request ? 0 : error_memory(err);
}
