/* Implements the command `fsck`. */
#include <inttypes.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/upkeep/fsck.h"
#include "broker/view/describe.h"

enum {
    MAX_JSON_PROBLEMS = 10000,
};

struct fsck_summary {
    json_t *problems; /* This is NULL when printing text. */
    struct digest_set seen;
    struct buffer touched; /* This is the list of the ids of the affected entries. */
    bool content_damaged;  /* Storing the same content again heals this damage. */
    bool other_damaged;    /* Only a backup heals this damage. */
};

static void summary_free(struct fsck_summary *summary)
{
    json_decref(summary->problems);
    digest_set_free(&summary->seen);
    buffer_free(&summary->touched);
}

static json_t *describe_problem(const struct fsck_problem *problem)
{
    json_t *out = json_pack("{ss ss? so}", "kind", problem->kind, "id", problem->id, "channel",
                            value_or_null(problem->channel ?: ""));
    if (problem->path)
        describe_bytes(&out, "path", problem->path);
    else
        value_set(&out, "path", json_null());
    value_set(&out, "digest",
              value_or_null(problem->digest ? digest_name(problem->digest).text : ""));
    value_set(&out, "error", value_or_null(problem->message));
    return out;
}

static void print_problem(const struct fsck_problem *problem)
{
    bool named = problem->id && problem->channel;
    output_line(stdout, "%-8s %s%s%s%s%s%s%s", problem->kind, problem->id ?: "",
                named ? " on " : "", problem->channel ?: "",
                problem->id || problem->channel ? ": " : "", problem->path ?: "",
                problem->path ? ": " : "", problem->message);
}

static int report(void *context, const struct fsck_problem *problem, struct error *err)
{
    struct fsck_summary *summary = context;
    struct digest id = digest_of_text(problem->id ?: "");
    int fresh = problem->id ? digest_set_add(&summary->seen, &id, err) : 0;
    if (fresh > 0)
        buffer_append_item(&summary->touched, problem->id);
    *(problem->digest ? &summary->content_damaged : &summary->other_damaged) = true;
    if (!summary->problems)
        print_problem(problem);
    else if (json_array_size(summary->problems) < MAX_JSON_PROBLEMS &&
             json_array_append_new(summary->problems, describe_problem(problem)) < 0)
        return error_memory(err);
    return fresh < 0 ? -1 : buffer_check(&summary->touched, err);
}

static json_t *describe(const struct fsck *fsck, const struct fsck_summary *summary)
{
    return json_pack("{sb sI sI sI sI sI so sO sI sb}", "ok", fsck->problems == 0, "entries",
                     (json_int_t)fsck->entries, "pruned", (json_int_t)fsck->pruned, "untrusted",
                     (json_int_t)fsck->untrusted, "objects", (json_int_t)fsck->objects, "bytes",
                     (json_int_t)fsck->bytes, "damaged", value_from_items(&summary->touched),
                     "problems", summary->problems, "problem_count", (json_int_t)fsck->problems,
                     "has_key", fsck->has_key);
}

static void print_totals(const struct fsck *fsck)
{
    output_line(stdout, "checked %s, and %" PRIu64 " objects with %s of content%s",
                entry_text_count(fsck->entries).text, fsck->objects, units_size(fsck->bytes).text,
                fsck->problems == 0 ? ": no damage" : "");
    if (fsck->pruned > 0)
        output_line(stdout, "  pruned: %s", entry_text_count(fsck->pruned).text);
    if (!fsck->has_key)
        output_line(stdout, "  signing.key cannot be read, so images and tokens were not checked");
    if (fsck->untrusted > 0)
        output_line(stdout, "  checked by digest alone, as their key is not trusted: %s",
                    entry_text_count(fsck->untrusted).text);
}

static int check(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    bool json = arguments_has(arguments, "json");
    OWNED(summary_free) struct fsck_summary summary = {.problems = json ? json_array() : NULL};
    struct fsck fsck = {.broker = broker, .report = report, .context = &summary};
    if (json && !summary.problems)
        return error_memory(err);
    if (fsck_run(&fsck, err) < 0 || (json && output_json(describe(&fsck, &summary), err) < 0))
        return -1;
    if (!json)
        print_totals(&fsck);
    if (fsck.problems == 0)
        return 0;
    return error_set(err, ERROR_DAMAGED, "the store is damaged, which touches %s; %s",
                     entry_text_count(summary.seen.count).text,
                     summary.other_damaged
                         ? "restore it from a backup, and meanwhile read the others by id"
                         : "'outseal put' the same files again to heal them, or import a "
                           "bundle that has them; 'outseal gc' removes what is unused");
}

const struct command command_fsck = {
    .name = "fsck",
    .operands = "",
    .summary = "Check every object, receipt, head and log entry of the store",
    .details =
        "It goes on past damage, and prints a line for each entry and file that is touched.\n"
        "Exits with 0 if all is sound, 1 if something is not, and 2 if it could not check.\n",
    .flags = (const struct flag[]){FLAG_KEY, FLAG_JSON, {0}},
    .execute = check,
};
