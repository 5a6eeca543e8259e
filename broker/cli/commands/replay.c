/* Implements the command `replay`. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cli/cancel.h"
#include "broker/cli/output.h"
#include "broker/cli/run_flags.h"
#include "broker/core/exit_status.h"
#include "broker/grants/grant_text.h"
#include "broker/provenance/replay.h"
#include "broker/view/describe.h"

static int print_difference(void *context, const struct change *change, struct error *err)
{
    static const char *const words[CHANGE_KINDS] = {"only in the replay", "differs",
                                                    "only in the original"};
    output_line(stdout, "  %s: %s%s", words[change->kind], change->path,
                change->entry->type == NODE_FOLDER ? "/" : "");
    return 0;
}

static void print_grants_only_in(const struct entry *one, const struct entry *other,
                                 const char *heading)
{
    json_auto_t *grants = replay_grants_only_in(one, other);
    OWNED_BUFFER flags = {0};
    grant_text_grants(grants, &flags);
    if (json_array_size(grants) > 0)
        output_line(stdout, "  %s: %s", heading, buffer_text(&flags));
}

static int print_replay(const struct broker *broker, const struct replay *replay, struct error *err)
{
    const struct entry *original = &replay->original;
    const struct entry *again = &replay->again;
    output_line(stdout, "replayed %s as %s: %s", original->self.id, again->self.id,
                replay_is_same(replay) ? "the same files, stdout and exit code" : "not the same");
    print_grants_only_in(original, again, "it ran without these, which were not given again");
    print_grants_only_in(again, original, "it had these, which the original did not");
    if (!replay->same_exit)
        output_line(stdout, "  outcome: %s, and now %s", status_verdict(original).text,
                    status_verdict(again).text);
    if (replay->same_exit && strcmp(again->outcome.status, "outbox_limit") == 0)
        output_line(stdout, "  both went over --outbox-size, so neither kept what it wrote");
    if (!replay->same_stdout)
        output_line(stdout, "  stdout differs: 'outseal show' has each");
    if (!replay->same_cell)
        output_line(stdout, "  the cell's result differs: 'outseal show' has each");
    return diff_states(broker->store, &original->state, &again->state, print_difference, NULL, err);
}

static int add_difference(void *context, const struct change *change, struct error *err)
{
    json_t **list = context;
    if (json_array_size(*list) == DESCRIBE_MAX_ITEMS)
        return DIFF_STOP;
    value_push(list, describe_change(change));
    return 0;
}

static int print_replay_as_json(const struct broker *broker, const struct replay *replay,
                                struct error *err)
{
    json_auto_t *again = NULL;
    json_auto_t *differences = json_array();
    int cut = diff_states(broker->store, &replay->original.state, &replay->again.state,
                          add_difference, &differences, err);
    if (cut < 0 || describe_entry(broker, &replay->again, &again, err) < 0)
        return -1;
    return output_json(json_pack("{sb sb sb sb sb sO sb so ss sO}", "same", replay_is_same(replay),
                                 "same_files", replay->same_files, "same_stdout",
                                 replay->same_stdout, "same_cell", replay->same_cell, "same_exit",
                                 replay->same_exit, "differences", differences, "truncated", cut,
                                 "withheld",
                                 replay_grants_only_in(&replay->original, &replay->again),
                                 "original", replay->original.self.id, "replay", again),
                       err);
}

static int replay(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_REPLAY result = {0};
    struct run_request request = {.grants = run_flags_grants(arguments)};
    if (cancel_listen(&request, err) < 0 ||
        replay_execute(broker, arguments_operand(arguments, 0), &request, &result, err) < 0 ||
        (arguments_has(arguments, "json") ? print_replay_as_json : print_replay)(broker, &result,
                                                                                 err) < 0)
        return -1;
    if (status_is_cancelled(&result.again.outcome))
        return EXIT_CANCELLED;
    return replay_is_same(&result) ? 0 : EXIT_CHECK_FAILED;
}

static const struct flag replay_flags[] = {GRANT_FLAGS, FLAG_JSON, {0}};

const struct command command_replay = {
    .name = "replay",
    .operands = "REF",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Run a step again, and say whether it gives the same result",
    .details = "It gets the recorded state, inputs, stdin, variables, limits, image and engine.\n"
               "Of the grants it gets a recorded --writable-root, and those that you give again.\n"
               "It is logged as a run on no channel. Exits with 0 if its outbox (mtimes aside),\n"
               "stdout and exit code are the same, 1 if not or if the record fails a check, and\n"
               "2 for other errors.\n",
    .flags = replay_flags,
    .execute = replay,
};
