/* A lineage in its store, and the log around it. How much of the log is read depends on what is
 * asked, so that damage elsewhere does not stand in the way of an id:
 *
 *   an id          every leaf, which shows an entry that was removed, replaced or moved
 *   a channel      each receipt is hashed too, and the channel's are opened, to find its true head
 *   a checkpoint   every receipt is opened, and held against every index; so are the intents */
#include <stdio.h>
#include <string.h>

#include "artifacts/log/intent.h"
#include "artifacts/log/log.h"
#include "artifacts/receipt/statement.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/core/caller.h"
#include "broker/verify/lineage_check.h"
#include "broker/verify/log_check.h"
#include "broker/verify/scope_filter.h"

static int read_entry(void *context, const struct entry_link *link, struct entry *entry,
                      struct error *err)
{
    return broker_read(((struct inspection *)context)->broker, &link->digest, entry, err);
}

static bool omits(void *context, const struct entry *entry, const struct digest *content,
                  enum entry_part part)
{
    return trust_omits(((struct inspection *)context)->broker->trust, entry, content);
}

static int is_pruned(void *context, const struct entry *entry, struct error *err)
{
    return trust_is_pruned(((struct inspection *)context)->broker->trust, entry, err);
}

static int check_place(void *inspection, const struct entry *entry, struct error *err)
{
    return inspection_check_place(inspection, entry, err);
}

static int check_record(struct inspection *inspection, const struct digest *digest,
                        struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (trust_read_record(inspection->broker->trust, digest, &entry, NULL, err) < 0)
        return -1;
    return inspection_check_record(inspection, &entry, err) < 0
               ? error_wrap(err, "%s", entry.self.id)
               : 0;
}

static int check_records(struct inspection *inspection, struct error *err)
{
    struct store *store = inspection->broker->store;
    OWNED_BUFFER words = {0};
    OWNED_BUFFER found = {0};
    if (inspection->everything && (intent_check_all(store, err) < 0 ||
                                   log_search(store, LOG_IMPORTED, &words, &found, err) < 0))
        return -1;
    char on_channel[sizeof STATEMENT_IS_ON_CHANNEL + CHANNEL_MAX];
    snprintf(on_channel, sizeof on_channel, STATEMENT_IS_ON_CHANNEL, inspection->channel);
    buffer_append_item(&words, on_channel);
    buffer_append_item(&words, STATEMENT_IS_ROTATION);
    if (log_search(store, LOG_OWN, inspection->everything ? NULL : &words, &found, err) < 0)
        return inspection->everything
                   ? -1
                   : error_advise(err, "it may have been on '%s', so verify an id",
                                  inspection->channel);
    BUFFER_EACH (const struct digest, digest, &found)
        if (!digest_set_has(&inspection->placed, digest) &&
            check_record(inspection, digest, err) < 0)
            return -1;
    return 0;
}

static int check_log(struct inspection *inspection, const struct verify_request *request,
                     struct verification *result, struct error *err)
{
    const struct broker *broker = inspection->broker;
    if ((!inspection->log_is_sound && ledger_load(broker, &inspection->ledger, err) < 0) ||
        (request->checkpoint && ledger_check_growth(broker, &inspection->ledger,
                                                    request->checkpoint, &result->growth, err) < 0))
        return -1;
    if (!inspection->log_is_sound)
        return error_set(err, ERROR_CONFLICT, "the log could not be read at first; try again");
    return inspection->everything || inspection->channel[0] ? check_records(inspection, err) : 0;
}

static int audit(struct inspection *inspection, const struct verify_request *request,
                 struct verification *result, struct error *err)
{
    const struct broker *broker = inspection->broker;
    struct source source = {broker->store, read_entry, omits, is_pruned, check_place, inspection};
    bool holds = absence_check_files(broker, &result->entry, NULL, err) == 0 &&
                 audit_lineage(&source, request, result, err) == 0;
    /* Here, a state that is not whole is a check that fails. */
    if (!holds && err->kind == ERROR_NOT_FOUND) {
        err->kind = ERROR_DAMAGED;
        err->code = ENODATA;
    }
    return veil_ancestors(broker, result, holds ? NULL : err, err) < 0 || !holds ? -1 : 0;
}

int verify_ref(const struct broker *broker, const char *ref, const struct verify_request *request,
               struct verification *result, struct error *err)
{
    OWNED_INSPECTION inspection = {broker, .everything = request->checkpoint};
    if (strncmp(ref, ENTRY_ID_PREFIX, strlen(ENTRY_ID_PREFIX)) != 0)
        snprintf(inspection.channel, sizeof inspection.channel, "%.*s", (int)strcspn(ref, "~"),
                 ref);
    broker_phase(broker, "verifying");

    /* A REF that is not there may have been taken away, which the log would then show. */
    struct error absence;
    bool found = ref_resolve(broker, ref, &result->entry, &absence) == 0;
    if (found || (absence.kind == ERROR_NOT_FOUND && !caller_prefix(broker))) {
        inspection.log_is_sound = ledger_load(broker, &inspection.ledger, err) == 0;
        if ((found && audit(&inspection, request, result, err) < 0) ||
            check_log(&inspection, request, result, err) < 0)
            return -1;
    }
    if (found)
        return audit_claims(broker->store, request, result, err);
    *err = absence;
    return -1;
}
