/* Implements the commands `export` and `import`. */
#include <string.h>
#include <sys/stat.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/atomic_file.h"
#include "base/text.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/provenance/export.h"
#include "broker/provenance/import.h"

static bool is_stdout(const char *path)
{
    struct stat named;
    struct stat out;
    return strcmp(path, "-") == 0 || (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &out) == 0 &&
                                      dir_is_same_file(&named, &out));
}

/* Prints a line about the parts, if there are any. If `flag` is true, the line ends with their
 * names as --with takes them. */
static void print_parts(FILE *to, unsigned parts, const char *before, const char *after, bool flag)
{
    OWNED_BUFFER line = {0};
    entry_parts_append_words(parts, &line);
    buffer_printf(&line, "%s", after);
    if (flag)
        entry_parts_append_names(parts, &line);
    if (parts)
        output_line(to, "  %s%s", before, buffer_text(&line));
}

static void print_export(FILE *to, const struct export_request *request,
                         const struct export_result *result, const char *path)
{
    unsigned asked = export_parts(request) | PART(PART_CODE);
    output_line(to, "%s: %s, with a lineage of %s, in %s", path, result->entry.self.id,
                entry_text_count(result->entries).text, units_size(result->size).text);
    print_parts(to, result->left_out & ~asked,
                "left out: ", "; to add them, use --complete or --with ", true);
    print_parts(to, result->left_out & asked, "not available: some ",
                ", which were pruned, omitted from an imported bundle, or set by another caller",
                false);
    if (result->pruned)
        output_line(to, "  some of its entries were pruned");
    for (const char *id = NULL; (id = buffer_next_item(&result->exposed, id));)
        output_line(
            to, "  %s has a version 1 receipt, which still shows the values of its variables (-e)",
            id);
}

static json_t *describe_export(const struct export_result *result)
{
    return json_pack("{ss sI sI sb so so}", "id", result->entry.self.id, "entries",
                     (json_int_t)result->entries, "size", (json_int_t)result->size, "complete",
                     result->left_out == 0, "left_out", entry_parts_to_json(result->left_out),
                     "exposed", value_from_items(&result->exposed));
}

static int check_stdout(bool json, struct error *err)
{
    if (isatty(STDOUT_FILENO))
        return error_set(err, ERROR_INVALID, "a bundle is not for a terminal; name a file");
    if (json)
        return error_set(err, ERROR_INVALID,
                         "the bundle and --json cannot share stdout; name a file");
    return 0;
}

static int open_file(struct atomic_file *file, const char *path, struct error *err)
{
    static const char *const compressed[] = {".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip"};
    if (text_has_extension(path, compressed, COUNT_OF(compressed)))
        return error_set(err, ERROR_INVALID,
                         "a bundle is a plain tar; name it .tar, and compress that");
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
        !pack_is_at(path))
        return error_set(err, ERROR_CONFLICT, "%s exists and is not a bundle; choose another name",
                         path);
    return atomic_file_open(file, path, err);
}

static int export(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    const char *path = arguments_operand(arguments, 1);
    struct export_request request = {.ref = arguments_operand(arguments, 0),
                                     .complete = arguments_has(arguments, "complete"),
                                     .checkpoint = arguments_value(arguments, "checkpoint")};
    const struct buffer *with = arguments_list(arguments, "with");
    for (const char *names = NULL; (names = buffer_next_item(with, names));)
        if (entry_parts_parse(names, &request.with, err) < 0)
            return error_wrap(err, "--with");
    bool to_stdout = is_stdout(path);
    bool json = arguments_has(arguments, "json");
    int out = STDOUT_FILENO;
    OWNED_ATOMIC_FILE file = ATOMIC_FILE_NONE;
    OWNED_EXPORT result = {0};
    struct sink sink = sink_to_fd(to_stdout ? &out : &file.file);
    if ((to_stdout ? check_stdout(json, err) : open_file(&file, path, err)) < 0 ||
        broker->backend->export(broker, &request, &sink, &result, err) < 0 ||
        (!to_stdout && atomic_file_publish(&file, err) < 0))
        return -1;
    if (json)
        return output_json(describe_export(&result), err);
    if (!arguments_has(arguments, "quiet"))
        print_export(to_stdout ? stderr : stdout, &request, &result, to_stdout ? "stdout" : path);
    return 0;
}

static const struct flag export_flags[] = {
    {"with", "LIST", "Also these parts, as below", .repeats = true},
    {"complete", .help = "Also every part; fails if any of it was pruned"},
    {"checkpoint", "FILE", .help = "Also the proof that the log has only grown since this"},
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_export = {
    .name = "export",
    .operands = "REF FILE",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Write REF's state and lineage as one tar, for someone else to check",
    .details = "It holds REF's outbox, and each step's receipt, code, network log and file names. "
               "FILE may\n"
               "be '-'. They check it with: outseal verify --key PEM --bundle FILE\n"
               "All else is left out, unless LIST names it, with commas:\n\n"
               "  inputs  what each run was given with -i, and its stdin\n"
               "  logs    each run's stdout and stderr\n"
               "  env     the values of the variables that were set with -e\n"
               "  home    REF's home folder, and its changes to the image (its root)\n"
               "  states  the files of earlier states, even those since deleted; with home, their\n"
               "          homes and roots too\n",
    .flags = export_flags,
    .execute = export,
    .remote = REMOTE_WORKS,
};

static int import(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_VERIFICATION result = {0};
    if (import_bundle(broker, arguments_operand(arguments, 0), &entry, &result, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return entry_text_print_json(broker, &entry, err);
    if (arguments_has(arguments, "quiet"))
        return 0;
    const struct entry *head = &result.entry;
    output_line(stdout, "imported %s (%s), with a lineage of %s", head->self.id,
                status_verdict(head).text, entry_text_count(result.lineage.count).text);
    for (const char *id = NULL; (id = buffer_next_item(&result.signers, id));)
        output_line(stdout, "  signed by %s", id);
    print_parts(stdout, result.omitted_parts, "the bundle omitted: ", "", false);
    output_line(stdout, "  to go on from it: outseal fork %s CHANNEL", head->self.id);
    return 0;
}

const struct command command_import = {
    .name = "import",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Take in a bundle, if all of it verifies",
    .details =
        "Trust its signer first, with 'outseal key trust PEM'. No channel moves: go on from the\n"
        "id that is printed, with 'outseal fork' or 'outseal run --from'. FILE may be compressed\n"
        "with gzip, zstd or xz, and may be '-'.\n",
    .flags = quiet_or_json,
    .execute = import,
    .new_store = NEW_STORE_TOLD_AT_END,
};
