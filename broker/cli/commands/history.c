/* Implements the commands `channels`, `log` and `show`. */
#include "broker/backend/backend.h"
#include "broker/channel/channel.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/live_run.h"
#include "broker/cli/output.h"
#include "broker/core/exit_status.h"
#include "broker/view/describe.h"

struct history_rows {
    const struct broker *broker;
    struct output_list listing;
};

static int print_channel(void *context, const struct entry *head, struct error *err)
{
    struct history_rows *rows = context;
    if (!rows->listing.json) {
        output_line(stdout, "%-20s  %s  %.19sZ  %s", head->channel, head->self.id,
                    head->finished.text, status_verdict(head).text);
        return 0;
    }
    return output_list_add(&rows->listing, describe_channel(head), err);
}

static int list_channels(struct broker *broker, const struct arguments *arguments,
                         struct error *err)
{
    struct history_rows rows = {.broker = broker, .listing.json = arguments_has(arguments, "json")};
    if (broker->backend->channels(broker, print_channel, &rows, err) < 0)
        return -1;
    output_list_end(&rows.listing);
    return 0;
}

const struct command command_channels = {
    .name = "channels",
    .operands = "",
    .summary = "List the channels and their heads",
    .flags = json_only,
    .execute = list_channels,
    .remote = REMOTE_WORKS,
};

static int print_entry(void *context, const struct entry *entry, struct error *err)
{
    struct history_rows *rows = context;
    if (!rows->listing.json)
        return entry_text_print_row(rows->broker, entry, err);
    json_auto_t *summary = NULL;
    if (describe_summary(rows->broker, entry, &summary, err) < 0)
        return -1;
    return output_list_add(&rows->listing, TAKE(summary), err);
}

static int list_entries(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct history_rows rows = {.broker = broker, .listing.json = arguments_has(arguments, "json")};
    const char *since = arguments_value(arguments, "since");
    struct log_filter filter = {.labels = arguments_list(arguments, "label"),
                                .status = arguments_value(arguments, "status"),
                                .kind = arguments_value(arguments, "kind"),
                                .text = arguments_value(arguments, "grep")};
    struct log_range span = {.most = UINT64_MAX, .filter = &filter};
    if (since && clock_parse(since, &filter.since, err) < 0)
        return error_wrap(err, "--since");
    if (arguments_number(arguments, "count", units_parse_count, &span.most, err) < 0 ||
        log_filter_check(&filter, err) < 0 ||
        broker->backend->history(broker, arguments_operand(arguments, 0), &span, print_entry, &rows,
                                 err) < 0)
        return -1;
    output_list_end(&rows.listing);
    return 0;
}

static const struct flag log_flags[] = {
    {"count", "N", "Only the newest N", .letter = 'n'},
    {"label", "KEY=VALUE", "Only those with this label", .repeats = true},
    {"status", "STATUS",
     .help = "Only those that ended so: success, unsuccessful, timeout and others"},
    {"kind", "KIND", .help = "Only those of this kind, such as run, put or merge"},
    {"since", "TIME", .help = "Only those that ended since then, such as 2h or 2026-12-25"},
    {"grep", "TEXT", .help = "Only the runs whose command or script contains this text"},
    FLAG_JSON,
    {0},
};

const struct command command_log = {
    .name = "log",
    .operands = "[CHANNEL]",
    .max_operands = 1,
    .summary = "List the entries of a channel or of the store, newest first",
    .details =
        "Runs that did not advance their channel are listed too. CHANNEL~N passes over them.\n"
        "An entry must meet every filter. The status 'failed' means that Outseal itself failed,\n"
        "and 'unsuccessful' means anything other than exit 0.\n",
    .flags = log_flags,
    .execute = list_entries,
    .remote = REMOTE_WORKS,
};

static int show(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    json_auto_t *live = NULL;
    if (live_run_resolve(broker, arguments_operand(arguments, 0), false, &entry, &live, err) < 0)
        return -1;
    if (live && arguments_has(arguments, "json"))
        return output_json(TAKE(live), err);
    if (live) {
        entry_text_print_live(live);
        return 0;
    }
    if (broker->backend->prefetch_entry(broker, &entry, err) < 0)
        return -1;
    return arguments_has(arguments, "json") ? entry_text_print_json(broker, &entry, err)
                                            : entry_text_print_details(broker, &entry, err);
}

const struct command command_show = {
    .name = "show",
    .operands = "REF",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show an entry: its command, outcome, changes and output",
    .details = "It also takes the id of a run that has not ended, which 'outseal ps' lists.\n",
    .flags = json_only,
    .execute = show,
    .remote = REMOTE_WORKS,
};
