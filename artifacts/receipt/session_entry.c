#include "artifacts/receipt/session_entry.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"

static const char *const event_names[] = {
    [SESSION_EVENT_NONE] = "",
    [SESSION_EVENT_START] = "start",
    [SESSION_EVENT_COMMAND] = "command",
    [SESSION_EVENT_END] = "end",
};

static const json_t *session_of(const struct entry *entry)
{
    return json_object_get(entry->request, "session");
}

enum session_event session_entry_event(const struct entry *entry)
{
    if (entry->kind != ENTRY_RUN || entry->version == 1)
        return SESSION_EVENT_NONE;
    for (enum session_event event = SESSION_EVENT_START; event <= SESSION_EVENT_END; event++)
        if (strcmp(value_text(session_of(entry), "event"), event_names[event]) == 0)
            return event;
    return SESSION_EVENT_NONE;
}

const char *session_entry_event_name(enum session_event event)
{
    return event_names[event];
}

bool session_event_is_start_or_end(enum session_event event)
{
    return event == SESSION_EVENT_START || event == SESSION_EVENT_END;
}

static const char *text_if_in_session(const struct entry *entry, const json_t *object,
                                      const char *key)
{
    return session_entry_event(entry) == SESSION_EVENT_NONE ? "" : value_text(object, key);
}

const char *session_entry_id(const struct entry *entry)
{
    return text_if_in_session(entry, session_of(entry), "id");
}

bool session_entry_is_background(const struct entry *entry)
{
    return json_is_true(json_object_get(session_of(entry), "background"));
}

const char *session_entry_pause(const struct entry *entry)
{
    return text_if_in_session(entry, entry->execution, "pause");
}

const char *session_entry_end_reason(const struct entry *entry)
{
    return text_if_in_session(entry, entry->execution, "ended");
}

static bool is_in_range(const json_t *object, const char *key, json_int_t most)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value >= 1 && value <= most;
}

static int check_grants(const struct entry *entry, bool in_session, struct error *err)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    size_t sessions = 0;
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        sessions += strcmp(value_text(grant, "kind"), "session") == 0;
        if (strcmp(value_text(grant, "kind"), "publish") != 0)
            continue;
        if (!in_session)
            return error_set(err, ERROR_DAMAGED, "it publishes a port, but names no session");
        if (!is_in_range(grant, "port", UINT16_MAX))
            return error_set(err, ERROR_DAMAGED, "its publish grant has no valid port");
    }
    if (in_session && sessions != 1)
        return error_set(err, ERROR_DAMAGED,
                         "it names a session, without exactly one session grant");
    if (!in_session && sessions > 0)
        return error_set(err, ERROR_DAMAGED, "it has a session grant, but names no session");
    return 0;
}

/* An entry that was never sealed may lack the word, and such an entry advances no channel. */
static int check_word(const struct entry *entry, const char *key, bool applies, struct error *err)
{
    bool present = json_object_get(entry->execution, key);
    if (present && !applies)
        return error_set(err, ERROR_DAMAGED, "it has '%s', which such an entry never has", key);
    if (applies && (present || entry->advanced) && !value_text(entry->execution, key)[0])
        return error_set(err, ERROR_DAMAGED, "its '%s' is missing or malformed", key);
    return 0;
}

static bool is_well_formed(const json_t *session, enum session_event event)
{
    const json_t *background = json_object_get(session, "background");
    if (!entry_id_is_valid(value_text(session, "id")) ||
        (background && (event != SESSION_EVENT_COMMAND || !json_is_true(background))))
        return false;
    if (event == SESSION_EVENT_COMMAND)
        return json_is_boolean(json_object_get(session, "terminal"));
    return event != SESSION_EVENT_NONE && is_in_range(session, "idleMs", INT64_MAX) &&
           is_in_range(session, "lifetimeMs", INT64_MAX);
}

int session_entry_check(const struct entry *entry, struct error *err)
{
    if (entry->kind == ENTRY_UNKNOWN)
        return 0;
    enum session_event event = session_entry_event(entry);
    bool is_start = event == SESSION_EVENT_START;
    bool is_end = event == SESSION_EVENT_END;
    if (session_of(entry) && !is_well_formed(session_of(entry), event))
        return error_set(err, ERROR_DAMAGED, "its 'session' is malformed");
    if (is_start != (strcmp(session_entry_id(entry), entry->self.id) == 0))
        return error_set(err, ERROR_DAMAGED, "its session's id is not that of the session's start");
    if (check_grants(entry, event != SESSION_EVENT_NONE, err) < 0 ||
        check_word(entry, "pause", is_end || event == SESSION_EVENT_COMMAND, err) < 0)
        return -1;
    return check_word(entry, "ended", is_end, err);
}
