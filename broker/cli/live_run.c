#include "broker/cli/live_run.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/backend/backend.h"
#include "broker/channel/ref.h"

static int find_live(const struct broker *broker, const char *ref, bool by_channel, json_t **live,
                     struct error *err)
{
    json_auto_t *runs = NULL;
    if (broker->backend->live_runs(broker, &runs, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = json_array_get(runs, i);
        bool is_on_channel = by_channel && strcmp(value_text(run, "channel"), ref) == 0 &&
                             strcmp(value_text(run, "status"), "running") == 0;
        if (!is_on_channel && !ref_begins_id(ref, value_text(run, "id")))
            continue;
        if (*live)
            return error_set(err, ERROR_INVALID,
                             "'%s' fits several live runs; give an id from 'outseal ps'", ref);
        *live = json_incref(run);
    }
    return 0;
}

int live_run_resolve(const struct broker *broker, const char *ref, bool by_channel,
                     struct entry *entry, json_t **live, struct error *err)
{
    if (!by_channel && ref_resolve(broker, ref, entry, err) == 0)
        return 0;
    if ((!by_channel && err->kind != ERROR_NOT_FOUND) ||
        find_live(broker, ref, by_channel, live, err) < 0)
        return -1;
    /* A run that was live at first may have ended since. */
    entry_free(entry);
    return *live ? 0 : ref_resolve(broker, ref, entry, err);
}

int live_run_find_session(const struct broker *broker, const char *name, struct buffer *channel,
                          struct error *err)
{
    json_auto_t *sessions = NULL;
    bool is_id = strncmp(name, ENTRY_ID_PREFIX, strlen(ENTRY_ID_PREFIX)) == 0;
    if (is_id && broker->backend->session_list(broker, &sessions, err) < 0)
        return -1;
    size_t count = !is_id;
    for (size_t i = 0; i < json_array_size(sessions); i++)
        if (ref_begins_id(name, value_text(json_array_get(sessions, i), "id")) && count++ == 0)
            buffer_printf(channel, "%s", value_text(json_array_get(sessions, i), "channel"));
    if (count != 1)
        return error_set(err, ERROR_NOT_FOUND,
                         "'%s' is not the id of one live session; 'outseal session ls' lists them",
                         name);
    buffer_printf(channel, "%s", is_id ? "" : name);
    return buffer_check(channel, err);
}
