/* receipt, verify and key show: what it takes to check a result. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/value.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/cli/report.h"
#include "broker/describe.h"
#include "broker/retrieve.h"
#include "broker/verify.h"

static int print_receipt(struct broker *broker, const struct arguments *arguments,
                         struct error *err)
{
    OWNED_BUFFER text = {0};
    if (retrieve_receipt(broker, arguments_operand(arguments, 0), &text, err) < 0)
        return -1;
    puts(text.data);
    return 0;
}

const struct command command_receipt = {
    "receipt",
    "REF",
    1,
    1,
    "Print an entry's signed receipt",
    "It is a Sigstore bundle, which 'outseal verify --receipt' and cosign can check.\n"
    "It holds the command and its variables in the clear.\n",
    (const struct flag[]){{"json", .help = "No effect: a receipt is JSON"}, {0}},
    .execute = print_receipt,
};

static int print_key(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct keyring own;
    OWNED_BUFFER pem = {0};
    if (broker_trusted(broker, &own, err) < 0)
        return -1;
    public_key_pem(own.keys, &pem);
    if (buffer_check(&pem, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(
            json_pack("{ss ss}", "id", public_key_id(own.keys).text, "pem", pem.data), err);
    fputs(pem.data, stdout);
    return 0;
}

const struct command command_key_show = {
    "key show",           "", 0, 0, "Print the store's public key as PEM", NULL, json_only,
    .execute = print_key,
};

/* Nothing is printed until all has passed, so that no line of a failed check reads as a pass. */
struct findings {
    struct verification result;
    json_t *subjects; /* for a receipt only */
    const char *file; /* the one being matched, or NULL */
};

static void findings_free(struct findings *findings)
{
    verification_free(&findings->result);
    json_decref(findings->subjects);
}

static int note_subject(void *context, const char *name, const struct digest *digest,
                        struct error *err)
{
    struct findings *findings = context;
    json_t *subject = json_object();
    describe_bytes(&subject, "name", name);
    value_set(&subject, "digest", json_string(digest_name(digest).text));
    if (findings->file)
        describe_bytes(&subject, "file", findings->file);
    value_push(&findings->subjects, subject);
    return findings->subjects ? 0 : error_memory(err);
}

static int check_receipt(const struct broker *broker, const struct arguments *arguments,
                         struct findings *findings, struct error *err)
{
    const struct entry *entry = &findings->result.entry;
    if (broker->given.count == 0)
        return error_set(err, ERROR_INVALID,
                         "a receipt cannot vouch for itself; give the signer's key with --key PEM");
    if (verify_receipt(&broker->given, arguments_value(arguments, "receipt"), &findings->result,
                       err) < 0)
        return -1;
    findings->subjects = json_array();
    if (arguments->operands.size == 0)
        return verify_subjects(entry, note_subject, findings, err);
    while ((findings->file = buffer_next_item(&arguments->operands, findings->file)))
        if (verify_file(entry, findings->file, note_subject, findings, err) < 0)
            return -1;
    return 0;
}

static int check_ref(struct broker *broker, const struct arguments *arguments,
                     struct findings *findings, struct error *err)
{
    if (!arguments_operand(arguments, 0) || arguments_operand(arguments, 1))
        return error_set(err, ERROR_INVALID,
                         "write 'outseal verify REF', or 'outseal verify --key PEM --receipt FILE "
                         "[FILE...]'");
    if (broker_open(broker, arguments->store, err) < 0)
        return -1;
    return verify_lineage(broker, arguments_operand(arguments, 0), &findings->result, err);
}

