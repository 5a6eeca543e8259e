/* How a run ended, as receipts and callers are told: a status, and the code that
 * `run` exits with. */
#pragma once

#include "artifacts/entry.h"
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
bool status_is_success(const struct entry_outcome *outcome);
bool status_is_cancelled(const struct entry_outcome *outcome);
bool status_is_our_fault(const struct entry_outcome *outcome);

/* For people: "exit 0", "timeout", "put" and the like. */
struct verdict {
    char text[48];
};

struct verdict status_verdict(const struct entry *entry);
