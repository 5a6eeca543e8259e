#include "broker/run/session_result.h"

#include <stdio.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/core/session_message.h"

json_t *session_result_write_outcome(const struct exec_outcome *outcome)
{
    return json_pack("{si si sI sI sI so si}", "status", (int)outcome->status, "code",
                     outcome->code, "wall_ms", (json_int_t)outcome->wall_ms, "cpu_ms",
                     (json_int_t)outcome->cpu_ms, "peak_memory", (json_int_t)outcome->peak_memory,
                     "detail", value_or_null(outcome->detail), "trees_that_fit",
                     (int)outcome->trees_that_fit);
}

void session_result_read_outcome(const json_t *message, struct exec_outcome *outcome)
{
    outcome->status = (enum exec_status)value_number(message, "status");
    outcome->code = (int)value_number(message, "code");
    outcome->wall_ms = value_number(message, "wall_ms");
    outcome->cpu_ms = value_number(message, "cpu_ms");
    outcome->peak_memory = value_number(message, "peak_memory");
    outcome->trees_that_fit = (unsigned)value_number(message, "trees_that_fit");
    snprintf(outcome->detail, sizeof outcome->detail, "%s", value_text(message, "detail"));
}

void session_result_write_state(json_t **message, const struct scanned_state *scanned,
                                const struct entry *logs)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        const struct skipped *skipped = &scanned->skipped[tree];
        if (scanned->trees[tree].present)
            value_set(message, state_tree_name(tree),
                      json_pack("{so so sI sI}", "digest",
                                value_from_digest(&scanned->trees[tree].digest), "skipped",
                                session_message_bytes(&skipped->items), "count",
                                (json_int_t)skipped->count, "secrets",
                                (json_int_t)skipped->secrets));
    }
    if (logs->network) {
        value_set(message, "network", json_incref(logs->network));
        value_set(message, "network_log", value_from_digest(&logs->network_log));
    }
    if (logs->unresolved.present)
        value_set(message, "unresolved", value_from_digest(&logs->unresolved.digest));
}

/* Returns 1 if the object has the digest, which is then held, or 0. */
static int read_held(struct store *store, const json_t *object, const char *key, enum hold kind,
                     struct digest *digest, struct error *err)
{
    if (!value_to_digest(json_object_get(object, key), digest))
        return 0;
    return store_hold(store, kind, digest, err) < 0 ? -1 : 1;
}

int session_result_read_state(struct store *store, const json_t *message,
                              struct scanned_state *scanned, struct entry *entry, struct error *err)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        const json_t *object = json_object_get(message, state_tree_name(tree));
        struct skipped *skipped = &scanned->skipped[tree];
        int found =
            read_held(store, object, "digest", HOLD_TREE, &scanned->trees[tree].digest, err);
        if (found < 0 || session_message_read_bytes(object, "skipped", &skipped->items, err) < 0)
            return -1;
        scanned->trees[tree].present = found;
        skipped->count = value_number(object, "count");
        skipped->secrets = value_number(object, "secrets");
    }
    json_decref(entry->network);
    entry->network = json_incref(json_object_get(message, "network"));
    int found =
        read_held(store, message, "unresolved", HOLD_OBJECT, &entry->unresolved.digest, err);
    entry->unresolved.present = found > 0;
    return found < 0
               ? -1
               : read_held(store, message, "network_log", HOLD_OBJECT, &entry->network_log, err);
}
