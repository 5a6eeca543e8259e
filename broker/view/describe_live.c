/* Describes the runs that have not ended, and so have no entry yet. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/channel/live_runs.h"
#include "broker/view/describe.h"

json_t *describe_pending(const char *id, bool running, const char *channel, const char *caller,
                         const struct buffer *argv)
{
    static const char *const unknown[] = {
        "previous",      "parent", "exit_code", "signal",  "error", "entry",   "artifact",
        "state",         "home",   "root",      "usage",   "code",  "session", "session_event",
        "session_ended", "pause",  "merged",    "started", "cell"};
    json_t *out =
        json_pack("{ss ss ss? sb ss ss ss ss s{sb sb sb} s[] s[]}", "id", id, "kind", "run",
                  "channel", channel, "advanced", false, "status", running ? "running" : "queued",
                  "caller", caller, "stdout", "", "stderr", "", "truncated", "stdout", false,
                  "stderr", false, "changes", false, "changes", "skipped");
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        value_set(&out, unknown[i], json_null());
    value_set(&out, "labels", json_object());
    if (argv)
        value_set(&out, "argv", value_from_items(argv));
    return out;
}

int describe_live_run(const struct broker *broker, const struct entry *intent, json_t **out,
                      struct error *err)
{
    *out = describe_pending(intent->self.id, live_runs_has_begun(broker, intent->self.id),
                            intent->channel[0] ? intent->channel : NULL,
                            value_text(intent->request, "caller"), NULL);
    value_set(out, "started", json_string(intent->started.text));
    value_set(out, "labels", describe_labels(intent));
    value_set(out, "session", value_or_null(session_entry_id(intent)));
    value_set(out, "session_event",
              value_or_null(session_entry_event_name(session_entry_event(intent))));
    if (describe_argv(broker->store, intent, out, err) < 0)
        return -1;
    return *out ? 0 : error_memory(err);
}

struct live_list {
    const struct broker *broker;
    json_t *items;
};

/* The list is kept in order of starting time. */
static int add_live_run(void *context, const struct entry *intent, struct error *err)
{
    const struct live_list *list = context;
    json_auto_t *item = NULL;
    size_t place = json_array_size(list->items);
    while (place > 0 && strcmp(value_text(json_array_get(list->items, place - 1), "started"),
                               intent->started.text) > 0)
        place--;
    if (describe_live_run(list->broker, intent, &item, err) < 0)
        return -1;
    return json_array_insert(list->items, place, item) < 0 ? error_memory(err) : 0;
}

int describe_live_runs(const struct broker *broker, json_t **list, struct error *err)
{
    if (!(*list = json_array()))
        return error_memory(err);
    return live_runs_visit(broker, add_live_run, &(struct live_list){broker, *list}, err);
}
