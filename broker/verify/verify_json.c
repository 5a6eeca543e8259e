#include "broker/verify/verify_json.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/admin/keys.h"
#include "broker/verify/history_check.h"
#include "broker/view/describe.h"

void findings_free(struct findings *findings)
{
    verification_free(&findings->result);
    buffer_free(&findings->known);
    json_decref(findings->subjects);
}

static json_t *describe_growth(const struct log_growth *growth)
{
    json_t *proof = json_array();
    for (size_t i = 0; i < growth->proof.count; i++)
        value_push(&proof, json_string(digest_name(&growth->proof.hashes[i]).text));
    return json_pack("{sI sI ss so}", "old_size", (json_int_t)growth->since.head.size, "size",
                     (json_int_t)growth->now.head.size, "root",
                     digest_name(&growth->now.head.root).text, "proof", proof);
}

json_t *findings_describe(const struct broker *broker, const struct findings *findings)
{
    const struct verification *result = &findings->result;
    json_t *out = json_pack("{sb}", "ok", true);
    json_auto_t *head = describe_outcome(broker, &result->entry);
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
    value_set(&out, "failed", value_from_items(&result->failed));
    value_set(&out, "sampled", value_from_items(&result->sampled));
    if (findings->subjects) {
        value_set(&out, "subjects", json_incref(findings->subjects));
        value_set(&out, "subjects_complete", json_boolean(result->entry.files_complete));
        return out;
    }
    value_set(&out, "entries", json_integer((json_int_t)result->lineage.count));
    if (result->history > 0)
        value_set(&out, "history",
                  json_pack("{sI sI}", "entries", (json_int_t)result->history, "outside_lineage",
                            (json_int_t)result->rolled_back));
    value_set(&out, "bytes", json_integer((json_int_t)result->bytes));
    value_set(&out, "omitted", json_integer((json_int_t)result->omitted));
    value_set(&out, "omitted_parts", entry_parts_to_json(result->omitted_parts));
    value_set(&out, "pruned", json_integer((json_int_t)result->pruned));
    value_set(&out, "outside_sources", value_from_items(&result->puts));
    value_set(&out, "granted", value_from_items(&result->granted));
    value_set(&out, "checkpoint",
              findings->request.checkpoint ? describe_growth(&result->growth) : json_null());
    return out;
}

json_t *findings_describe_failure(const struct error *failure)
{
    return json_pack("{sb so}", "ok", false, "error",
                     value_from_lossy(failure->message, strlen(failure->message)));
}

int findings_check(const struct broker *broker, const char *ref, const struct buffer *required,
                   bool with_history, json_t **verdict, struct error *err)
{
    OWNED_FINDINGS findings = {0};
    if (requirements_parse(required, &findings.request.required, err) < 0)
        return -1;
    bool holds =
        verify_ref(broker, ref, &findings.request, &findings.result, err) == 0 &&
        (!with_history || history_check(broker, channel_history, ref, findings.request.required,
                                        &findings.result, err) == 0) &&
        keys_list(broker, &findings.known, err) == 0;
    if (!holds && err->kind != ERROR_DAMAGED)
        return -1;
    *verdict = holds ? findings_describe(broker, &findings) : findings_describe_failure(err);
    return *verdict ? 0 : error_memory(err);
}
