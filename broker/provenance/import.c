#include "broker/provenance/import.h"

#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "broker/channel/seal.h"
#include "broker/core/lease.h"

/* An entry of the bundle that is not this store's own. */
struct arrival {
    struct entry_link link;
    enum entry_kind kind;
    struct key_id signer;
    enum pack_kind member;
    bool known; /* an earlier import brought it too */
};

struct intake {
    const struct broker *broker;
    struct bundle bundle;
    struct digest_set ids;   /* that have been considered */
    struct digest_set links; /* the same, each paired with its digest */

    struct buffer arrivals;
    size_t filed;
    struct lease lease;
};

static void intake_free(struct intake *intake)
{
    bundle_close(&intake->bundle);
    digest_set_free(&intake->ids);
    digest_set_free(&intake->links);
    buffer_free(&intake->arrivals);
    lease_end(&intake->lease);
}

static int clash(const struct entry_link *link, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "its %s is not the entry that is known by that id",
                     link->id);
}

/* Returns 1 if the store has the entry, and fails if it has another of that id. */
static int is_known(struct store *store, const struct entry_link *link, struct error *err)
{
    struct digest filed;
    int found = log_find_id(store, link->id, &filed, err);
    return found > 0 && !digest_equal(&filed, &link->digest) ? clash(link, err) : found;
}

static const struct rotation *find_retirement(const struct trust_view *view,
                                              const struct key_id *key,
                                              const struct rotations *except)
{
    return rotations_find_retirement(view->own, key, except)
               ?: rotations_find_retirement(view->imported, key, except);
}

/* A thief of a retired key can sign anything, and give it any place in the log, but cannot make a
 * log that holds both that and the true retirement. So the exporter's log must hold every
 * known retirement of its keys. */
static int check_exporter(const struct bundle *bundle, const struct trust_view *view,
                          struct error *err)
{
    BUFFER_EACH (const struct public_key, key, &bundle->keepers) {
        struct key_id id = public_key_id(key);
        const struct rotation *end = find_retirement(view, &id, &bundle->own);
        if (end)
            return error_set(
                err, ERROR_DAMAGED,
                "it rests on %s, which was retired by %s; ask for a bundle that was exported since",
                id.text, end->self.id);
    }
    return 0;
}

/* A new entry by a retired key must be proved in such a log, not passed on by another store. */
static int check_unproved(struct bundle *bundle, const struct trust_view *view,
                          const struct arrival *arrival, struct error *err)
{
    const struct rotation *end = find_retirement(view, &arrival->signer, NULL);
    if (end)
        return error_set(
            err, ERROR_DAMAGED,
            "its %s is signed by %s, which was retired by %s; first import a new bundle "
            "of that entry from the store that signed it",
            arrival->link.id, arrival->signer.text, end->self.id);

    /* The exporter's own rotations come along too, and would make such an entry unreadable. */
    OWNED_ENTRY entry = {0};
    if (arrival->member != PACK_RECEIPT ||
        !rotations_find_retirement(&bundle->own, &arrival->signer, NULL))
        return 0;
    if (bundle_read(bundle, &arrival->link, &entry, err) == 0 &&
        rotations_check_claim(&bundle->own, &entry, err) == 0)
        return 0;
    error_record_cure(err,
                      "the exporter can 'outseal put' its files in a new channel, and export that");
    return error_wrap(err, "its %s", arrival->link.id);
}

/* Newest first, since a bundle of the entry that is named brings those before it too. */
static int check_retirements(struct intake *intake, struct error *err)
{
    struct bundle *bundle = &intake->bundle;
    const struct arrival *arrivals = (const struct arrival *)intake->arrivals.data;
    struct trust_view view;
    bool exporter_checked = false;
    if (trust_view(intake->broker->trust, &view, err) < 0)
        return -1;
    for (size_t i = intake->arrivals.size / sizeof *arrivals; i-- > 0;) {
        if (arrivals[i].known)
            continue;
        if ((!exporter_checked && check_exporter(bundle, &view, err) < 0) ||
            (!bundle_has_proof(bundle, arrivals[i].link.id) &&
             check_unproved(bundle, &view, &arrivals[i], err) < 0))
            return -1;
        exporter_checked = true;
    }
    return 0;
}

static int consider(struct intake *intake, struct arrival *arrival, struct error *err)
{
    struct store *store = intake->broker->store;
    const struct entry_link *link = &arrival->link;
    struct digest id = digest_of_text(link->id);
    struct digest both = entry_link_key(link);
    int fresh = digest_set_add(&intake->links, &both, err);
    if (fresh <= 0)
        return fresh;
    fresh = digest_set_add(&intake->ids, &id, err);
    if (fresh <= 0)
        return fresh == 0 ? clash(link, err) : -1;

    OWNED_ENTRY filed = {0};
    OWNED_RECEIPT receipt = {0};
    int known = is_known(store, link, err);
    if (known < 0 || (known && log_fetch(store, &link->digest, &filed, &receipt, err) < 0))
        return -1;
    arrival->known = known;
    if (!known || filed.imported)
        buffer_append(&intake->arrivals, arrival, sizeof *arrival);
    return buffer_check(&intake->arrivals, err);
}

