#include "broker/status.h"

#include <stdio.h>
#include <string.h>

static void set(struct entry_outcome *to, const char *status, int exit_code, const char *error)
{
    snprintf(to->status, sizeof to->status, "%s", status);
    snprintf(to->error, sizeof to->error, "%s", error);
    to->exit_code = exit_code;
    to->signal = 0;
}

void status_from_job(struct entry_outcome *to, const struct outcome *outcome)
{
    static const struct {
        const char *name;
        int exit_code; /* the command's own code, or its signal, is added to the first two */
    } statuses[] = {
        [JOB_EXITED] = {"exited", 0},
        [JOB_SIGNALED] = {"signaled", EXIT_SIGNAL_BASE},
        [JOB_TIMEOUT] = {"timeout", EXIT_TIMEOUT},
        [JOB_MEMORY_LIMIT] = {"memory_limit", EXIT_LIMIT},
        [JOB_OUTBOX_LIMIT] = {"outbox_limit", EXIT_LIMIT},
        [JOB_CANCELLED] = {"cancelled", EXIT_CANCELLED},
    };
    int own = outcome->status <= JOB_SIGNALED ? outcome->code : 0;
    set(to, statuses[outcome->status].name, statuses[outcome->status].exit_code + own,
        outcome->detail);
    to->signal = outcome->status == JOB_SIGNALED ? own : 0;
    to->wall_ms = outcome->wall_ms;
    to->cpu_ms = outcome->cpu_ms;
    to->peak_memory = outcome->peak_memory;
}

void status_interrupted(struct entry_outcome *to)
{
    set(to, "interrupted", EXIT_REFUSED, "its broker ended before it was sealed");
}

void status_failed(struct entry_outcome *to, const struct error *cause)
{
    if (cause->code == ECANCELED)
        set(to, "cancelled", EXIT_CANCELLED, "");
    else
        set(to, "failed", EXIT_REFUSED, cause->message);
}

bool status_is_success(const struct entry_outcome *outcome)
{
    return strcmp(outcome->status, "exited") == 0 && outcome->exit_code == 0;
}

bool status_is_cancelled(const struct entry_outcome *outcome)
{
    return strcmp(outcome->status, "cancelled") == 0;
}

bool status_is_our_fault(const struct entry_outcome *outcome)
{
    return strcmp(outcome->status, "failed") == 0;
}

struct verdict status_verdict(const struct entry *entry)
{
    const struct entry_outcome *outcome = &entry->outcome;
    struct verdict out;
    if (entry->kind != ENTRY_RUN)
        snprintf(out.text, sizeof out.text, "%s", entry_kind_name(entry->kind));
    else if (outcome->signal)
        snprintf(out.text, sizeof out.text, "signal %d", outcome->signal);
    else if (strcmp(outcome->status, "exited") == 0)
        snprintf(out.text, sizeof out.text, "exit %d", outcome->exit_code);
    else
        snprintf(out.text, sizeof out.text, "%s", outcome->status);
    return out;
}
