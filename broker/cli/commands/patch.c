/* Implements the commands `diff` and `apply`, which show the change between two states and make it
 * in a folder of the host. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "artifacts/patch/apply.h"
#include "artifacts/patch/patch_text.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "base/os/dir.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/cli/patch_colours.h"
#include "broker/core/exit_status.h"
#include "broker/view/describe.h"
#include "broker/view/retrieve.h"
#include "broker/view/state_patch.h"

/* Opens the change between the first two operands. A folder may follow either, or both. */
static int open_patch(const struct broker *broker, const struct arguments *arguments,
                      struct state_patch *opened, struct error *err)
{
    const char *first = arguments_operand(arguments, 0);
    const char *second = arguments_operand(arguments, 1);
    const char *folders[] = {first + ref_size(first), second + ref_size(second)};
    if (folders[0][0] && folders[1][0] && strcmp(folders[0], folders[1]) != 0)
        return error_set(err, ERROR_INVALID,
                         "BASE and REF name different folders; name one, after REF");
    OWNED_BUFFER base = {0};
    OWNED_BUFFER where = {0};
    buffer_printf(&base, "%.*s", (int)ref_size(first), first);
    buffer_printf(&where, "%s%s", second, folders[1][0] ? "" : folders[0]);
    bool all = arguments_has(arguments, "all");
    struct read_request read = {.part = all ? READ_PACK_WHOLE_PATCH : READ_PACK_PATCH,
                                .where = buffer_text(&where),
                                .since = buffer_text(&base)};
    if (buffer_check(&base, err) < 0 || buffer_check(&where, err) < 0 ||
        broker->backend->prefetch(broker, &read, err) < 0)
        return -1;
    return state_patch_open(broker, read.since, read.where, all, opened, err);
}

static void print_left_out(const struct skipped *left_out)
{
    static const struct {
        const char *reason;
        const char *words;
    } explanations[] = {
        {"git", "a repository's own files are never included"},
        {SKIPPED_IGNORED, "a .gitignore ignores it; --all includes it"},
        {"unsafe_link", "the link may lead outside, or into .git"},
        {"empty_folder", "it is an empty folder"},
        {"mode", "only its permissions changed"},
        {SKIPPED_RESERVED, "Outseal needs that name"},
    };
    uint64_t unnamed = left_out->count;
    for (const char *path = NULL, *reason = NULL; skipped_next(left_out, &path, &reason); unnamed--)
        for (size_t i = 0; i < COUNT_OF(explanations); i++)
            if (strcmp(reason, explanations[i].reason) == 0)
                output_line(stderr, "outseal: left out %s: %s", path, explanations[i].words);
    if (unnamed > 0)
        output_line(stderr, "outseal: left out %" PRIu64 " more paths", unnamed);
}

static int print_patch(const struct broker *broker, const struct arguments *arguments,
                       struct error *err)
{
    if (arguments_has(arguments, "tree") || arguments_has(arguments, "json"))
        return error_set(err, ERROR_INVALID,
                         "--patch cannot go with --tree or --json; leave one out");
    OWNED_STATE_PATCH opened = {0};
    OWNED(output_stream_close) struct output_stream stream;
    struct sink plain = output_stream_open(&stream, STDOUT_FILENO, -1);
    struct sink sink = isatty(STDOUT_FILENO) ? patch_colours_sink() : plain;
    if (open_patch(broker, arguments, &opened, err) < 0)
        return -1;
    if (patch_text_write(&opened.patch, &sink, err) < 0)
        return state_patch_explain(broker, &opened, err);
    print_left_out(&opened.left_out);
    return 0;
}

struct change_rows {
    struct output_list list;
    enum state_tree tree;
};

static int print_change(void *context, const struct change *change, struct error *err)
{
    struct change_rows *rows = context;
    if (rows->list.json)
        return output_list_add(&rows->list, describe_change(change), err);
    output_line(stdout, "%-8s  %s%s%s", diff_kind_name(change->kind), change->path,
                change->entry->type == NODE_FOLDER ? "/" : "",
                entry_text_whiteout_note(rows->tree, change->entry->name));
    return 0;
}

static int diff(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    if (arguments_has(arguments, "patch"))
        return print_patch(broker, arguments, err);
    if (arguments_has(arguments, "all"))
        return error_set(err, ERROR_INVALID,
                         "--all is for --patch; the list has every path anyway");
    struct change_rows rows = {.list.json = arguments_has(arguments, "json")};
    if (state_tree_parse(arguments_value(arguments, "tree"), &rows.tree, err) < 0)
        return -1;
    struct read_request read = {.part = READ_PACK_CHANGES,
                                .where = arguments_operand(arguments, 1),
                                .tree = rows.tree,
                                .since = arguments_operand(arguments, 0)};
    if (broker->backend->prefetch(broker, &read, err) < 0 ||
        retrieve_changes(broker, read.since, read.where, rows.tree, print_change, &rows, err) < 0)
        return -1;
    output_list_end(&rows.list);
    return 0;
}

/* clang-format off */
#define FLAG_ALL {"all", .help = "Also the new files that the state's .gitignore files ignore"}
/* clang-format on */

static const struct flag diff_flags[] = {
    {"patch", NULL, "Print a patch that 'git apply' accepts", .letter = 'p'},
    FLAG_ALL,
    FLAG_TREE,
    FLAG_JSON,
    {0},
};

