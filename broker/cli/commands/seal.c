/* Implements the command `seal`. */
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/core/exit_status.h"

static int seal(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    const char *ref = arguments_operand(arguments, 0);
    if (broker->backend->seal(broker, ref, &entry, err) < 0)
        return -1;
    bool withheld = status_lacks_files(&entry.outcome);
    int result = 0;
    if (arguments_has(arguments, "json"))
        result = entry_text_print_json(broker, &entry, err);
    else if (withheld || !arguments_has(arguments, "quiet"))
        result = entry_text_print_summary(broker, &entry, stdout, "", err);
    return result < 0 ? -1 : withheld ? EXIT_REFUSED : 0;
}

const struct command command_seal = {
    .name = "seal",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Finish the seal of a run whose outbox was kept",
    .details =
        "An outbox is kept if the disk was full, the store was locked, or sealing was cancelled.\n"
        "'outseal doctor' lists them. The result is a new entry, and the channel moves only if\n"
        "its head is the same as when the run began. If the run had a --secret, export that\n"
        "variable again, so that the outbox can be searched for it.\n",
    .flags = quiet_or_json,
    .execute = seal,
    .remote = REMOTE_WORKS,
};
