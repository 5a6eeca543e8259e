/* Implements the commands `put`, `fork` and `reset`. */
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"

static int report(const struct broker *broker, const struct arguments *arguments,
                  const struct entry *entry, struct error *err)
{
    if (arguments_has(arguments, "json"))
        return entry_text_print_json(broker, entry, err);
    return arguments_has(arguments, "quiet")
               ? 0
               : entry_text_print_summary(broker, entry, stdout, "", err);
}

static int put(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER paths = {0};
    const char *channel = arguments_operand(arguments, 0);
    for (const char *path = channel; (path = buffer_next_item(&arguments->operands, path));)
        buffer_append_item(&paths, path);
    OWNED_ENTRY entry = {0};
    bool takes_all = arguments_has(arguments, "all");
    if (broker->backend->put(broker, channel, &paths, takes_all, &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

static const struct flag put_flags[] = {
    {.name = "all", .help = "Also copy the files that git ignores, and its credentials"},
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_put = {
    .name = "put",
    .operands = "CHANNEL PATH...",
    .min_operands = 2,
    .max_operands = ANY_NUMBER,
    .summary = "Copy the host's files into a channel",
    .details = "As with cp -r, folders merge, and DIR/. means the contents of DIR. A link that\n"
               "you name is followed, and links inside a folder are copied as links. A folder\n"
               "is copied without the files that git ignores, git's credentials, or any\n"
               "Outseal store. A new channel is made if need be.\n",
    .flags = put_flags,
    .execute = put,
    .remote = REMOTE_WORKS,
    .new_store = NEW_STORE_TOLD_IN_SUMMARY,
};

static int fork_channel(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker->backend->fork(broker, arguments_operand(arguments, 0),
                              arguments_operand(arguments, 1), &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

const struct command command_fork = {
    .name = "fork",
    .operands = "REF CHANNEL",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Start a new channel from REF's state",
    .flags = quiet_or_json,
    .execute = fork_channel,
    .remote = REMOTE_WORKS,
};

static int reset(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker->backend->reset(broker, arguments_operand(arguments, 0),
                               arguments_operand(arguments, 1), &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

const struct command command_reset = {
    .name = "reset",
    .operands = "CHANNEL REF",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Give a channel REF's state",
    .details = "Nothing is lost: the reset is one more entry, and CHANNEL~1 is the old head.\n",
    .flags = quiet_or_json,
    .execute = reset,
    .remote = REMOTE_WORKS,
};
