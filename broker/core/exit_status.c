#include "broker/core/exit_status.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/session_entry.h"

static void set(struct entry_outcome *to, const char *status, int exit_code, const char *error)
{
    snprintf(to->status, sizeof to->status, "%s", status);
    snprintf(to->error, sizeof to->error, "%s", error);
    to->exit_code = exit_code;
    to->signal = 0;
}

void status_from_exec(struct entry_outcome *to, const struct exec_outcome *outcome)
{
    static const struct {
        const char *name;
        int exit_code; /* The command's own code or signal is added in the first two rows. */
    } statuses[] = {
        [EXEC_EXITED] = {"exited", 0},
        [EXEC_SIGNALED] = {"signaled", EXIT_SIGNAL_BASE},
        [EXEC_TIMEOUT] = {"timeout", EXIT_TIMEOUT},
        [EXEC_MEMORY_LIMIT] = {"memory_limit", EXIT_LIMIT},
        [EXEC_OUTBOX_LIMIT] = {"outbox_limit", EXIT_LIMIT},
        [EXEC_CANCELLED] = {"cancelled", EXIT_CANCELLED},
    };
    int own = outcome->status <= EXEC_SIGNALED ? outcome->code : 0;
    set(to, statuses[outcome->status].name, statuses[outcome->status].exit_code + own,
        outcome->detail);
    to->signal = outcome->status == EXEC_SIGNALED ? own : 0;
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

void status_unsealed(struct entry_outcome *to, const char *error)
{
    if (status_is_cancelled(to))
        set(to, "cancelled", EXIT_CANCELLED, error);
    else
        set(to, "failed", EXIT_REFUSED, error);
}

/* The list of skipped paths is bounded, so it may name none of the files that held a secret. */
static const char *first_secret(const struct skipped *skipped)
{
    for (const char *path = NULL, *reason = NULL; skipped_next(skipped, &path, &reason);)
        if (strcmp(reason, SKIPPED_SECRET) == 0)
            return path;
    return "a file";
}

static struct verdict outcome_in_words(const struct entry_outcome *outcome)
{
    struct verdict out;
    if (outcome->signal)
        snprintf(out.text, sizeof out.text, "signal %d", outcome->signal);
    else if (strcmp(outcome->status, "exited") == 0)
        snprintf(out.text, sizeof out.text, "exit %d", outcome->exit_code);
    else
        snprintf(out.text, sizeof out.text, "%s", outcome->status);
    return out;
}

void status_note_secrets(struct entry *run, const struct skipped *skipped)
{
    if (skipped->secrets == 0)
        return;
    char error[sizeof run->outcome.error];
    char others[64] = " holds a secret and was";
    if (skipped->secrets > 1)
        snprintf(others, sizeof others, " and %" PRIu64 " more hold a secret and were",
                 skipped->secrets - 1);
    snprintf(error, sizeof error, "%.512s%s %s %s", first_secret(skipped), others,
             session_entry_event(run) == SESSION_EVENT_END
                 ? "not kept; the session itself ended with"
                 : "not kept; the command itself ended with",
             outcome_in_words(&run->outcome).text);
    set(&run->outcome, "secret_withheld", EXIT_REFUSED, error);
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

bool status_lacks_files(const struct entry_outcome *outcome)
{
    return status_is_our_fault(outcome) || strcmp(outcome->status, "secret_withheld") == 0 ||
           (status_is_cancelled(outcome) && outcome->error[0]);
}

struct verdict status_verdict(const struct entry *entry)
{
    enum session_event event = session_entry_event(entry);
    const char *reason = session_entry_end_reason(entry);
    struct verdict out;
    if (entry->kind != ENTRY_RUN)
        snprintf(out.text, sizeof out.text, "%s", entry_kind_name(entry->kind));
    else if (!session_event_is_start_or_end(event) || !status_is_success(&entry->outcome))
        out = outcome_in_words(&entry->outcome);
    else if (event == SESSION_EVENT_START)
        snprintf(out.text, sizeof out.text, "session started");
    else
        snprintf(out.text, sizeof out.text, reason[0] ? "session ended (%.24s)" : "session ended%s",
                 reason);
    return out;
}
