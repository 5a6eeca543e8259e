#include "broker/verify/log_check.h"

#include <string.h>

#include "artifacts/log/imports.h"
#include "artifacts/log/log.h"
#include "artifacts/log/prunes.h"

void log_check_free(struct log_check *log_check)
{
    log_merkle_free(&log_check->log_merkle);
    digest_set_free(&log_check->placed);
    digest_set_free(&log_check->succeeded);
}

static int check_previous(const struct broker *broker, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY previous = {0};
    const struct entry_link *link = entry_follows(entry);
    if (entry_link_is_set(link) && !digest_equal(&link->digest, &entry->parent.digest) &&
        broker_read_record(broker, &link->digest, &previous, err) < 0)
        return error_wrap(err, "the head before it, %s", link->id);
    return 0;
}

/* If someone sets a head back and the broker then continues from it, all the indexes agree again.
 * The only trace is that two entries follow the same head. */
static int check_sole_successor(struct log_check *log_check, const struct entry *entry,
                                struct error *err)
{
    struct digest channel = digest_of_text(entry->channel);
    const struct entry_link *link = entry_follows(entry);
    struct digest pair = digest_pair(&channel, &link->digest);
    int fresh = entry->advanced ? digest_set_add(&log_check->succeeded, &pair, err) : 1;
    if (fresh == 0)
        return error_set(
            err, ERROR_DAMAGED,
            "it is one of two entries that follow %s: the head of '%s' was moved back between them",
            entry_link_is_set(link) ? link->id : "the start", entry->channel);
    return fresh < 0 ? -1 : 0;
}

int log_check_entry(struct log_check *log_check, const struct entry *entry, struct error *err)
{
    struct store *store = log_check->broker->store;
    if (log_check_indexes(store, entry, err) < 0)
        return -1;
    if (entry->imported)
        return 0;
    bool asked_about = log_check->everything || strcmp(entry->channel, log_check->channel) == 0;
    if ((log_check->log_is_sound && log_check_place(&log_check->log_merkle.tree, entry, err) < 0) ||
        (asked_about && (log_check_head(store, entry, err) < 0 ||
                         check_sole_successor(log_check, entry, err) < 0)) ||
        check_previous(log_check->broker, entry, err) < 0)
        return -1;
    return digest_set_add(&log_check->placed, &entry->self.digest, err) < 0 ? -1 : 0;
}

/* An entry whose key is not trusted here gets no check beyond that of its digest. */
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
        return err->code == ENOKEY || keyring_is_revoked_error(err) ? 0 : -1;
    return log_check_indexes(broker->store, &entry, err);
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

static int check_released(void *store, const struct digest *entry, struct error *err)
{
    int found = prunes_look_up(store, entry, &(struct digest){0}, err);
    if (found == 0)
        return error_set(err, ERROR_DAMAGED,
                         "store.db has lost track of an entry that it released");
    return found;
}

int log_check_own_entry(struct log_check *log_check, const struct entry *entry, struct error *err)
{
    const struct broker *broker = log_check->broker;
    /* The entry may have been added since the tree was loaded. */
    if ((log_check->log_is_sound && entry->log_index >= log_check->log_merkle.tree.size &&
         log_merkle_load(broker, &log_check->log_merkle, err) < 0) ||
        log_check_entry(log_check, entry, err) < 0)
        return -1;
    if (!log_check->everything)
        return 0;
    if (trust_is_pruned(broker->trust, entry, err) < 0)
        return -1;
    return entry->kind == ENTRY_IMPORT ? check_import(broker, entry, err)
           : entry->kind == ENTRY_PRUNE
               ? prunes_visit(broker->store, entry, check_released, broker->store, err)
               : 0;
}
