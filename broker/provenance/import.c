#include "broker/provenance/import.h"

#include "artifacts/log/log.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/seal.h"
#include "broker/retention/writer_lease.h"

/* Describes an entry of the bundle that is not in this store's own log. */
struct foreign_entry {
    struct entry_link link;
    enum entry_kind kind;
    struct key_id signer;
    enum pack_kind member;
    bool known; /* an earlier import brought it too */
};

struct import_job {
    const struct broker *broker;
    struct bundle bundle;
    struct digest_set ids;   /* the ids that have been considered */
    struct digest_set links; /* the same ids, each paired with its digest */

    struct buffer foreign_entries;
    size_t filed;
    struct lease lease;
};

static void import_job_free(struct import_job *job)
{
    bundle_close(&job->bundle);
    digest_set_free(&job->ids);
    digest_set_free(&job->links);
    buffer_free(&job->foreign_entries);
    lease_end(&job->lease);
}

static int clash(const struct entry_link *link, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "its %s is not the entry that is known by that id",
                     link->id);
}

/* Returns 1 if the store has the entry, or 0. Fails if the store has a different entry with that
 * id. */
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

/* Someone who steals a retired key can sign anything and claim any place in the log, but cannot
 * make a log that holds both the forgery and the true retirement. The exporter's log must therefore
 * hold every known retirement of its keys. */
