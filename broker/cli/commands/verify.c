/* Implements the commands `receipt` and `verify`. */

#include "artifacts/receipt/json_values.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/open_broker.h"
#include "broker/cli/output.h"
#include "broker/cli/verify_text.h"
#include "broker/verify/history_check.h"
#include "broker/view/describe.h"

static int print_receipt(struct broker *broker, const struct arguments *arguments,
                         struct error *err)
{
    OWNED_BUFFER text = {0};
    if (broker->backend->receipt(broker, arguments_operand(arguments, 0), &text, err) < 0)
        return -1;
    puts(text.data);
    return 0;
}

const struct command command_receipt = {
    .name = "receipt",
    .operands = "REF",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print an entry's signed receipt",
    .details = "It is a Sigstore bundle, which 'outseal verify --receipt' and cosign can check.\n"
               "It holds the command in the clear, and the names of its variables.\n",
    .flags = (const struct flag[]){{"json", .help = "No effect: a receipt is JSON"}, {0}},
    .execute = print_receipt,
    .remote = REMOTE_WORKS,
};

struct subject_match {
    json_t **subjects;
    const char *file; /* This is the file being matched, or NULL. */
};

static int note_subject(void *context, const char *name, const struct digest *digest,
                        struct error *err)
{
    const struct subject_match *matching = context;
    json_t *subject = json_object();
    describe_bytes(&subject, "name", name);
    value_set(&subject, "digest", json_string(digest_name(digest).text));
    if (matching->file)
        describe_bytes(&subject, "file", matching->file);
    value_push(matching->subjects, subject);
    return *matching->subjects ? 0 : error_memory(err);
}

static int check_receipt(const struct keyring *given, const char *path, struct findings *findings,
                         struct error *err)
{
    const struct verify_request *request = &findings->request;
    const struct entry *entry = &findings->result.entry;
    struct subject_match matching = {.subjects = &findings->subjects};
    if (verify_receipt(given, path, request->required, &findings->result, err) < 0)
        return -1;
    findings->subjects = json_array();
    if (request->files->size == 0)
        return verify_subjects(entry, note_subject, &matching, err);
    while ((matching.file = buffer_next_item(request->files, matching.file)))
        if (verify_file(entry, matching.file, note_subject, &matching, err) < 0)
            return -1;
    return 0;
}

