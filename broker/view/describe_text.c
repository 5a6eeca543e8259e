/* Turns parts of an entry's description into text for people to read. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/grants/environment.h"
#include "broker/view/describe.h"

static void append_word(struct buffer *to, size_t start, const json_t *word)
{
    buffer_printf(to, "%s", to->size > start ? " " : "");
    text_append_shell_word(to, json_string_value(word));
}

static void shorten(struct buffer *to, size_t start, size_t most)
{
    if (to->size - start <= most)
        return;
    size_t end = start + most;
    while ((to->data[end] & 0xc0) == 0x80)
        end--;
    buffer_truncate(to, end);
    buffer_printf(to, "...");
}

void describe_command(const json_t *summary, size_t most, struct buffer *to)
{
    const json_t *argv = json_object_get(summary, "argv");
    size_t start = to->size;
    for (size_t i = 0; i < json_array_size(argv) && to->size - start <= most; i++)
        append_word(to, start, json_array_get(argv, i));
    shorten(to, start, most);
}

void describe_variables(const json_t *description, size_t most, struct buffer *to)
{
    const json_t *all = json_object_get(description, "env");
    size_t start = to->size;
    for (size_t i = environment_count_granted(all);
         i < json_array_size(all) && to->size - start <= most; i++)
        if (!environment_is_standard(json_string_value(json_array_get(all, i))))
            append_word(to, start, json_array_get(all, i));
    shorten(to, start, most);
}

const char *describe_outside_source(const json_t *input)
{
    if (json_object_get(input, "code"))
        return "the request's code";
    if (json_object_get(input, "runner"))
        return "Outseal itself";
    return json_string_value(json_object_get(input, "url"))
               ?: json_object_get(input, "sent") ? "the caller"
                                                 : "the host";
}

void describe_container(const struct entry *entry, struct buffer *to)
{
    struct image image = {0};
    const char *runtime = value_text(entry->execution, "runtime");
    buffer_printf(to, "%s%s%s, on ", value_text(entry->execution, "engine"),
                  runtime[0] ? " with " : "", runtime);
    if (image_from_resource(entry->image, &image))
        buffer_printf(to, "%.*s@%s", (int)strcspn(image.name, "@"), image.name,
                      digest_name(&image.digest).text);
    else
        buffer_printf(to, entry->image ? "a pinned image" : "the host image, which is not pinned");
    if (entry_link_is_set(&image.source))
        buffer_printf(to, ", which was committed from %s", image.source.id);
    const json_t *worker = json_object_get(entry->execution, "worker");
    if (value_text(worker, "node")[0])
        buffer_printf(to, ", as reported by the pod %s/%s on %s", value_text(worker, "namespace"),
                      value_text(worker, "pod"), value_text(worker, "node"));
    else if (worker)
        buffer_printf(to, ", for a pod that reached no node");
}

struct explained_word {
    const char *word;
    const char *meaning;
};

/* A word that a later version signed is given with no meaning. */
static void append_explained(struct buffer *to, const char *word,
                             const struct explained_word *table, size_t count)
{
    buffer_printf(to, "%s", word);
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, table[i].word) == 0)
            buffer_printf(to, " (%s)", table[i].meaning);
}

void describe_session(const struct entry *entry, struct buffer *to)
{
    static const struct explained_word reasons[] = {
        {"stop", "it was asked to stop"},
        {"idle", "it had no command or connection for its --idle time"},
        {"lifetime", "it reached its --lifetime"},
        {"cancel", "by a signal, a revoked token, or its server stopping"},
        {"limit", "it went over a limit, or its container failed"},
    };
    const json_t *session = json_object_get(entry->request, "session");
    const char *id = session_entry_id(entry);
    const char *reason = session_entry_end_reason(entry);
    switch (session_entry_event(entry)) {
    case SESSION_EVENT_NONE:
        break;
    case SESSION_EVENT_START:
        buffer_printf(to, "the start of %s, with --idle %s and --lifetime %s", id,
                      units_time(value_number(session, "idleMs")).text,
                      units_time(value_number(session, "lifetimeMs")).text);
        break;
    case SESSION_EVENT_COMMAND:
        buffer_printf(to, "a %scommand in %s%s",
                      session_entry_is_background(entry) ? "background " : "", id,
                      json_is_true(json_object_get(session, "terminal")) ? ", on a terminal" : "");
        break;
    case SESSION_EVENT_END:
        buffer_printf(to, "the end of %s%s", id, reason[0] ? ": " : "");
        append_explained(to, reason, reasons, COUNT_OF(reasons));
        break;
    }
}

void describe_pause(const struct entry *entry, struct buffer *to)
{
    static const struct explained_word pauses[] = {
        {"freezer", "a cgroup freezer held every process while the files were stored"},
        {"signals", "SIGSTOP held the processes, and hostile code can undo that"},
        {"incomplete", "a process was running, so the files may be from different moments"},
        {"ended", "no process was left when the files were stored"},
    };
    append_explained(to, session_entry_pause(entry), pauses, COUNT_OF(pauses));
}