static int check_exporter(const struct bundle *bundle, const struct trust_view *view,
                          struct error *err)
{
    BUFFER_EACH (const struct public_key, key, &bundle->log_keys) {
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

/* A new entry that a retired key signed must have a proof in its own store's log. It may not be
 * passed on by a third store. */
static int check_unproved(struct bundle *bundle, const struct trust_view *view,
                          const struct foreign_entry *foreign, struct error *err)
{
    const struct rotation *end = find_retirement(view, &foreign->signer, NULL);
    if (end)
        return error_set(
            err, ERROR_DAMAGED,
            "its %s is signed by %s, which was retired by %s; first import a new bundle "
            "of that entry from the store that signed it",
            foreign->link.id, foreign->signer.text, end->self.id);

    /* The exporter's own rotations are imported too, and must not make the entry unreadable
     * afterwards. */
    OWNED_ENTRY entry = {0};
    if (foreign->member != PACK_RECEIPT ||
        !rotations_find_retirement(&bundle->own, &foreign->signer, NULL))
        return 0;
    if (bundle_read(bundle, &foreign->link, &entry, err) == 0 &&
        rotations_check_claim(&bundle->own, &entry, err) == 0)
        return 0;
    error_record_advice(
        err, "the exporter can 'outseal put' its files in a new channel, and export that");
    return error_wrap(err, "its %s", foreign->link.id);
}

/* The newest entry is checked first, because an error asks for a bundle of the entry that it names,
 * and that bundle brings the older entries too. */
static int check_retirements(struct import_job *job, struct error *err)
{
    struct bundle *bundle = &job->bundle;
    const struct foreign_entry *foreign_entries =
        (const struct foreign_entry *)job->foreign_entries.data;
    struct trust_view view;
    bool exporter_checked = false;
    if (trust_view(job->broker->trust, &view, err) < 0)
        return -1;
    for (size_t i = job->foreign_entries.size / sizeof *foreign_entries; i-- > 0;) {
        if (foreign_entries[i].known)
            continue;
        if ((!exporter_checked && check_exporter(bundle, &view, err) < 0) ||
            (!bundle_has_proof(bundle, foreign_entries[i].link.id) &&
             check_unproved(bundle, &view, &foreign_entries[i], err) < 0))
            return -1;
        exporter_checked = true;
    }
    return 0;
}

static int consider(struct import_job *job, struct foreign_entry *foreign, struct error *err)
{
    struct store *store = job->broker->store;
    const struct entry_link *link = &foreign->link;
    struct digest id = digest_of_text(link->id);
    struct digest both = entry_link_key(link);
    int fresh = digest_set_add(&job->links, &both, err);
    if (fresh <= 0)
        return fresh;
    fresh = digest_set_add(&job->ids, &id, err);
    if (fresh <= 0)
        return fresh == 0 ? clash(link, err) : -1;

    OWNED_ENTRY filed = {0};
    OWNED_RECEIPT receipt = {0};
    int known = is_known(store, link, err);
    if (known < 0 || (known && log_fetch(store, &link->digest, &filed, &receipt, err) < 0))
        return -1;
    foreign->known = known;
    if (!known || filed.imported)
        buffer_append(&job->foreign_entries, foreign, sizeof *foreign);
    return buffer_check(&job->foreign_entries, err);
}

/* Rotations are imported so that later entries can be checked against them. All of the exporter's
 * are taken, in case its older keys come to be trusted. The others are taken if they name a trusted
 * key. */
static int consider_rotations(struct import_job *job, const struct rotations *list,
                              struct error *err)
{
    struct keyring trusted = keyring_of(&job->bundle.trusted);
    for (size_t i = 0; i < list->count; i++) {
        const struct rotation *half = &list->halves[i];
        struct foreign_entry foreign = {.link = half->self,
                                        .kind = ENTRY_KEY,
                                        .signer = public_key_id(rotation_signer(half)),
                                        .member = PACK_ROTATION};
        bool wanted = list == &job->bundle.own || keyring_has(&trusted, &half->retired) ||
                      keyring_has(&trusted, &half->successor);
        if (wanted && consider(job, &foreign, err) < 0)
            return -1;
    }
    return 0;
}

static int consider_all(struct import_job *job, const struct lineage *lineage, struct error *err)
{
    for (size_t rank = 0; rank < lineage->count; rank++) {
        const struct lineage_step *step = lineage_at(lineage, rank);
        if (consider(job,
                     &(struct foreign_entry){.link = step->link,
                                             .kind = step->kind,
                                             .signer = step->signer,
                                             .member = PACK_RECEIPT},
                     err) < 0)
            return -1;
    }
    if (consider_rotations(job, &job->bundle.own, err) < 0)
        return -1;
    return consider_rotations(job, &job->bundle.others, err);
}

static int copy_member(const struct import_job *job, const struct pack_member *member,
                       struct error *err)
{
    struct store *from = job->bundle.content;
    struct store *to = job->broker->store;
    struct digest digest;
    digest_parse(pack_key(&job->bundle.pack, member), &digest);
    if (member->kind == PACK_ARTIFACT) {
        struct composite tar;
        if (content_get_composite(from, CONTENT_TARS, &digest, &tar, err) < 0)
            return -1;
        return content_put_composite(to, CONTENT_TARS, &tar, artifact_read, err);
    }
    OWNED_WRITER writer = {.store = to};
    struct sink sink = object_sink(&writer);
    struct object copy;
    return object_read(from, &digest, &sink, err) < 0 ? -1 : object_finish(&writer, &copy, err);
}

static int copy_all(const struct import_job *job, enum pack_kind kind, struct error *err)
{
    BUFFER_EACH (const struct pack_member, member, &job->bundle.pack.members)
        if (member->kind == kind && copy_member(job, member, err) < 0)
            return -1;
    return 0;
}

/* This runs under the write lock, so the answer to whether the store has an entry cannot change. */
static int supply(void *context, struct entry *entry, struct receipt *receipt, struct error *err)
{
    struct import_job *job = context;
    while (job->filed < job->foreign_entries.size / sizeof(struct foreign_entry)) {
        const struct foreign_entry *next =
            (const struct foreign_entry *)job->foreign_entries.data + job->filed++;
        int known = is_known(job->broker->store, &next->link, err);
        if (known > 0)
            continue;
        *entry = (struct entry){.self = next->link, .kind = next->kind};
        return known < 0 ||
                       bundle_fetch(&job->bundle, next->member, next->link.id, receipt, err) < 0
                   ? -1
                   : 1;
    }
    return 0;
}

/* The bundle's head is not in the store yet, so the store cannot say what the head may lack. Each
 * tree is therefore taken to be omitted until it has been found whole. */
static int inherit_trees(const struct broker *broker, const struct entry *head,
                         struct entry *import, struct error *err)
{
    /* The head is from another store, although it is marked so only once it has been filed. */
    struct entry foreign_head = *head;
    foreign_head.imported = true;
    state_tree_inherit(import, &foreign_head);
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        import->parent_omitted[tree] = true;
        int omitted = missing_content_check_tree(broker, import, tree, err);
        if (omitted < 0)
            return -1;
        import->parent_omitted[tree] = omitted;
    }
    return 0;
}

static int commit(struct import_job *job, const struct verification *result, struct entry *import,
                  struct error *err)
{
    struct store *store = job->broker->store;
    OWNED_BUFFER links = {0};
    BUFFER_EACH (const struct foreign_entry, foreign, &job->foreign_entries)
        buffer_append(&links, &foreign->link, sizeof foreign->link);
    entry_start(import, ENTRY_IMPORT, store_origin(store));
    import->parent = result->entry.self;
    import->parent_state = result->entry.state;
    import->request = seal_request(job->broker, import);
    if (inherit_trees(job->broker, &result->entry, import, err) < 0 ||
        imports_describe(store, import, &links, &result->absent, err) < 0 ||
        seal_state(job->broker, import, &import->parent_state, NULL, NULL, err) < 0)
        return -1;
    return log_append_import(store, import, supply, job, err);
}

static int check(struct import_job *job, const char *path, struct verification *result,
                 struct error *err)
{
    const struct broker *broker = job->broker;
    struct trust_view view;
    if (trust_view(broker->trust, &view, err) < 0 ||
        verify_bundle(broker, path, &view.signers, &view.distrusted, &job->bundle,
                      &(struct verify_request){0}, result, err) < 0)
        return -1;
    store_set_progress(job->bundle.content, NULL, NULL);
    return consider_all(job, &result->lineage, err) < 0 ? -1 : check_retirements(job, err);
}

int import_bundle(const struct broker *broker, const char *path, struct entry *import,
                  struct verification *result, struct error *err)
{
    OWNED(import_job_free) struct import_job job = {.broker = broker, .bundle = BUNDLE_CLOSED};
    if (log_check_signer(broker->store, err) < 0)
        return -1;
    if (check(&job, path, result, err) < 0) {
        keyring_advise(err, "to trust it, get its PEM and run 'outseal key trust PEM'");
        return error_wrap(err, "%s", path);
    }
    broker_phase(broker, "storing");
    if (lease_begin(broker, &job.lease, err) == 0 && copy_all(&job, PACK_OBJECT, err) == 0 &&
        copy_all(&job, PACK_ARTIFACT, err) == 0 && commit(&job, result, import, err) == 0)
        return 0;
    lease_roll_back(&job.lease);
    return error_wrap(err, "%s", path);
}
