/* Verifies a receipt by itself, and matches files on disk against the subjects that the receipt
 * signs. */
#include <libgen.h>
#include <string.h>

#include "artifacts/receipt/receipt.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/statement.h"
#include "broker/verify/verify.h"

/* A requirement counts as unmet if the receipt alone cannot show that it holds. */
static void evaluate_alone(struct requirements *all, const struct entry *entry)
{
    const json_t *inputs = json_object_get(entry->request, "inputs");
    bool stored_apart = entry->kind == ENTRY_RUN && !json_is_array(inputs);
    struct entry_link image_source = entry_image_source(entry);
    bool has_past = entry_link_is_set(&entry->parent) || entry_link_is_set(&entry->merged) ||
                    entry_link_is_set(&image_source) || stored_apart;
    for (size_t i = 0; i < entry->input_count; i++)
        has_past |= entry_link_is_set(&entry->inputs[i].from);
    requirements_evaluate_inputs(all, entry, inputs);
    if (entry->kind == ENTRY_RUN && !status_is_success(&entry->outcome))
        requirements_break(all, REQUIREMENT(REQUIRE_SUCCESS), "%s ended with %s", entry->self.id,
                           status_verdict(entry).text);
    unsigned unknown = has_past ? EVERY_REQUIREMENT : REQUIREMENT(REQUIRE_COMPLETE);
    if (entry->kind == ENTRY_PUT ||
        (entry->kind == ENTRY_RUN && !session_event_is_start_or_end(session_entry_event(entry))))
        unknown &= ~REQUIREMENT(REQUIRE_SUCCESS);
    requirements_break(all, unknown, "a receipt alone cannot show it; verify a bundle");
}

int verify_receipt(const struct keyring *trusted, const char *path, unsigned required,
                   struct verification *result, struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    if (receipt_load(path, &receipt, err) < 0)
        return -1;
    if (receipt_open(&receipt, trusted, &result->entry, err) < 0 ||
        entry_check_understood(&result->entry, err) < 0)
        return error_wrap(err, "%s", path);
    if (verification_add(result, &result->entry, err) < 0)
        return -1;
    evaluate_alone(&result->requirements, &result->entry);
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

unsigned verify_common_names(const char *a, const char *b)
{
    unsigned names = 0;
    for (size_t i = strlen(a), j = strlen(b); i > 0 && j > 0 && a[i - 1] == b[j - 1]; i--, j--)
        names += (i == 1 || a[i - 2] == '/') && (j == 1 || b[j - 2] == '/');
    return names;
}

/* Holds the search for the subjects whose paths end most like a file's path. */
struct name_search {
    const char *typed;
    const char *absolute; /* the same path, with its folder resolved */
    const struct digest *digest;
    unsigned best_rank;
    bool agrees; /* a subject of that rank has the digest */
    struct buffer *best;
};

/* Among subjects with equally many names in common, one whose whole path matches ranks highest. */
static unsigned rank_subject(const char *file, const char *subject)
{
    size_t prefix = strlen(STATEMENT_FILE_PREFIX);
    bool in_outbox = strncmp(subject, STATEMENT_FILE_PREFIX, prefix) == 0;
    const char *path = in_outbox ? subject + prefix : subject;
    unsigned common = verify_common_names(file, path);
    bool whole = in_outbox && common > 0 && common == verify_common_names(path, path);
    return 2 * common + whole;
}

static int compare_name(void *context, const char *name, const struct digest *digest,
                        struct error *err)
{
    struct name_search *search = context;
    unsigned typed = rank_subject(search->typed, name);
    unsigned absolute = rank_subject(search->absolute, name);
    unsigned rank = typed > absolute ? typed : absolute;
    if (rank > search->best_rank) {
        search->best_rank = rank;
        search->agrees = false;
        buffer_truncate(search->best, 0);
        buffer_printf(search->best, "%s", name);
    }
    search->agrees |= rank == search->best_rank && digest_equal(digest, search->digest);
    return buffer_check(search->best, err);
}

int verify_name_conflict(const struct entry *entry, const char *path, const struct digest *digest,
                         struct buffer *subject, struct error *err)
{
    OWNED_BUFFER absolute = {0};
    OWNED_MEMORY char *copy = strdup(path);
    if (!copy)
        return error_memory(err);
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    if (realpath(dirname(copy), folder))
        buffer_printf(&absolute, "%s/%s", folder, slash ? slash + 1 : path);
    struct name_search search = {
        .typed = path, .absolute = buffer_text(&absolute), .digest = digest, .best = subject};
    if (buffer_check(&absolute, err) < 0 || verify_subjects(entry, compare_name, &search, err) < 0)
        return -1;
    if (search.agrees)
        buffer_truncate(subject, 0);
    return search.best_rank > 0 && !search.agrees;
}

struct digest_search {
    struct digest wanted;
    subject_visitor *visit;
    void *context;
    bool found;
};

static int visit_if_wanted(void *context, const char *name, const struct digest *digest,
                           struct error *err)
{
    struct digest_search *search = context;
    if (!digest_equal(digest, &search->wanted))
        return 0;
    search->found = true;
    return search->visit(search->context, name, digest, err);
}

int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err)
{
    struct digest_search search = {.visit = visit, .context = context};
    if (digest_of_path(path, &search.wanted, err) < 0 ||
        verify_subjects(entry, visit_if_wanted, &search, err) < 0)
        return -1;
    OWNED_BUFFER subject = {0};
    int conflict =
        search.found ? verify_name_conflict(entry, path, &search.wanted, &subject, err) : 0;
    if (conflict > 0)
        return error_set(err, ERROR_DAMAGED,
                         "%s is not signed by %s: the receipt signs other content as %s, and this "
                         "content under another name",
                         path, entry->self.id, subject.data);
    if (search.found)
        return conflict;
    return error_set(err, ERROR_DAMAGED, "%s is not signed by %s: %s", path, entry->self.id,
                     entry->files_complete
                         ? "it was changed, or another step wrote it"
                         : "it was changed, or is past the receipt's list of files; check the tar");
}