const struct command command_diff = {
    .name = "diff",
    .operands = "BASE REF",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "List what differs between two states, or print it as a patch",
    .details = "A file whose mtime alone differs is not listed. A patch has what 'outseal apply'\n"
               "would change, and stderr lists what it leaves out, such as .git. With --patch,\n"
               "REF:FOLDER compares only that folder.\n",
    .flags = diff_flags,
    .execute = diff,
    .remote = REMOTE_WORKS,
};

static json_t *describe_plan(const struct apply_plan *plan, const struct skipped *left_out,
                             bool is_applied)
{
    json_t *changes = json_array();
    BUFFER_EACH (const struct apply_step, step, &plan->steps) {
        json_t *change = json_object();
        describe_bytes(&change, "path", step->path);
        value_set(&change, "change", json_string(apply_action_name(step->action)));
        value_push(&changes, change);
    }
    return json_pack("{sb sb so so so}", "applied", is_applied, "partial", plan->is_partial,
                     "changes", changes, "conflicts", describe_paths(&plan->conflicts), "left_out",
                     describe_paths(left_out));
}

/* `put CHANNEL repo` makes a folder "repo" in the state, which is easy to forget. */
static void advise_folder(const struct apply_plan *plan, const struct arguments *arguments)
{
    const char *first = NULL;
    const char *reason = NULL;
    OWNED_MEMORY char *real = realpath(arguments_operand(arguments, 2), NULL);
    const char *name = real ? strrchr(real, '/') + 1 : "";
    if (skipped_next(&plan->conflicts, &first, &reason) && dir_contains(name, first) && name[0] &&
        !strchr(arguments_operand(arguments, 1), ':'))
        output_line(stderr, "outseal: if the state has your files in its folder %s, write %s:%s",
                    name, arguments_operand(arguments, 1), name);
}

static void print_plan(const struct apply_plan *plan, const struct arguments *arguments)
{
    bool is_quiet = arguments_has(arguments, "quiet");
    uint64_t count = 0;
    BUFFER_EACH (const struct apply_step, step, &plan->steps) {
        count += step->action != APPLY_NOTHING;
        if (step->action != APPLY_NOTHING && !is_quiet)
            output_line(stdout, "%-8s  %s", apply_action_name(step->action), step->path);
    }
    if (count == 0 && !is_quiet)
        output_line(stderr, "outseal: there is nothing to change in %s",
                    arguments_operand(arguments, 2));
    else if (arguments_has(arguments, "dry-run") && !is_quiet)
        output_line(stderr, "outseal: nothing was changed, because of --dry-run");
}

static int apply(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_STATE_PATCH opened = {0};
    OWNED_USER_FOLDER folder = {.own = broker->partial ? NULL : broker->store, .top = -1};
    OWNED_APPLY_PLAN plan = {0};
    if (open_patch(broker, arguments, &opened, err) < 0 ||
        apply_open(arguments_operand(arguments, 2), &folder, err) < 0)
        return -1;
    if (apply_make_plan(&opened.patch, &folder, &plan, err) < 0)
        return state_patch_explain(broker, &opened, err);
    bool conflicts = plan.conflicts.count > 0;
    bool writes = !conflicts && !arguments_has(arguments, "dry-run");
    if (writes && apply_write(&opened.patch, &folder, &plan, err) < 0) {
        state_patch_explain(broker, &opened, err);
        output_failure(err);
        if (plan.conflicts.count == 0)
            return EXIT_ERROR;
        if (arguments_has(arguments, "json") &&
            output_json(describe_plan(&plan, &opened.left_out, false), err) < 0)
            return -1;
        return EXIT_CHECK_FAILED;
    }
    int code = conflicts ? EXIT_CHECK_FAILED : 0;
    if (arguments_has(arguments, "json"))
        return output_json(describe_plan(&plan, &opened.left_out, writes), err) < 0 ? -1 : code;
    if (conflicts) {
        json_auto_t *paths = describe_paths(&plan.conflicts);
        entry_text_print_conflicts(paths);
        output_line(stderr, "outseal: nothing was changed, because of %" PRIu64 " conflict%s",
                    plan.conflicts.count, plan.conflicts.count == 1 ? "" : "s");
        advise_folder(&plan, arguments);
        return code;
    }
    print_plan(&plan, arguments);
    print_left_out(&opened.left_out);
    return 0;
}

static const struct flag apply_flags[] = {
    {"dry-run", NULL, "Only say what would change", .letter = 'n'},
    FLAG_ALL,
    {"quiet", NULL, "Do not list the changes", .letter = 'q'},
    FLAG_JSON,
    {0},
};

const struct command command_apply = {
    .name = "apply",
    .operands = "BASE REF DIR",
    .min_operands = 3,
    .max_operands = 3,
    .summary = "Make the change from BASE to REF in a folder of the host",
    .details =
        "It changes the files that 'outseal diff --patch BASE REF' shows, and merges with\n"
        "your own edits. On a conflict it changes nothing, lists the paths and exits with 1.\n"
        "If it is interrupted, run it again. REF:FOLDER applies only that folder to DIR.\n",
    .flags = apply_flags,
    .execute = apply,
    .remote = REMOTE_WORKS,
};
