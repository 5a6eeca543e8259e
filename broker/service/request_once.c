#include "broker/service/request_once.h"

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "broker/core/lock.h"
#include "broker/run/recovery.h"

static int find_made(const struct broker *broker, const struct reserved_id *reserved_id,
                     struct entry *entry, struct error *err)
{
    struct digest digest;
    struct digest fingerprint = {0};
    int found =
        reserved_id->keyed ? log_find_id(broker->store, reserved_id->self.id, &digest, err) : 0;
    if (found <= 0)
        return found;
    if (broker_read(broker, &digest, entry, err) < 0)
        return -1;
    if (caller_sees(broker, entry))
        value_to_digest(json_object_get(entry->request, IDEMPOTENCY_FIELD), &fingerprint);
    return reserved_id_check_same(reserved_id, &fingerprint, err) < 0 ? -1 : 1;
}

int reserved_id_claim(const struct broker *broker, struct reserved_id *reserved_id,
                      struct entry *entry, struct error *err)
{
    int found = find_made(broker, reserved_id, entry, err);
    if (found != 0)
        return found;
    reserved_id->lock = lock_run(broker, reserved_id->self.id, err);
    if (reserved_id->lock < 0 && err->kind == ERROR_CONFLICT) {
        error_record(err, ERROR_CONFLICT,
                     "a request with this Idempotency-Key is under way; repeat it in a moment");
        err->code = EBUSY;
    }
    if (reserved_id->lock < 0)
        return -1;
    /* Another server may have had the request, and have finished it just now, or died. */
    if (reserved_id->keyed && recovery_of_locked_run(broker, reserved_id->self.id, err) < 0)
        return -1;
    return find_made(broker, reserved_id, entry, err);
}
