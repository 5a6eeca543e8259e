#include "broker/core/idempotency.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/signed_json.h"
#include "broker/core/lock.h"
#include "broker/run/recovery.h"

static struct digest digest_of_words(const char *const words[], size_t count)
{
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < count; i++)
        hasher_add(&hasher, words[i], strlen(words[i]) + 1);
    return hasher_finish(&hasher);
}

struct digest idempotency_fingerprint(const char *key, const char *method, const char *target,
                                      const struct digest *body)
{
    struct digest_text hex = digest_hex(body);
    const char *const words[] = {key, method, target, hex.text};
    return digest_of_words(words, COUNT_OF(words));
}

struct reserved_id reserved_id_make(const struct broker *broker, const char *key,
                                    const struct digest *fingerprint)
{
    struct entry fresh = {0};
    entry_start(&fresh, ENTRY_RUN, "");
    struct reserved_id reserved_id = {fresh.self, .keyed = key, .lock = -1};
    if (!key)
        return reserved_id;
    struct caller_label label = caller_label(broker->caller);
    const char *const words[] = {store_origin(broker->store), label.text,
                                 caller_prefix(broker) ?: "", key};
    struct digest digest = digest_of_words(words, COUNT_OF(words));
    snprintf(reserved_id.self.id, sizeof reserved_id.self.id, ENTRY_ID_PREFIX "%.*s",
             ENTRY_ID_DIGITS, digest_hex(&digest).text);
    reserved_id.fingerprint = *fingerprint;
    return reserved_id;
}

int reserved_id_check_same(const struct reserved_id *reserved_id, const struct digest *fingerprint,
                           struct error *err)
{
    if (digest_equal(&reserved_id->fingerprint, fingerprint))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "this Idempotency-Key was used for another request; repeat that one byte for "
                     "byte, or choose a new key");
}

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
    if (reserved_id->keyed && recovery_of_held(broker, reserved_id->self.id, err) < 0)
        return -1;
    return find_made(broker, reserved_id, entry, err);
}

void reserved_id_release(struct reserved_id *reserved_id)
{
    fd_close(&reserved_id->lock);
}
