/* A lineage in its store, and the log around it. How much of the log is read depends on what is
 * asked, so that damage elsewhere does not stand in the way of an id:
 *
 *   an id          every leaf, which shows an entry that was removed, replaced or moved
 *   a channel      each receipt is hashed too, and the channel's are opened, to find its true head
 *   a checkpoint   every receipt is opened, and held against every index; so are the intents */
#include <stdio.h>
#include <string.h>

#include "artifacts/intent.h"
#include "artifacts/log.h"
#include "artifacts/statement.h"
#include "broker/caller.h"
#include "broker/omitted.h"
#include "broker/ref.h"
#include "broker/verify/audit.h"
#include "broker/verify/veil.h"

struct inspection {
    const struct broker *broker;
    char channel[CHANNEL_MAX + 1]; /* or empty */
    bool everything;
    struct ledger ledger;
    bool log_is_sound; /* if not, that is said after the lineage has had its turn */
    struct digest_set placed;
    struct digest_set succeeded; /* each channel, paired with each head that it moved on from */
};

static void inspection_free(struct inspection *inspection)
{
    ledger_free(&inspection->ledger);
    digest_set_free(&inspection->placed);
    digest_set_free(&inspection->succeeded);
}

static int read_entry(void *context, const struct entry_link *link, struct entry *entry,
                      struct error *err)
{
    return broker_read(((struct inspection *)context)->broker, &link->digest, entry, err);
}

static bool omits(void *context, const struct entry *entry, const struct digest *content)
{
    return trust_omits(((struct inspection *)context)->broker->trust, entry, content);
}

static int check_previous(const struct broker *broker, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY previous = {0};
    if (entry_link_is_set(&entry->previous) &&
        !digest_equal(&entry->previous.digest, &entry->parent.digest) &&
        trust_read_record(broker->trust, &entry->previous.digest, &previous, NULL, err) < 0)
        return error_wrap(err, "the head before it, %s", entry->previous.id);
    return 0;
}

/* If a head is set back and the broker then goes on from it, every index agrees again. */
static int check_sole_successor(struct inspection *inspection, const struct entry *entry,
                                struct error *err)
{
    struct digest channel = digest_of_text(entry->channel);
    struct digest pair = digest_pair(&channel, &entry->previous.digest);
    int fresh = entry->advanced ? digest_set_add(&inspection->succeeded, &pair, err) : 1;
    if (fresh == 0)
        return error_set(
            err, ERROR_DAMAGED,
            "it is one of two entries that follow %s: the head of '%s' was moved back between them",
            entry_link_is_set(&entry->previous) ? entry->previous.id : "the start", entry->channel);
    return fresh < 0 ? -1 : 0;
}

static int check_place(void *context, const struct entry *entry, struct error *err)
{
    struct inspection *inspection = context;
    struct store *store = inspection->broker->store;
    if (log_check_filing(store, entry, err) < 0)
        return -1;
    if (entry->imported)
        return 0;
    bool asked_about = inspection->everything || strcmp(entry->channel, inspection->channel) == 0;
    if ((inspection->log_is_sound && log_check_place(&inspection->ledger.tree, entry, err) < 0) ||
        (asked_about && (log_check_head(store, entry, err) < 0 ||
                         check_sole_successor(inspection, entry, err) < 0)) ||
        check_previous(inspection->broker, entry, err) < 0)
        return -1;
    return digest_set_add(&inspection->placed, &entry->self.digest, err) < 0 ? -1 : 0;
}

/* One whose key is not trusted here has had its digest checked, and is left at that. */
static int check_brought(const struct broker *broker, const struct entry_link *link,
                         struct error *err)
{
    OWNED_ENTRY entry = {0};
    struct digest filed;
    int found = log_find_id(broker->store, link->id, &filed, err);
    if (found < 0)
        return -1;
    if (!found || !digest_equal(&filed, &link->digest))
        return error_set(err, ERROR_DAMAGED, "it is missing from the store");
    if (broker_read(broker, &link->digest, &entry, err) < 0)
        return err->code == ENOKEY || keyring_disowned(err) ? 0 : -1;
    return log_check_filing(broker->store, &entry, err);
}

static int check_import(const struct broker *broker, const struct entry *import, struct error *err)
{
    OWNED_BUFFER links = {0};
    if (imports_list(broker->store, import, &links, err) < 0)
        return -1;
    BUFFER_EACH (const struct entry_link, link, &links)
        if (check_brought(broker, link, err) < 0)
            return error_wrap(err, "%s, which it brought", link->id);
    return 0;
}

static int check_record(struct inspection *inspection, const struct digest *digest,
                        struct error *err)
{
    const struct broker *broker = inspection->broker;
    OWNED_ENTRY entry = {0};
    if (trust_read_record(broker->trust, digest, &entry, NULL, err) < 0)
        return -1;
    /* It may have been added since the tree was read. */
    if (entry.log_index >= inspection->ledger.tree.size &&
        ledger_load(broker, &inspection->ledger, err) < 0)
        return -1;
    if (check_place(inspection, &entry, err) < 0 ||
        (inspection->everything && entry.kind == ENTRY_IMPORT &&
         check_import(broker, &entry, err) < 0))
        return error_wrap(err, "%s", entry.self.id);
    return 0;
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
    struct source source = {broker->store, read_entry, omits, check_place, inspection};
    bool holds = omitted_check_files(broker, &result->entry, NULL, err) == 0 &&
                 audit_lineage(&source, request, result, err) == 0;
    /* Here, a state that is not whole is a check that fails. */
    if (!holds && err->kind == ERROR_NOT_FOUND)
        err->kind = ERROR_DAMAGED;
    return veil_ancestors(broker, result, holds ? NULL : err, err) < 0 || !holds ? -1 : 0;
}

int verify_ref(const struct broker *broker, const char *ref, const struct verify_request *request,
               struct verification *result, struct error *err)
{
    OWNED(inspection_free)
    struct inspection inspection = {broker, .everything = request->checkpoint};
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
