/* Implements the commands `put`, `fork`, `reset`, `merge`, `drop` and `rename`. */
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/core/exit_status.h"
#include "broker/view/describe.h"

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
    struct put_options options = {.to = arguments_value(arguments, "to"),
                                  .excluded = arguments_list(arguments, "exclude"),
                                  .labels = arguments_list(arguments, "label"),
                                  .takes_all = arguments_has(arguments, "all"),
                                  .deletes = arguments_has(arguments, "delete")};
    if (broker->backend->put(broker, channel, &paths, &options, &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

static const struct flag put_flags[] = {
    {.name = "all", .help = "Also copy the files that git ignores, and its credentials"},
    {"to", "FOLDER", .help = "Copy into this folder of the outbox, and not into its top"},
    {"exclude", "GLOB", "Leave out what matches, written as in .gitignore", .repeats = true},
    {"delete", .help = "Remove from each folder what the host's folder no longer has"},
    FLAG_LABEL,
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
               "Outseal store. A new channel is made if need be. --delete spares ignored\n"
               "and excluded paths.\n",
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

static int merge(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_SKIPPED conflicts = {0};
    if (broker->backend->merge(broker, arguments_operand(arguments, 0),
                               arguments_operand(arguments, 1), &entry, &conflicts, err) == 0)
        return report(broker, arguments, &entry, err);
    if (conflicts.count == 0)
        return -1;
    json_auto_t *paths = describe_paths(&conflicts);
    if (!arguments_has(arguments, "json"))
        entry_text_print_conflicts(paths);
    else if (output_json(json_pack("{sO}", "conflicts", paths), err) < 0)
        return -1;
    output_failure(err);
    return EXIT_CHECK_FAILED;
}

const struct command command_merge = {
    .name = "merge",
    .operands = "REF CHANNEL",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Merge REF's outbox into a channel, from their common ancestor",
    .details = "On a conflict it changes nothing, lists the paths and exits with 1. If both sides\n"
               "changed a .git, or an untracked file that git ignores, the channel keeps its own.\n"
               "The channel also keeps its home and its root.\n",
    .flags = quiet_or_json,
    .execute = merge,
    .remote = REMOTE_WORKS,
};

static int drop(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker->backend->drop(broker, arguments_operand(arguments, 0), NULL, &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

const struct command command_drop = {
    .name = "drop",
    .operands = "CHANNEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "End a channel, and free its name",
    .details = "Its entries stay readable by id until 'outseal prune' frees their space.\n",
    .flags = quiet_or_json,
    .execute = drop,
    .remote = REMOTE_WORKS,
};

static int rename_channel(struct broker *broker, const struct arguments *arguments,
                          struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker->backend->rename(broker, arguments_operand(arguments, 0),
                                arguments_operand(arguments, 1), NULL, &entry, err) < 0)
        return -1;
    return report(broker, arguments, &entry, err);
}

const struct command command_rename = {
    .name = "rename",
    .operands = "OLD NEW",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Give a channel another name, which must be unused",
    .details = "The history goes with it, so NEW~1 is the head that OLD had.\n",
    .flags = quiet_or_json,
    .execute = rename_channel,
    .remote = REMOTE_WORKS,
};
