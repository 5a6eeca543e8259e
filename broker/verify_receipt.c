#include <fcntl.h>

#include "artifacts/receipt.h"
#include "artifacts/statement.h"
#include "broker/verify.h"

void verification_free(struct verification *verification)
{
    entry_free(&verification->entry);
    buffer_free(&verification->signers);
    buffer_free(&verification->puts);
}

int verify_receipt(const struct keyring *trusted, const char *path, struct verification *result,
                   struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    if (receipt_load(path, &receipt, err) < 0)
        return -1;
    if (receipt_open(&receipt, trusted, &result->entry, err) < 0)
        return error_wrap(err, "%s", path);
    result->entries = 1;
    buffer_append_item(&result->signers, receipt.signer.text);
    return buffer_check(&result->signers, err);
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
    OWNED_FD file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (digest_of_file(file, &search.wanted, err) < 0)
        return error_wrap(err, "%s", path);
    if (verify_subjects(entry, visit_if_wanted, &search, err) < 0)
        return -1;
    if (search.found)
        return 0;
    return error_set(err, ERROR_DAMAGED, "%s is not signed by %s: %s", path, entry->self.id,
                     entry->files_complete
                         ? "it was changed, or another step wrote it"
                         : "it was changed, or is past the receipt's list of files; check the tar");
}
