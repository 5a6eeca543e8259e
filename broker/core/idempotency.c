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

struct digest ticket_fingerprint(const char *key, const char *method, const char *target,
                                 const struct digest *body)
{
    struct digest_text hex = digest_hex(body);
    const char *const words[] = {key, method, target, hex.text};
    return digest_of_words(words, COUNT_OF(words));
}

struct ticket ticket_make(const struct broker *broker, const char *key,
                          const struct digest *fingerprint)
{
    struct entry fresh = {0};
    entry_start(&fresh, ENTRY_RUN, "");
    struct ticket ticket = {fresh.self, .keyed = key, .lock = -1};
    if (!key)
        return ticket;
    struct caller_label label = caller_label(broker->caller);
    const char *const words[] = {store_origin(broker->store), label.text,
                                 caller_prefix(broker) ?: "", key};
    struct digest digest = digest_of_words(words, COUNT_OF(words));
    snprintf(ticket.self.id, sizeof ticket.self.id, ENTRY_ID_PREFIX "%.*s", ENTRY_ID_DIGITS,
             digest_hex(&digest).text);
    ticket.fingerprint = *fingerprint;
    return ticket;
}

int ticket_check_same(const struct ticket *ticket, const struct digest *fingerprint,
                      struct error *err)
{
    if (digest_equal(&ticket->fingerprint, fingerprint))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "this Idempotency-Key was used for another request; repeat that one byte for "
                     "byte, or choose a new key");
}

static int find_made(const struct broker *broker, const struct ticket *ticket, struct entry *entry,
                     struct error *err)
{
    struct digest digest;
    struct digest fingerprint = {0};
    int found = ticket->keyed ? log_find_id(broker->store, ticket->self.id, &digest, err) : 0;
    if (found <= 0)
        return found;
    if (broker_read(broker, &digest, entry, err) < 0)
        return -1;
    if (caller_sees(broker, entry))
        value_to_digest(json_object_get(entry->request, TICKET_FIELD), &fingerprint);
    return ticket_check_same(ticket, &fingerprint, err) < 0 ? -1 : 1;
}

int ticket_claim(const struct broker *broker, struct ticket *ticket, struct entry *entry,
                 struct error *err)
{
    int found = find_made(broker, ticket, entry, err);
    if (found != 0)
        return found;
    ticket->lock = lock_run(broker, ticket->self.id, err);
    if (ticket->lock < 0 && err->kind == ERROR_CONFLICT) {
        error_record(err, ERROR_CONFLICT,
                     "a request with this Idempotency-Key is under way; repeat it in a moment");
        err->code = EBUSY;
    }
    if (ticket->lock < 0)
        return -1;
    /* Another server may have had the request, and have finished it just now, or died. */
    if (ticket->keyed && recovery_of_held(broker, ticket->self.id, err) < 0)
        return -1;
    return find_made(broker, ticket, entry, err);
}

void ticket_release(struct ticket *ticket)
{
    fd_close(&ticket->lock);
}
