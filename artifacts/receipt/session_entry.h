/* Reads what an entry, the signed record of one step, says about the session that it came from. A
 * session keeps one container alive for many commands. Its start, each of its commands and its end
 * are entries of the kind `run`, and the start and the end have no command.
 *
 * The readers accept any entry, and give "" for a text that it lacks. */
#pragma once

#include "artifacts/receipt/entry.h"

enum session_event {
    SESSION_EVENT_NONE, /* The entry did not come from a session. */
    SESSION_EVENT_START,
    SESSION_EVENT_COMMAND,
    SESSION_EVENT_END,
};

enum session_event session_entry_event(const struct entry *entry);
/* Returns "start", "command", "end" or "". */
const char *session_entry_event_name(enum session_event event);
bool session_event_is_start_or_end(enum session_event event);

/* Returns the session's id, which is the id of its start. */
const char *session_entry_id(const struct entry *entry);
/* Returns whether the entry is a command that was started to run in the background. */
bool session_entry_is_background(const struct entry *entry);
/* Returns how the container was paused while the entry's files were stored. */
const char *session_entry_pause(const struct entry *entry);
/* Returns why the session ended, if the entry is its end and the reason is known. */
const char *session_entry_end_reason(const struct entry *entry);

/* Fails with ERROR_DAMAGED unless the entry's session fields are well formed, and agree with each
 * other and with its grants. An entry that did not come from a session must have none of them. */
int session_entry_check(const struct entry *entry, struct error *err);
