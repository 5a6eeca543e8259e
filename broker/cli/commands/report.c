/* Implements the command `report`. */
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/open_broker.h"
#include "broker/cli/output.h"

static int report(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED(output_stream_close) struct output_stream stream;
    struct sink sink = output_stream_open(&stream, STDOUT_FILENO, -1);
    if (open_broker(broker, arguments, err) < 0)
        return -1;
    return broker->backend->report(broker, arguments_operand(arguments, 0),
                                   arguments_value(arguments, "checkpoint"), &sink, err) == 0
               ? 0
               : -1;
}

static const struct flag report_flags[] = {FLAG_KEY, FLAG_CHECKPOINT, {0}};

const struct command command_report = {
    .name = "report",
    .operands = "REF > FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print REF's lineage as one web page, for a reviewer",
    .details =
        "It verifies as it goes. If that fails, the page says where, and the exit code is 1.\n\n"
        "  outseal report job > job.html\n",
    .flags = report_flags,
    .execute = report,
    .opens_store_itself = true,
    .remote = REMOTE_WORKS,
};
