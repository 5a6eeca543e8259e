/* How a run ended, as receipts and callers are told: a status, and the code that
 * `run` exits with. */
#pragma once

#include "artifacts/receipt/entry.h"
#include "artifacts/tree/skipped.h"
#include "executor/engine.h"

enum {
    EXIT_CHECK_FAILED = 1, /* these two are for every command but `run` */
    EXIT_ERROR = 2,
    EXIT_TIMEOUT = 124,
    EXIT_REFUSED = 125,
    EXIT_SIGNAL_BASE = 128,
    EXIT_CANCELLED = 130,
    EXIT_LIMIT = 137,
};

void status_from_job(struct entry_outcome *to, const struct outcome *outcome);
void status_interrupted(struct entry_outcome *to);
void status_failed(struct entry_outcome *to, const struct error *cause); /* or was cancelled */
/* For a run whose outbox is kept. One that was cancelled stays so, and any other has failed. */
void status_unsealed(struct entry_outcome *to, const char *error);
/* Once the outbox is stored: if a secret was found in it, that becomes the run's status. */
void status_note_secrets(struct entry *run, const struct skipped *skipped);
bool status_is_success(const struct entry_outcome *outcome);
bool status_is_cancelled(const struct entry_outcome *outcome);
bool status_is_our_fault(const struct entry_outcome *outcome);
/* Whether files that the code wrote are missing from the state, in a way that must be told even to
 * someone who asked for no summary. */
bool status_lacks_files(const struct entry_outcome *outcome);

/* For people: "exit 0", "timeout", "put" and the like. */
struct verdict {
    char text[48];
};

struct verdict status_verdict(const struct entry *entry);
