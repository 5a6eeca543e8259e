#include "broker/mcp/model_steps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/state_tree.h"
#include "broker/channel/ref.h"

bool model_steps_changed_files(const struct entry *entry)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        struct digest before = state_tree_files_before(entry, tree);
        struct digest after = state_tree_files(entry, tree);
        if (!digest_equal(&before, &after))
            return true;
    }
    return false;
}

bool model_steps_is_step(const struct entry *entry)
{
    if (session_entry_is_background(entry))
        return model_steps_changed_files(entry) && strcmp(session_entry_pause(entry), "ended") != 0;
    return !session_event_is_start_or_end(session_entry_event(entry));
}

static int go_back(const struct broker *broker, struct entry *entry, struct error *err)
{
    struct digest previous = entry->previous.digest;
    entry_free(entry);
    return broker_read(broker, &previous, entry, err);
}

int model_steps_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                        struct error *err)
{
    const char *tilde = strchr(ref, '~');
    if (!tilde)
        return ref_resolve(broker, ref, entry, err);
    char name[CHANNEL_MAX + 1];
    snprintf(name, sizeof name, "%.*s", (int)(tilde - ref), ref);
    if (ref_check(ref, err) < 0 || ref_resolve(broker, name, entry, err) < 0)
        return -1;

    uint64_t wanted = tilde[1] ? strtoull(tilde + 1, NULL, 10) : 1;
    for (uint64_t passed = 0; passed < wanted;) {
        if (!entry_link_is_set(&entry->previous))
            return error_set(err, ERROR_NOT_FOUND,
                             "'%s' is before the start of the channel; the first is ~%" PRIu64, ref,
                             passed);
        passed += model_steps_is_step(entry);
        if (go_back(broker, entry, err) < 0)
            return -1;
    }
    /* Of several entries that have the same files, the model knows only the step. */
    while (!model_steps_is_step(entry) && !model_steps_changed_files(entry) &&
           entry_link_is_set(&entry->previous))
        if (go_back(broker, entry, err) < 0)
            return -1;
    return 0;
}
