#include "broker/mcp/model_steps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/state_tree.h"
#include "artifacts/tree/diff.h"
#include "broker/channel/ref.h"

/* The cell runner rewrites files in this folder of home even for a cell that only looks at a value.
 * It rewrites the summary only if the cell changed something. */
#define VARIABLES_FOLDER ".local/state/outseal/variables/"
#define VARIABLES_SUMMARY VARIABLES_FOLDER "summary"

static int stop_at_change(void *context, const struct change *change, struct error *err)
{
    bool is_home_of_cell = *(const bool *)context;
    bool is_ignored = is_home_of_cell && strcmp(change->path, VARIABLES_SUMMARY) != 0 &&
                      strncmp(change->path, VARIABLES_FOLDER, strlen(VARIABLES_FOLDER)) == 0;
    return is_ignored ? 0 : DIFF_STOP;
}

/* The parent of a rollback is the entry that it went back to, so the files that the channel had
 * before it are those of the previous entry. */
bool model_steps_changed_files(const struct broker *broker, const struct entry *entry)
{
    struct error ignored;
    OWNED_ENTRY previous = {0};
    bool follows_parent = digest_equal(&entry->previous.digest, &entry->parent.digest);
    if (!follows_parent && (!entry_link_is_set(&entry->previous) ||
                            broker_read(broker, &entry->previous.digest, &previous, &ignored) < 0))
        return true;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        struct digest before = follows_parent ? state_tree_files_before(entry, tree)
                                              : state_tree_files(&previous, tree);
        struct digest after = state_tree_files(entry, tree);
        struct digest empty = tree_empty();
        bool is_home_of_cell = tree == STATE_HOME && entry->cell.present;
        if (!digest_equal(&before, &after) &&
            diff_states(broker->store, digest_equal(&before, &empty) ? NULL : &before, &after,
                        stop_at_change, &is_home_of_cell, &ignored) != 0)
            return true;
    }
    return false;
}

bool model_steps_is_step(const struct broker *broker, const struct entry *entry)
{
    if (session_event_is_start_or_end(session_entry_event(entry)) ||
        (session_entry_is_background(entry) && strcmp(session_entry_pause(entry), "ended") == 0))
        return false;
    return model_steps_changed_files(broker, entry);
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
            return error_set_code(err, ERROR_NOT_FOUND, ERANGE,
                                  "'%s' is before the start of the channel, since only steps that "
                                  "changed something count; the first is ~%" PRIu64,
                                  ref, passed);
        passed += model_steps_is_step(broker, entry);
        if (go_back(broker, entry, err) < 0)
            return -1;
    }
    /* Of several entries that have the same files, the model knows only the step. */
    while (!model_steps_changed_files(broker, entry) && entry_link_is_set(&entry->previous))
        if (go_back(broker, entry, err) < 0)
            return -1;
    return 0;
}
