/* Translates the way in which a run ended into the status in its signed record, and the code that
 * `outseal run` exits with. It also classifies such a status, and sums it up in a word or two. */
#pragma once

#include "artifacts/receipt/entry.h"
#include "artifacts/tree/skipped.h"
#include "executor/engine.h"

enum {
    EXIT_CHECK_FAILED = 1, /* Every command other than `run` uses the first two codes. */
    EXIT_ERROR = 2,
    EXIT_TIMEOUT = 124,
    EXIT_REFUSED = 125,
    EXIT_SIGNAL_BASE = 128,
    EXIT_CANCELLED = 130,
    EXIT_LIMIT = 137,
};

void status_from_exec(struct entry_outcome *to, const struct exec_outcome *outcome);
void status_interrupted(struct entry_outcome *to);
/* Sets the status to "failed", or to "cancelled" if the cause is a cancellation. */
void status_failed(struct entry_outcome *to, const struct error *cause);
/* Sets the status of a run whose outbox was kept because it could not be sealed. A cancelled run
 * stays cancelled, and any other run has failed. */
void status_unsealed(struct entry_outcome *to, const char *error);
/* Sets the status to "secret_withheld" if a file was left out of the stored outbox because it held
 * a secret. */
void status_note_secrets(struct entry *run, const struct skipped *skipped);
bool status_is_success(const struct entry_outcome *outcome);
bool status_is_cancelled(const struct entry_outcome *outcome);
bool status_is_our_fault(const struct entry_outcome *outcome);
/* Returns whether files that the code wrote are missing from the state. The user must then be told,
 * even with --quiet. */
bool status_lacks_files(const struct entry_outcome *outcome);

/* A verdict says in a word or two how an entry ended, such as "exit 0", "timeout", "put" or
 * "session ended (idle)". The end of a session that did not succeed gives its status, as a run
 * does. */
struct verdict {
    char text[48];
};

struct verdict status_verdict(const struct entry *entry);
