#include "artifacts/receipt.h"
#include "artifacts/statement.h"
#include "broker/verify/verify.h"

/* What the receipt cannot show does not hold. */
static void judge_alone(struct requirements *all, const struct entry *entry)
{
    const json_t *inputs = json_object_get(entry->request, "inputs");
    bool stored_apart = entry->kind == ENTRY_RUN && !json_is_array(inputs);
    bool has_past = entry_link_is_set(&entry->parent) || stored_apart;
    for (size_t i = 0; i < entry->input_count; i++)
        has_past |= entry_link_is_set(&entry->inputs[i].from);
    requirements_judge(all, entry);
    requirements_judge_inputs(all, entry, inputs);
    if (entry->kind == ENTRY_RUN && !status_is_success(&entry->outcome))
        requirements_break(all, REQUIREMENT(REQUIRE_SUCCESS), "%s ended with %s", entry->self.id,
                           status_verdict(entry).text);
    unsigned unknown = has_past ? EVERY_REQUIREMENT : REQUIREMENT(REQUIRE_COMPLETE);
    if (entry->kind == ENTRY_RUN || entry->kind == ENTRY_PUT)
        unknown &= ~REQUIREMENT(REQUIRE_SUCCESS);
    requirements_break(all, unknown, "a receipt alone cannot show it; verify a bundle");
}

int verify_receipt(const struct keyring *trusted, const char *path, unsigned required,
                   struct verification *result, struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    if (receipt_load(path, &receipt, err) < 0)
        return -1;
    if (receipt_open(&receipt, trusted, &result->entry, err) < 0)
        return error_wrap(err, "%s", path);
    buffer_append_item(&result->signers, receipt.signer.text);
    if (result->entry.kind == ENTRY_UNKNOWN)
        buffer_append_item(&result->unknown, result->entry.self.id);
    judge_alone(&result->requirements, &result->entry);
    if (result->signers.failed || result->unknown.failed)
        return error_memory(err);
    return requirements_check(&result->requirements, required, err);
}

int verify_subjects(const struct entry *entry, subject_visitor *visit, void *context,
                    struct error *err)
{
    if (visit(context, STATEMENT_ARTIFACT, &entry->artifact, err) < 0 ||
        visit(context, STATEMENT_STATE, &entry->state, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(entry->files); i++) {
        OWNED_BUFFER name = {0};
        struct digest digest;
        if (!statement_read_file(json_array_get(entry->files, i), &name, &digest))
            return error_set(err, ERROR_DAMAGED, "a subject of the receipt is malformed");
        if (visit(context, buffer_text(&name), &digest, err) < 0)
            return -1;
    }
    return 0;
}

struct search {
    struct digest wanted;
    subject_visitor *visit;
    void *context;
    bool found;
};

static int visit_if_wanted(void *context, const char *name, const struct digest *digest,
                           struct error *err)
{
    struct search *search = context;
    if (!digest_equal(digest, &search->wanted))
        return 0;
    search->found = true;
    return search->visit(search->context, name, digest, err);
}

int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err)
{
    struct search search = {.visit = visit, .context = context};
    if (digest_of_path(path, &search.wanted, err) < 0 ||
        verify_subjects(entry, visit_if_wanted, &search, err) < 0)
        return -1;
    if (search.found)
        return 0;
    return error_set(err, ERROR_DAMAGED, "%s is not signed by %s: %s", path, entry->self.id,
                     entry->files_complete
                         ? "it was changed, or another step wrote it"
                         : "it was changed, or is past the receipt's list of files; check the tar");
}