/* Rotations come along, to be held against their keys later: all of the exporter's, in case its
 * older keys come to be trusted, and the others that name a trusted key. */
static int consider_rotations(struct intake *intake, const struct rotations *list,
                              struct error *err)
{
    struct keyring trusted = keyring_of(&intake->bundle.trusted);
    for (size_t i = 0; i < list->count; i++) {
        const struct rotation *half = &list->halves[i];
        struct arrival arrival = {half->self, ENTRY_KEY, public_key_id(rotation_signer(half)),
                                  .member = PACK_ROTATION};
        bool wanted = list == &intake->bundle.own || keyring_has(&trusted, &half->retired) ||
                      keyring_has(&trusted, &half->successor);
        if (wanted && consider(intake, &arrival, err) < 0)
            return -1;
    }
    return 0;
}

static int consider_all(struct intake *intake, const struct lineage *lineage, struct error *err)
{
    for (size_t rank = 0; rank < lineage->count; rank++) {
        const struct step *step = lineage_at(lineage, rank);
        if (consider(
                intake,
                &(struct arrival){step->link, step->kind, step->signer, .member = PACK_RECEIPT},
                err) < 0)
            return -1;
    }
    if (consider_rotations(intake, &intake->bundle.own, err) < 0)
        return -1;
    return consider_rotations(intake, &intake->bundle.others, err);
}

static int copy_member(const struct intake *intake, const struct pack_member *member,
                       struct error *err)
{
    struct store *from = intake->bundle.content;
    struct store *to = intake->broker->store;
    struct digest digest;
    digest_parse(pack_key(&intake->bundle.pack, member), &digest);
    if (member->kind == PACK_ARTIFACT) {
        struct composite tar;
        if (content_get_composite(from, CONTENT_TARS, &digest, &tar, err) < 0)
            return -1;
        return content_put_composite(to, CONTENT_TARS, &tar, tar_read, err);
    }
    OWNED_WRITER writer = {.store = to};
    struct sink sink = object_sink(&writer);
    struct object copy;
    return object_read(from, &digest, &sink, err) < 0 ? -1 : object_finish(&writer, &copy, err);
}

static int copy_all(const struct intake *intake, enum pack_kind kind, struct error *err)
{
    BUFFER_EACH (const struct pack_member, member, &intake->bundle.pack.members)
        if (member->kind == kind && copy_member(intake, member, err) < 0)
            return -1;
    return 0;
}

/* Under the write lock, where it is settled what the store has. */
static int supply(void *context, struct entry *entry, struct receipt *receipt, struct error *err)
{
    struct intake *intake = context;
    while (intake->filed < intake->arrivals.size / sizeof(struct arrival)) {
        const struct arrival *next =
            (const struct arrival *)intake->arrivals.data + intake->filed++;
        int known = is_known(intake->broker->store, &next->link, err);
        if (known > 0)
            continue;
        *entry = (struct entry){next->link, .kind = next->kind};
        return known < 0 ||
                       bundle_fetch(&intake->bundle, next->member, next->link.id, receipt, err) < 0
                   ? -1
                   : 1;
    }
    return 0;
}

static int commit(struct intake *intake, const struct verification *result, struct entry *import,
                  struct error *err)
{
    struct store *store = intake->broker->store;
    OWNED_BUFFER links = {0};
    BUFFER_EACH (const struct arrival, arrival, &intake->arrivals)
        buffer_append(&links, &arrival->link, sizeof arrival->link);
    entry_start(import, ENTRY_IMPORT, store_origin(store));
    import->parent = result->entry.self;
    import->parent_state = result->entry.state;
    import->request = seal_request(intake->broker, import);
    if (imports_describe(store, import, &links, &result->absent, err) < 0 ||
        seal_state(intake->broker, import, &import->parent_state, NULL, err) < 0)
        return -1;
    return log_append_import(store, import, supply, intake, err);
}

static int check(struct intake *intake, const char *path, struct verification *result,
                 struct error *err)
{
    const struct broker *broker = intake->broker;
    struct trust_view view;
    if (trust_view(broker->trust, &view, err) < 0 ||
        verify_bundle(broker, path, &view.signers, &view.distrusted, &intake->bundle,
                      &(struct verify_request){0}, result, err) < 0)
        return -1;
    store_watch(intake->bundle.content, NULL, NULL);
    return consider_all(intake, &result->lineage, err) < 0 ? -1 : check_retirements(intake, err);
}

int import_bundle(const struct broker *broker, const char *path, struct entry *import,
                  struct verification *result, struct error *err)
{
    OWNED(intake_free) struct intake intake = {broker, .bundle = BUNDLE_CLOSED};
    if (log_check_signer(broker->store, err) < 0)
        return -1;
    if (check(&intake, path, result, err) < 0) {
        keyring_advise(err, "to trust it, get its PEM and run 'outseal key trust PEM'");
        return error_wrap(err, "%s", path);
    }
    broker_phase(broker, "storing");
    if (lease_begin(broker, &intake.lease, err) == 0 && copy_all(&intake, PACK_OBJECT, err) == 0 &&
        copy_all(&intake, PACK_ARTIFACT, err) == 0 && commit(&intake, result, import, err) == 0)
        return 0;
    lease_give_back(&intake.lease);
    return error_wrap(err, "%s", path);
}
