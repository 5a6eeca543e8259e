#include "broker/cli/findings.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/value.h"
#include "broker/cli/output.h"
#include "broker/cli/present.h"
#include "broker/describe.h"
#include "broker/keys.h"

void findings_free(struct findings *findings)
{
    verification_free(&findings->result);
    buffer_free(&findings->known);
    json_decref(findings->subjects);
}

static uint64_t omitted_count(const struct verification *result)
{
    return result->omitted.size / sizeof(struct digest);
}

static const char *whose(const struct findings *findings, const char *signer)
{
    static const char *const words[] = {
        [KEY_OWN] = " (the store's own key; pin one with --key)",
        [KEY_RETIRED] = " (the store's own key, since retired; pin one with --key)",
        [KEY_TRUSTED] = " (a key that the store trusts; pin one with --key)",
        [KEY_DISTRUSTED] = "",
    };
    BUFFER_EACH (const struct known_key, known, &findings->known)
        if (strcmp(public_key_id(&known->key).text, signer) == 0)
            return words[known->role];
    return "";
}

static void print_subjects(const struct findings *findings)
{
    for (size_t i = 0; i < json_array_size(findings->subjects); i++) {
        const json_t *subject = json_array_get(findings->subjects, i);
        const char *name = value_text(subject, "name");
        if (json_object_get(subject, "file"))
            output_line(stdout, "  %s is signed as %s", value_text(subject, "file"), name);
        else
            output_line(stdout, "  %s  %s", value_text(subject, "digest"), name);
    }
    if (!findings->result.entry.files_complete)
        output_line(stdout, "  the receipt lists only the first files; the artifact has them all");
}

static void print_lineage(const struct findings *findings)
{
    const struct verify_request *request = &findings->request;
    const struct verification *result = &findings->result;
    output_line(stdout, "  lineage: %s, with %s of content",
                present_entries(result->lineage.count).text, units_size(result->bytes).text);
    if (result->imported > 0)
        output_line(stdout, "  imported: %s", present_entries(result->imported).text);
    if (omitted_count(result) > 0)
        output_line(stdout,
                    "  omitted from a bundle: %" PRIu64 " of the earlier files and artifacts",
                    omitted_count(result));
    for (const char *id = NULL; (id = buffer_next_item(&result->puts, id));)
        output_line(stdout, "  outside source: %s put files in from the host", id);
    size_t granted = 0;
    const char *newest = NULL;
    for (const char *id = NULL; (id = buffer_next_item(&result->granted, id)); granted++)
        newest = id;
    if (newest)
        output_line(stdout, "  with grants: %s, the newest being %s", present_entries(granted).text,
                    newest);
    if (request->checkpoint)
        output_line(stdout, "  checkpoint: the log has only grown since, from %s to %" PRIu64,
                    present_entries(result->growth.since.head.size).text,
                    result->growth.now.head.size);
    const char *file = NULL;
    for (const char *path = NULL; (path = buffer_next_item(request->paths, path));)
        output_line(stdout, "  %s is what the state has at %s",
                    file = buffer_next_item(request->files, file), path);
}

void findings_print(const struct findings *findings)
{
    const struct verification *result = &findings->result;
    const struct entry *entry = &result->entry;
    output_line(stdout, "verified %s%s%s: %s", entry->self.id, entry->channel[0] ? " on " : "",
                entry->channel, status_verdict(entry).text);
    for (const char *id = NULL; (id = buffer_next_item(&result->signers, id));)
        output_line(stdout, "  signed by %s%s", id, whose(findings, id));
    if (findings->subjects)
        print_subjects(findings);
    else
        print_lineage(findings);
    for (const char *id = NULL; (id = buffer_next_item(&result->unknown, id));)
        output_line(stdout, "  not understood: %s is of an unknown kind; upgrade Outseal", id);
    for (enum requirement which = 0; which < REQUIREMENT_COUNT; which++)
        if (findings->request.required & REQUIREMENT(which))
            output_line(stdout, "  holds: %s", requirement_name(which));
}

static json_t *describe_growth(const struct growth *growth)
{
    json_t *proof = json_array();
    for (size_t i = 0; i < growth->proof.count; i++)
        value_push(&proof, json_string(digest_name(&growth->proof.hashes[i]).text));
    return json_pack("{sI sI ss so}", "old_size", (json_int_t)growth->since.head.size, "size",
                     (json_int_t)growth->now.head.size, "root",
                     digest_name(&growth->now.head.root).text, "proof", proof);
}

json_t *findings_describe(const struct findings *findings)
{
    const struct verification *result = &findings->result;
    json_t *out = json_pack("{sb}", "ok", true);
    json_auto_t *head = describe_outcome(&result->entry);
    if (json_object_update(out, head) < 0)
        json_decref(TAKE(out));
    json_t *holding = json_array();
    for (enum requirement which = 0; which < REQUIREMENT_COUNT; which++)
        if (!result->requirements.breach[which][0])
            value_push(&holding, json_string(requirement_name(which)));
    value_set(&out, "signers", value_from_items(&result->signers));
    value_set(&out, "own_key", json_boolean(findings->known.size > 0));
    value_set(&out, "holds", holding);
    value_set(&out, "unknown", value_from_items(&result->unknown));
    if (findings->subjects) {
        value_set(&out, "subjects", json_incref(findings->subjects));
        value_set(&out, "subjects_complete", json_boolean(result->entry.files_complete));
        return out;
    }
    value_set(&out, "entries", json_integer((json_int_t)result->lineage.count));
    value_set(&out, "bytes", json_integer((json_int_t)result->bytes));
    value_set(&out, "omitted", json_integer((json_int_t)omitted_count(result)));
    value_set(&out, "outside_sources", value_from_items(&result->puts));
    value_set(&out, "granted", value_from_items(&result->granted));
    value_set(&out, "checkpoint",
              findings->request.checkpoint ? describe_growth(&result->growth) : json_null());
    return out;
}