static int check_bundle(const struct broker *broker, const struct keyring *given, const char *path,
                        struct findings *findings, struct error *err)
{
    OWNED_BUNDLE bundle = BUNDLE_CLOSED;
    if (verify_bundle(broker, path, given, &(struct keyring){0}, &bundle, &findings->request,
                      &findings->result, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

static int check_ref(struct broker *broker, const struct keyring *given,
                     const struct arguments *arguments, struct findings *findings,
                     struct error *err)
{
    const char *ref = arguments_operand(arguments, 0);
    if (open_broker(broker, arguments, err) < 0)
        return -1;
    if (broker->backend->verify(broker, ref, &findings->request, &findings->result, err) < 0 ||
        (arguments_has(arguments, "history") &&
         history_check(broker, broker->backend->history, ref, findings->request.required,
                       &findings->result, err) < 0))
        return -1;
    return given->count == 0 ? broker->backend->known_keys(broker, &findings->known, err) : 0;
}

/* `files` gets the operands that are not the REF. */
static int read_request(const struct arguments *arguments, struct buffer *files,
                        struct verify_request *request, struct error *err)
{
    bool receipt = arguments_has(arguments, "receipt");
    bool bundle = arguments_has(arguments, "bundle");
    const char *operand = receipt || bundle ? NULL : arguments_operand(arguments, 0);
    *request = (struct verify_request){.checkpoint = arguments_value(arguments, "checkpoint"),
                                       .paths = arguments_list(arguments, "path"),
                                       .files = files};
    if (receipt + bundle + (operand != NULL) != 1)
        return error_set(err, ERROR_INVALID,
                         "write 'outseal verify REF', or with --key PEM, one of --bundle FILE and "
                         "--receipt FILE");
    while ((operand = buffer_next_item(&arguments->operands, operand)))
        buffer_append_item(files, operand);

    if ((receipt || bundle) && !arguments_has(arguments, "key") && arguments->keys.size == 0)
        return error_set(err, ERROR_INVALID,
                         "a %s cannot vouch for itself; give the signer's key with --key PEM",
                         receipt ? "receipt" : "bundle");
    if ((receipt || bundle) && arguments_has(arguments, "history"))
        return error_set(err, ERROR_INVALID,
                         "--history needs a channel, since a file has only a lineage");
    if (receipt && (request->checkpoint || request->paths->size > 0))
        return error_set(err, ERROR_INVALID,
                         "--checkpoint and --path need a REF or a --bundle, not a receipt");
    if (!receipt && buffer_count_items(request->paths) != buffer_count_items(files))
        return error_set(err, ERROR_INVALID,
                         "write 'outseal verify REF' or '--bundle FILE', and '--path PATH FILE' "
                         "for each file to check");
    return buffer_check(files, err) < 0
               ? -1
               : requirements_parse(arguments_list(arguments, "require"), &request->required, err);
}

static int verify(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    OWNED_BUFFER files = {0};
    OWNED_FINDINGS findings = {0};
    if (read_request(arguments, &files, &findings.request, err) < 0 ||
        arguments_keys(arguments, &keys, err) < 0)
        return -1;

    struct keyring given = keyring_of(&keys);
    const char *receipt = arguments_value(arguments, "receipt");
    const char *bundle = arguments_value(arguments, "bundle");
    bool json = arguments_has(arguments, "json");
    int result = receipt  ? check_receipt(&given, receipt, &findings, err)
                 : bundle ? check_bundle(broker, &given, bundle, &findings, err)
                          : check_ref(broker, &given, arguments, &findings, err);
    if (result == 0 && json)
        return output_json(findings_describe(broker, &findings), err);
    if (result == 0) {
        verify_text_print(&findings);
        return 0;
    }
    arguments_advise_keys(arguments, err);
    if (err->kind == ERROR_NOT_FOUND && !receipt && !bundle &&
        pack_is_at(arguments_operand(arguments, 0)))
        return error_set(err, ERROR_INVALID, "%s is a bundle, not a REF; give it with --bundle",
                         arguments_operand(arguments, 0));
    if (json && err->kind == ERROR_DAMAGED)
        output_json(findings_describe_failure(err), err);
    return -1;
}

static const struct flag verify_flags[] = {
    FLAG_KEY,
    FLAG_CHECKPOINT,
    {"require", "LIST", "Fail unless these hold, as below", .repeats = true},
    {"history", .help = "Require them of the channel's rolled-back entries as well"},
    {"path", "PATH FILE", "Check that the state has FILE's content at PATH", .repeats = true},
    {"bundle", "FILE", .help = "Check this bundle, with no store"},
    {"receipt", "FILE", .help = "Check this receipt, and each FILE against it, with no store"},
    FLAG_JSON,
    {0},
};

const struct command command_verify = {
    .name = "verify",
    .operands = "REF | --key PEM --bundle FILE | --key PEM --receipt FILE [FILE...]",
    .max_operands = ANY_NUMBER,
    .summary = "Check an entry and all that it came from, in the store or in a file",
    .details =
        "Exits with 0 if all holds, 1 if something does not, and 2 if it could not check.\n"
        "A run that failed verifies too, unless more is required. LIST takes, with commas:\n\n"
        "  success       REF exited with 0; after a session, its last command did\n"
        "  all-success   every run in its lineage did\n"
        "  no-network    none had a host, a gateway, a URL input or a published port\n"
        "  pinned-image  none ran on the host image\n"
        "  fresh         none came from a session\n"
        "  hermetic      those three hold, and none had a mount or a secret\n"
        "  complete      no content was pruned, or omitted from a bundle\n",
    .flags = verify_flags,
    .execute = verify,
    .opens_store_itself = true,
    .remote = REMOTE_WORKS,
};
