/* Collects what verification learns about the entries of a lineage, such as which runs failed or
 * had grants. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "base/units.h"
#include "broker/verify/verify.h"

void verification_free(struct verification *verification)
{
    entry_free(&verification->entry);
    lineage_free(&verification->lineage);
    buffer_free(&verification->absent);
    buffer_free(&verification->signers);
    buffer_free(&verification->puts);
    buffer_free(&verification->granted);
    buffer_free(&verification->unknown);
    buffer_free(&verification->failed);
    buffer_free(&verification->sampled);
    buffer_free(&verification->exposed);
}

static bool has_sampled_limit(const struct entry *run)
{
    const json_t *enforcement = json_object_get(run->execution, "enforcement");
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (strcmp(value_text(enforcement, limit_rules[i].field),
                   engine_enforcement_name(ENFORCED_SAMPLED)) == 0)
            return true;
    return false;
}

int verification_add(struct verification *verification, const struct entry *entry,
                     struct error *err)
{
    if (session_entry_check(entry, err) < 0)
        return error_wrap(err, "%s", entry->self.id);
    bool is_run = entry->kind == ENTRY_RUN;
    const struct {
        struct buffer *ids;
        bool applies;
    } lists[] = {
        {.ids = &verification->puts, .applies = entry->kind == ENTRY_PUT},
        {.ids = &verification->granted, .applies = entry_has_grants(entry)},
        {.ids = &verification->unknown, .applies = entry->kind == ENTRY_UNKNOWN},
        {.ids = &verification->failed, .applies = is_run && !status_is_success(&entry->outcome)},
        {.ids = &verification->sampled, .applies = is_run && has_sampled_limit(entry)},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i].applies)
            buffer_append_item(lists[i].ids, entry->self.id);
        if (buffer_check(lists[i].ids, err) < 0)
            return -1;
    }
    if (!buffer_has_item(&verification->signers, entry->signer.text))
        buffer_append_item(&verification->signers, entry->signer.text);
    verification->imported += entry->imported;
    requirements_evaluate(&verification->requirements, entry);
    return buffer_check(&verification->signers, err);
}

/* Begins a sentence about a list of runs. Returns the newest of them, or NULL if there is none. */
static const char *begin_sentence(const struct buffer *ids, const char *predicate,
                                  struct buffer *to)
{
    uint64_t count = 0;
    const char *newest = NULL;
    for (const char *id = NULL; (id = buffer_next_item(ids, id)); count++)
        newest = id;
    if (newest)
        buffer_printf(to, "%s %s in the lineage %s: %s%s", units_count(count).text,
                      count == 1 ? "step" : "steps", predicate, count == 1 ? "" : "the newest is ",
                      newest);
    return newest;
}

void verification_list_caveats(const struct verification *verification, struct buffer *sentences)
{
    const char *failed = begin_sentence(&verification->failed, "failed", sentences);
    BUFFER_EACH (const struct lineage_step, step, &verification->lineage.steps)
        if (failed && strcmp(lineage_name(step).text, failed) == 0)
            buffer_printf(sentences, " (%s)", step->verdict.text);
    if (failed)
        buffer_append_item(sentences, "");
    if (begin_sentence(&verification->sampled,
                       "ran under sampled limits, which hostile code can evade", sentences))
        buffer_append_item(sentences, "");
}
