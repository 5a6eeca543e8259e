/* Asks a server to finish the seal of a run whose outbox the server kept. */
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"
#include "broker/channel/ref.h"
#include "broker/remote/connection.h"
#include "broker/run/late_seal.h"

int remote_seal(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err)
{
    struct keyring keys;
    OWNED_BUFFER target = {0};

    OWNED_CALL call = {.method = "POST", .body = &(struct buffer){0}, .waits = true};
    connection_append(&target, "/v1/runs/", ref);
    buffer_printf(&target, "/seal");
    if (ref_check(ref, err) < 0 || buffer_check(&target, err) < 0 ||
        remote_keys(remote_of(broker), &keys, err) < 0)
        return -1;

    /* A name may stand for another entry once the seal has moved its channel. An id is looked up
     * afterwards, since a run that could not get the store's lock has no entry until then. */
    OWNED_ENTRY failed = {0};
    bool by_id = entry_id_is_valid(ref);
    if ((!by_id && ref_resolve(broker, ref, &failed, err) < 0) ||
        connection_call(remote_of(broker), &call, target.data, NULL, err) < 0 ||
        (by_id && ref_resolve(broker, ref, &failed, err) < 0))
        return -1;

    json_auto_t *made = http_answer_json(&call, JSON_ALLOW_NUL);
    const char *id = value_text(made, "id");
    if (!entry_id_is_valid(id))
        return connection_distrust("its answer has no id", err);
    if (ref_resolve(broker, id, entry, err) < 0)
        return -1;
    struct entry_link sealed = {0};
    statement_read_link(json_object_get(entry->request, LATE_SEAL_FIELD), &sealed);
    if (!digest_equal(&sealed.digest, &failed.self.digest))
        return connection_distrust("its receipt seals another run", err);
    return remote_prefetch_entry(broker, entry, err);
}
