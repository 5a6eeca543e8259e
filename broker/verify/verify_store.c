/* Verifies a lineage in its store, together with the log around it. How much of the log is read
 * depends on the request, so that damage elsewhere does not stop one entry from verifying.
 *
 *  - For an id, every leaf is read, which reveals an entry that was removed, replaced or moved.
 *  - For a channel, every receipt is also hashed, and the channel's receipts are opened to find its
 *    true head.
 *  - With a checkpoint, every receipt is opened and checked against every index, and the intents
 *    are checked too. */
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/statement.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/core/caller_scope.h"
#include "broker/verify/hide_ancestors.h"
#include "broker/verify/lineage_check.h"
#include "broker/verify/log_check.h"

static int check_record(struct log_check *log_check, const struct digest *digest, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker_read_record(log_check->broker, digest, &entry, err) < 0)
        return -1;
    return log_check_own_entry(log_check, &entry, err) < 0 ? error_wrap(err, "%s", entry.self.id)
                                                           : 0;
}

static int check_records(struct log_check *log_check, struct error *err)
{
    struct store *store = log_check->broker->store;
    OWNED_BUFFER words = {0};
    OWNED_BUFFER found = {0};
    if (log_check->everything && (intent_check_all(store, err) < 0 ||
                                  log_search(store, LOG_IMPORTED, &words, &found, err) < 0))
        return -1;
    char on_channel[sizeof STATEMENT_IS_ON_CHANNEL + CHANNEL_MAX];
    snprintf(on_channel, sizeof on_channel, STATEMENT_IS_ON_CHANNEL, log_check->channel);
    buffer_append_item(&words, on_channel);
    buffer_append_item(&words, STATEMENT_IS_ROTATION);
    if (log_search(store, LOG_OWN, log_check->everything ? NULL : &words, &found, err) < 0)
        return log_check->everything
                   ? -1
                   : error_advise(err, "it may have been on '%s', so verify an id",
                                  log_check->channel);
    BUFFER_EACH (const struct digest, digest, &found)
        if (!digest_set_has(&log_check->placed, digest) && check_record(log_check, digest, err) < 0)
            return -1;
    return 0;
}

static int check_log(struct log_check *log_check, const struct verify_request *request,
                     struct verification *result, struct error *err)
{
    const struct broker *broker = log_check->broker;
    if ((!log_check->log_is_sound && log_merkle_load(broker, &log_check->log_merkle, err) < 0) ||
        (request->checkpoint &&
         log_merkle_check_growth(broker, &log_check->log_merkle, request->checkpoint,
                                 &result->growth, err) < 0))
        return -1;
    if (!log_check->log_is_sound)
        return error_set(err, ERROR_CONFLICT, "the log could not be read at first; try again");
    return log_check->everything || log_check->channel[0] ? check_records(log_check, err) : 0;
}

static int check_lineage(struct log_check *log_check, const struct verify_request *request,
                         struct verification *result, struct error *err)
{
    const struct broker *broker = log_check->broker;
    struct lineage_source source = {
        .content = broker->store, .trust = broker->trust, .log_check = log_check};
    bool holds = missing_content_check_files(broker, &result->entry, NULL, err) == 0 &&
                 lineage_check_entries(&source, request, result, err) == 0;
    /* For verification, a state that was pruned or omitted counts as a failed check. */
    if (!holds && err->kind == ERROR_NOT_FOUND) {
        err->kind = ERROR_DAMAGED;
        err->code = ENODATA;
    }
    return hide_ancestors(broker, result, holds ? NULL : err, err) < 0 || !holds ? -1 : 0;
}

int verify_ref(const struct broker *broker, const char *ref, const struct verify_request *request,
               struct verification *result, struct error *err)
{
    OWNED_LOG_CHECK log_check = {.broker = broker, .everything = request->checkpoint};
    if (strncmp(ref, ENTRY_ID_PREFIX, strlen(ENTRY_ID_PREFIX)) != 0 && !ref_is_digest(ref))
        snprintf(log_check.channel, sizeof log_check.channel, "%.*s", (int)strcspn(ref, "~"), ref);
    broker_phase(broker, "verifying");

    /* A REF that is not found may have been removed by tampering, which a check of the log would
     * show. */
    struct error absence;
    bool found = ref_resolve(broker, ref, &result->entry, &absence) == 0;
    if (found || (absence.kind == ERROR_NOT_FOUND && !caller_prefix(broker))) {
        log_check.log_is_sound = log_merkle_load(broker, &log_check.log_merkle, err) == 0;
        if ((found && check_lineage(&log_check, request, result, err) < 0) ||
            check_log(&log_check, request, result, err) < 0)
            return -1;
    }
    if (found)
        return lineage_check_claims(broker->store, request, result, err);
    *err = absence;
    return -1;
}
