#include "broker/core/idempotency.h"

#include <stdio.h>
#include <string.h>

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
    struct reserved_id reserved_id = {.keyed = key, .lock = -1};
    entry_new_id(&reserved_id.self);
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

void reserved_id_release(struct reserved_id *reserved_id)
{
    fd_close(&reserved_id->lock);
}
