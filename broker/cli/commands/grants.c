/* Implements the commands `grants` and `drill`. */
#include "artifacts/receipt/json_values.h"
#include "broker/backend/backend.h"
#include "broker/cli/cancel.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/cli/run_flags.h"
#include "broker/core/exit_status.h"
#include "broker/diagnose/drill.h"
#include "broker/grants/grant_text.h"
#include "broker/grants/network.h"
#include "broker/view/describe.h"

struct grant_rows {
    const struct broker *broker;
    struct output_list listing;
};

static int print_formatted(void (*format)(const json_t *, struct buffer *), const json_t *value,
                           const char *margin, struct error *err)
{
    OWNED_BUFFER line = {0};
    format(value, &line);
    output_line(stdout, "%s%s", margin, buffer_text(&line));
    return buffer_check(&line, err);
}

static int print_connection(void *context, json_t *connection, struct error *err)
{
    return print_formatted(grant_text_connection, connection, "    ", err);
}

static int print_as_text(const struct broker *broker, const struct entry *entry, struct error *err)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    if (entry_text_print_row(broker, entry, err) < 0)
        return -1;
    output_line(stdout, "  asked by %s%s", value_text(entry->request, "caller"),
                entry->imported ? ", in the store that it was imported from" : "");
    for (size_t i = 0; i < json_array_size(grants); i++)
        if (print_formatted(grant_text_grant, json_array_get(grants, i), "  granted ", err) < 0)
            return -1;
    if (entry->network && print_formatted(grant_text_network, entry->network, "  ", err) < 0)
        return -1;
    if (network_visit(broker, entry, print_connection, NULL, err) < 0)
        return -1;
    if (value_number(entry->network, "unlisted") > 0)
        output_line(stdout, "    and %s more denials, which were only counted",
                    units_count(value_number(entry->network, "unlisted")).text);
    return 0;
}

static int print_granted(void *context, const struct entry *entry, struct error *err)
{
    struct grant_rows *rows = context;
    if (!rows->listing.json)
        return print_as_text(rows->broker, entry, err);
    json_auto_t *summary = NULL;
    if (describe_granted(rows->broker, entry, &summary, err) < 0)
        return -1;
    return output_list_add(&rows->listing, TAKE(summary), err);
}

static int list_grants(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct grant_rows rows = {.broker = broker, .listing.json = arguments_has(arguments, "json")};
    const char *since = arguments_value(arguments, "since");
    struct timestamp moment = {0};
    if (since && clock_parse(since, &moment, err) < 0)
        return error_wrap(err, "--since");
    if (broker->backend->grants(broker, arguments_operand(arguments, 0), &moment,
                                &(struct log_range){.most = UINT64_MAX}, print_granted, &rows,
                                err) < 0)
        return -1;
    output_list_end(&rows.listing);
    return 0;
}

static const struct flag grants_flags[] = {
    {"since", "TIME", .help = "Only runs that ended since then: 2h, 7d, or 2026-01-31[T08:00Z]"},
    FLAG_JSON,
    {0},
};

const struct command command_grants = {
    .name = "grants",
    .operands = "[CHANNEL|REF]",
    .max_operands = 1,
    .summary = "List what runs were granted, and each connection that they made or were denied",
    .details = "Newest first. A run is listed once it has ended. A time with no zone is UTC.\n",
    .flags = grants_flags,
    .execute = list_grants,
    .remote = REMOTE_WORKS,
};

static int print_drill(const struct entry *entry, struct error *err)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    entry_text_print_drill(entry, "");
    for (size_t i = 0; i < json_array_size(grants); i++)
        if (print_formatted(grant_text_grant, json_array_get(grants, i), DRILL_GRANTED "  ", err) <
            0)
            return -1;
    size_t reached = drill_count(entry, DRILL_REACHED);
    if (reached > 0)
        output_line(stdout, "%zu of the probes got beyond the grants; signed as %s", reached,
                    entry->self.id);
    else if (drill_count(entry, DRILL_UNKNOWN) == 0)
        output_line(stdout, "nothing beyond the grants was reachable; signed as %s",
                    entry->self.id);
    return 0;
}

static int drill(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request;
    OWNED_ENTRY entry = {0};
    if (run_flags_read(arguments, &request, err) < 0 || cancel_listen(&request, err) < 0)
        return -1;
    request.starts_session = arguments_has(arguments, "session");
    if (drill_execute(broker, &request, &entry, err) < 0)
        return -1;
    if (arguments_has(arguments, "json")
            ? entry_text_print_json(broker, &entry, err) < 0
            : !arguments_has(arguments, "quiet") && print_drill(&entry, err) < 0)
        return -1;
    if (drill_count(&entry, DRILL_REACHED) > 0)
        return EXIT_CHECK_FAILED;
    if (status_is_cancelled(&entry.outcome))
        return EXIT_CANCELLED;
    if (drill_count(&entry, DRILL_UNKNOWN) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "the drill proves nothing, since its probes did not end well (%s); "
                     "'outseal show %s' says why",
                     entry.outcome.error[0] ? entry.outcome.error : status_verdict(&entry).text,
                     entry.self.id);
}

static const struct flag drill_flags[] = {
    RUN_FIELDS_WITH_FLAGS(RUN_ROW_AS_FLAG),
    {"session", .help = "Run the probes as a command in a session"},
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_drill = {
    .name = "drill",
    .operands = "",
    .max_operands = ANY_NUMBER,
    .summary = "Probe a container that has these flags of run's, and sign what was reachable",
    .details =
        "The probes aim only at canary files and listeners that the drill sets up on this host,\n"
        "and look for the host's private files inside the container.\n"
        "It is logged as a run, and advances no channel, even with -c. Exits with 1 if anything\n"
        "beyond the grants was reachable, and with 2 if that could not be told.\n",
    .flags = drill_flags,
    .execute = drill,
    .new_store = NEW_STORE_TOLD_AT_END,
};
