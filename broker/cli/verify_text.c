#include "broker/cli/verify_text.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/admin/keys.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"

static const char *describe_signer(const struct findings *findings, const char *signer)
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
                entry_text_count(result->lineage.count).text, units_size(result->bytes).text);
    if (result->imported > 0)
        output_line(stdout, "  imported: %s", entry_text_count(result->imported).text);
    if (result->pruned > 0)
        output_line(stdout,
                    "  pruned: %" PRIu64
                    " of the earlier files, artifacts, inputs, logs and values",
                    result->pruned);
    OWNED_BUFFER parts = {0};
    entry_parts_append_words(result->omitted_parts, &parts);
    if (result->omitted > 0)
        output_line(stdout, "  omitted from a bundle: %s (%" PRIu64 " in all)", buffer_text(&parts),
                    result->omitted);
    for (const char *id = NULL; (id = buffer_next_item(&result->puts, id));)
        output_line(stdout, "  outside source: %s put files in from the host", id);
    size_t granted = 0;
    const char *newest = NULL;
    for (const char *id = NULL; (id = buffer_next_item(&result->granted, id)); granted++)
        newest = id;
    if (newest)
        output_line(stdout, "  with grants: %s, the newest being %s",
                    entry_text_count(granted).text, newest);
    if (request->checkpoint)
        output_line(stdout, "  checkpoint: the log has only grown since, from %s to %" PRIu64,
                    entry_text_count(result->growth.since.head.size).text,
                    result->growth.now.head.size);
    const char *file = NULL;
    for (const char *path = NULL; (path = buffer_next_item(request->paths, path));)
        output_line(stdout, "  %s is what the state has at %s",
                    file = buffer_next_item(request->files, file), path);
}

void verify_text_print(const struct findings *findings)
{
    const struct verification *result = &findings->result;
    const struct entry *entry = &result->entry;
    output_line(stdout, "verified %s%s%s: %s", entry->self.id, entry->channel[0] ? " on " : "",
                entry->channel, status_verdict(entry).text);
    OWNED_BUFFER caveats = {0};
    verification_list_caveats(result, &caveats);
    for (const char *caveat = NULL; (caveat = buffer_next_item(&caveats, caveat));)
        output_line(stdout, "  but %s", caveat);
    for (const char *id = NULL; (id = buffer_next_item(&result->signers, id));)
        output_line(stdout, "  signed by %s%s", id, describe_signer(findings, id));
    if (findings->subjects)
        print_subjects(findings);
    else
        print_lineage(findings);
    if (result->history > 0)
        output_line(stdout, "  the channel's history has %s, with %s outside the lineage",
                    entry_text_count(result->history).text, units_count(result->rolled_back).text);
    for (const char *id = NULL; (id = buffer_next_item(&result->unknown, id));)
        output_line(stdout, "  not understood: %s is of an unknown kind; upgrade Outseal", id);
    for (enum requirement which = 0; which < REQUIREMENT_COUNT; which++)
        if (findings->request.required & REQUIREMENT(which))
            output_line(stdout, "  holds: %s", requirement_name(which));
}