static void print_findings(const struct findings *findings, bool own_key)
{
    const struct verification *result = &findings->result;
    const struct entry *entry = &result->entry;
    output_line(stdout, "verified %s%s%s: %s", entry->self.id, entry->channel[0] ? " on " : "",
                entry->channel, report_verdict(entry).text);
    for (const char *id = NULL; (id = buffer_next_item(&result->signers, id));)
        output_line(stdout, "  signed by %s%s", id,
                    own_key ? " (the store's own key; pin one with --key)" : "");
    if (!findings->subjects)
        output_line(stdout, "  lineage: %" PRIu64 " %s, with %s of content", result->entries,
                    result->entries == 1 ? "entry" : "entries", units_size(result->bytes).text);
    for (const char *id = NULL; (id = buffer_next_item(&result->puts, id));)
        output_line(stdout, "  outside source: %s put files in from the host", id);

    for (size_t i = 0; i < json_array_size(findings->subjects); i++) {
        const json_t *subject = json_array_get(findings->subjects, i);
        const char *name = json_string_value(json_object_get(subject, "name"));
        const char *file = json_string_value(json_object_get(subject, "file"));
        if (file)
            output_line(stdout, "  %s is signed as %s", file, name);
        else
            output_line(stdout, "  %s  %s", json_string_value(json_object_get(subject, "digest")),
                        name);
    }
    if (findings->subjects && !entry->files_complete)
        output_line(stdout, "  the receipt lists only the first files; the artifact has them all");
}

static json_t *describe_findings(const struct findings *findings, bool own_key)
{
    const struct verification *result = &findings->result;
    json_t *out = json_pack("{sb}", "ok", true);
    json_auto_t *head = describe_outcome(&result->entry);
    if (json_object_update(out, head) < 0)
        json_decref(TAKE(out));
    value_set(&out, "signers", value_from_items(&result->signers));
    value_set(&out, "own_key", json_boolean(own_key));
    if (findings->subjects) {
        value_set(&out, "subjects", json_incref(findings->subjects));
        value_set(&out, "subjects_complete", json_boolean(result->entry.files_complete));
    } else {
        value_set(&out, "entries", json_integer((json_int_t)result->entries));
        value_set(&out, "bytes", json_integer((json_int_t)result->bytes));
        value_set(&out, "outside_sources", value_from_items(&result->puts));
    }
    return out;
}

static int load_keys(const struct buffer *paths, struct buffer *keys, struct error *err)
{
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        struct public_key *key = buffer_extend(keys, sizeof *key);
        if (!key)
            return error_memory(err);
        if (public_key_load(path, key, err) < 0)
            return -1;
    }
    return 0;
}

static int verify(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    if (load_keys(arguments_list(arguments, "key"), &keys, err) < 0)
        return -1;
    broker->given = (struct keyring){(const struct public_key *)keys.data,
                                     keys.size / sizeof(struct public_key)};

    OWNED(findings_free) struct findings findings = {0};
    bool json = arguments_has(arguments, "json");
    int result = arguments_has(arguments, "receipt")
                     ? check_receipt(broker, arguments, &findings, err)
                     : check_ref(broker, arguments, &findings, err);
    broker->given = (struct keyring){0};
    if (result < 0 && json && err->kind == ERROR_DAMAGED)
        output_json(json_pack("{sb so}", "ok", false, "error",
                              value_from_lossy(err->message, strlen(err->message))),
                    err);
    if (result < 0)
        return -1;
    if (json)
        return output_json(describe_findings(&findings, keys.size == 0), err);
    print_findings(&findings, keys.size == 0);
    return 0;
}

static const struct flag verify_flags[] = {
    {"key", "PEM", "Trust this public key, and not the store's own", .repeats = true},
    {"receipt", "FILE", .help = "Check this receipt, and each FILE against it, with no store"},
    FLAG_JSON,
    {0},
};

const struct command command_verify = {
    "verify",
    "REF | --key PEM --receipt FILE [FILE...]",
    0,
    ANY_NUMBER,
    "Check an entry and all that it came from, or files against a receipt",
    "Exits with 0 if all holds, 1 if something does not, and 2 if it could not check.\n"
    "A run that failed verifies too: its outcome is printed, and is part of what is signed.\n",
    verify_flags,
    verify,
    .opens_store_itself = true,
};
