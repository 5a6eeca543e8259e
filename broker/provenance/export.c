#include "broker/provenance/export.h"

#include "artifacts/log/log.h"
#include "artifacts/pack/bundle.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/core/caller_scope.h"
#include "broker/core/log_merkle.h"
#include "broker/grants/private_variables.h"
#include "broker/verify/lineage.h"

struct export_job {
    const struct broker *broker;
    const struct export_request *request;
    struct export_result *result;
    struct lineage lineage;
    struct log_merkle log_merkle;
    struct checkpoint checkpoint;
    struct buffer note;
    struct pack_writer writer;
    struct buffer origins;      /* the imported entries' origins, as a list of strings */
    struct digest_set imports;  /* the imports that have been added */
    struct digest_set whole;    /* the folders that were added with their files */
    struct digest_set outline;  /* the folders of which only the nodes were added */
    struct digest_set attached; /* attached folders, added with what the store has */
    /* This array has a `struct entry_content` for each attachment that was not asked for. The
     * pointers in it are no longer valid. */
    struct buffer skipped;

    /* The remaining fields describe the entry that is being added. */
    const struct entry *entry;
    bool has_every_file;
    const struct entry_content *folder; /* set while an attached folder is being added */
    bool lacks;                         /* note_left_out has found something missing */
};

static void export_job_free(struct export_job *job)
{
    lineage_free(&job->lineage);
    log_merkle_free(&job->log_merkle);
    buffer_free(&job->note);
    pack_writer_free(&job->writer);
    buffer_free(&job->origins);
    digest_set_free(&job->imports);
    digest_set_free(&job->whole);
    digest_set_free(&job->outline);
    digest_set_free(&job->attached);
    buffer_free(&job->skipped);
}

void export_result_free(struct export_result *result)
{
    entry_free(&result->entry);
    buffer_free(&result->exposed);
}

unsigned export_parts(const struct export_request *request)
{
    return request->complete ? OPTIONAL_PARTS : request->with;
}

static int add_object(void *context, const struct digest *digest, struct error *err)
{
    struct export_job *job = context;
    return pack_add_object(&job->writer, job->broker->store, digest, err);
}

static bool has_object(const struct export_job *job, const struct digest *digest)
{
    return pack_writer_has(&job->writer, PACK_OBJECT, digest_hex(digest).text);
}

static int add_node_or_file(void *job, const struct tree_entry *entry, struct error *err)
{
    return entry->type == NODE_LINK ? 0 : add_object(job, &entry->digest, err);
}

static int add_node(void *job, const struct tree_entry *entry, struct error *err)
{
    return entry->type == NODE_FOLDER ? add_object(job, &entry->digest, err) : 0;
}

static int add_head_state(struct export_job *job, struct error *err)
{
    struct tree_walk walk = {.store = job->broker->store,
                             .seen = &job->whole,
                             .visit = add_node_or_file,
                             .context = job};
    return tree_walk(&walk, "/outbox", &job->result->entry.state, err);
}

static int add_outline(struct export_job *job, const struct entry_content *state, struct error *err)
{
    struct tree_walk walk = {
        .store = job->broker->store, .seen = &job->outline, .visit = add_node, .context = job};
    return tree_walk(&walk, state->name, &state->digest, err);
}

static int mark_pruned(struct export_job *job, struct error *err)
{
    job->result->pruned = true;
    return pack_add(&job->writer, PACK_PRUNED, job->entry->self.id, &(struct buffer){0}, err);
}

/* Handles a failure to read content that was asked for. Content that was pruned or omitted is
 * skipped, unless the bundle must be complete. */
static int tolerate_missing(struct export_job *job, const struct digest *digest,
                            enum entry_part part, struct error *err)
{
    /* An import lists an omitted folder input in place of all that is beneath it. */
    if (job->folder && trust_omits(job->broker->trust, job->entry, &job->folder->digest))
        digest = &job->folder->digest;
    if (job->request->complete)
        return missing_content_explain(job->broker, job->entry, digest, err);
    if (missing_content_tolerate(job->broker, job->entry, digest, err) < 0)
        return -1;
    job->result->left_out |= PART(part);
    /* No bundle omits the code, so it was pruned, here or in the store that it came from. */
    return part == PART_CODE ? mark_pruned(job, err) : 0;
}

static int add_if_kept(struct export_job *job, const struct digest *digest, enum entry_part part,
                       struct error *err)
{
    if (add_object(job, digest, err) == 0)
        return 0;
    /* If the object's member was already begun, the tar is broken and the export cannot go on. */
    return has_object(job, digest) ? missing_content_explain(job->broker, job->entry, digest, err)
                                   : tolerate_missing(job, digest, part, err);
}

static int add_folder_item(void *context, const struct tree_entry *item, struct error *err)
{
    struct export_job *job = context;
    return item->type == NODE_FILE ? add_if_kept(job, &item->digest, job->folder->part, err)
                                   : add_node(job, item, err);
}

static int tolerate_missing_node(void *context, const struct tree_entry *node, struct error *err)
{
    struct export_job *job = context;
    return tolerate_missing(job, &node->digest, job->folder->part, err);
}

static int add_folder(struct export_job *job, const struct entry_content *folder, struct error *err)
{
    struct tree_walk walk = {.store = job->broker->store,
                             .seen = &job->attached,
                             .visit = add_folder_item,
                             .missing = tolerate_missing_node,
                             .context = job};
    job->folder = folder;
    int result = tree_walk(&walk, folder->name, &folder->digest, err);
    job->folder = NULL;
    return result;
}

static bool is_wanted(const struct export_job *job, const struct entry_content *content)
{
    if (content->part == PART_ENV && !caller_sees_values(job->broker, job->entry, content->setter))
        return false;
    /* The receipt already tells that a file or a log is empty. */
    struct digest empty = digest_of("", 0);
    return content->part == PART_CODE || export_parts(job->request) & PART(content->part) ||
           digest_equal(&content->digest, &empty);
}

static int add_attachment(struct export_job *job, const struct entry_content *content,
                          struct error *err)
{
    if (content->part == PART_RECORDS)
        return add_object(job, &content->digest, err);
    if (is_wanted(job, content))
        return content->kind == HOLD_TREE ? add_folder(job, content, err)
                                          : add_if_kept(job, &content->digest, content->part, err);
    buffer_append(&job->skipped, content, sizeof *content);
    return buffer_check(&job->skipped, err);
}

/* An earlier home may hold what has since been deleted, so it is added only if the earlier states
 * were asked for too. The same goes for an earlier root. */
static int add_home_or_root(struct export_job *job, struct entry_content tree, struct error *err)
{
    if (export_parts(job->request) & PART(PART_HOME) &&
        !state_tree_is_home_or_root(&job->result->entry, &tree.digest))
        tree.part = PART_STATES;
    return add_attachment(job, &tree, err);
}

static int add_content(void *job, const struct entry_content *content, struct error *err)
{
    switch (content->role) {
    case ROLE_PARENT_STATE:
    case ROLE_STATE:
        return add_outline(job, content, err);
    case ROLE_ATTACHMENT:
        return content->part == PART_HOME ? add_home_or_root(job, *content, err)
                                          : add_attachment(job, content, err);
    case ROLE_ARTIFACT: /* left to add_artifact, which must know what files the bundle has */
    case ROLE_IMAGE:
        break;
    }
    return 0;
}

static int add_proof(struct export_job *job, const struct entry *entry, struct error *err)
{
    const struct merkle_tree *tree = &job->log_merkle.tree;
    OWNED_BUFFER text = {0};
    if (log_check_place(tree, entry, err) < 0)
        return -1;
    struct merkle_proof proof = merkle_prove_inclusion(tree, entry->log_index);
    if (checkpoint_write_proof(PROOF_OF_INCLUSION, entry->log_index, &proof, &job->note, &text,
                               err) < 0)
        return -1;
    return pack_add(&job->writer, PACK_PROOF, entry->self.id, &text, err);
}

/* Adds a receipt, with its proof if the entry is in this store's log, and fills a zeroed entry. */
static int add_receipt(struct export_job *job, enum pack_kind kind, const struct digest *digest,
                       struct entry *entry, struct error *err)
{
    struct trust *trust = job->broker->trust;
    OWNED_RECEIPT receipt = {0};
    OWNED_BUFFER text = {0};
    int read = kind == PACK_RECEIPT  ? trust_read(trust, digest, entry, &receipt, err)
               : kind == PACK_IMPORT ? trust_read_record(trust, digest, entry, &receipt, err)
                                     : trust_read_rotation(trust, digest, entry, &receipt, err);
    if (read < 0 || receipt_format(&receipt, &text, err) < 0 ||
        pack_add(&job->writer, kind, entry->self.id, &text, err) < 0)
        return -1;
    return entry->imported ? 0 : add_proof(job, entry, err);
}

/* An imported entry has no proof in this log. The import that lists the entry is added to vouch for
 * it. */
static int add_import(struct export_job *job, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY import = {0};
    if (!buffer_has_item(&job->origins, entry->origin))
        buffer_append_item(&job->origins, entry->origin);
    int fresh = digest_set_add(&job->imports, &entry->import, err);
    if (fresh > 0 && (add_receipt(job, PACK_IMPORT, &entry->import, &import, err) < 0 ||
                      entry_visit_attachments(&import, add_content, job, err) < 0))
        return error_wrap(err, "its import");
    return fresh < 0 ? -1 : buffer_check(&job->origins, err);
}

static int add_entry(struct export_job *job, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY again = {0};

    if (add_receipt(job, PACK_RECEIPT, &entry->self.digest, &again, err) < 0 ||
        (entry->imported && add_import(job, entry, err) < 0))
        return -1;
    int pruned = missing_content_is_pruned(job->broker, entry, err);
    if (pruned < 0 || (pruned && mark_pruned(job, err) < 0) ||
        entry_visit_references(entry, EVERY_ROLE, add_content, job, err) < 0)
        return -1;
    int exposed = variables_are_exposed(job->broker->store, entry, err);
    if (exposed > 0)
        buffer_append_item(&job->result->exposed, entry->self.id);
    return exposed < 0 ? -1 : buffer_check(&job->result->exposed, err);
}

static int add_written_file(void *context, const struct change *change, struct error *err)
{
    struct export_job *job = context;
    const struct digest *digest = &change->entry->digest;
    if (!diff_writes_file(change))
        return 0;
    if (export_parts(job->request) & PART(PART_STATES) &&
        add_if_kept(job, digest, PART_STATES, err) < 0)
        return error_wrap(err, "/outbox/%s", change->path);
    job->has_every_file &= has_object(job, digest);
    return 0;
}

/* An artifact is added if the bundle has all of its files, because it consists only of their
 * headers and pointers to them. */
static int add_artifact(struct export_job *job, const struct entry *entry, struct error *err)
{
    struct store *store = job->broker->store;
    job->has_every_file = true;
    if (diff_states(store, &entry->parent_state, &entry->state, add_written_file, job, err) < 0)
        return -1;
    struct composite tar;
    int found = job->has_every_file
                    ? content_get_composite(store, CONTENT_TARS, &entry->artifact, &tar, err)
                    : 0;
    if (found == 0 && job->has_every_file) {
        content_missing(&entry->artifact, err);
        if ((job->request->complete ? missing_content_explain : missing_content_tolerate)(
                job->broker, entry, &entry->artifact, err) < 0)
            return error_wrap(err, "its artifact");
    }
    job->result->left_out |= found > 0 ? 0 : PART(PART_STATES);
    struct digest_text key = digest_hex(&entry->artifact);
    if (found <= 0 || pack_writer_has(&job->writer, PACK_ARTIFACT, key.text))
        return found < 0 ? -1 : 0;

    /* The artifact's row is not signed, so the artifact is read and checked before the manifest
     * vouches for it. */
    OWNED_BUFFER line = {0};
    pack_write_artifact(&tar.parts, tar.size, &line);
    if (artifact_read(store, &entry->artifact, NULL, err) < 0 ||
        add_object(job, &tar.parts, err) < 0)
        return error_wrap(err, "its artifact");
    return pack_add(&job->writer, PACK_ARTIFACT, key.text, &line, err);
}

static int add_each(struct export_job *job,
                    int (*add)(struct export_job *, const struct entry *, struct error *),
                    struct error *err)
{
    struct lineage_source source = {.content = job->broker->store, .trust = job->broker->trust};
    for (size_t rank = 0; rank < job->lineage.count; rank++) {
        OWNED_ENTRY entry = {0};
        if (lineage_read(&source, &job->lineage, lineage_at(&job->lineage, rank), &entry, err) < 0)
            return -1;
        job->entry = &entry;
        int added = add(job, &entry, err);
        job->entry = NULL;
        if (added < 0)
            return error_wrap(err, "%s", entry.self.id);
    }
    return 0;
}

static int note_if_lacking(void *context, const struct tree_entry *item, struct error *err)
{
    struct export_job *job = context;
    job->lacks |= item->type != NODE_LINK && !has_object(job, &item->digest);
    return 0;
}

/* Works out which parts the bundle lacks. Content that was not asked for may be in the bundle
 * anyway, such as an input that the code copied into the outbox. */
static int note_left_out(struct export_job *job, struct error *err)
{
    OWNED(digest_set_free) struct digest_set seen = {0};
    struct tree_walk walk = {.store = job->broker->store,
                             .seen = &seen,
                             .visit = note_if_lacking,
                             .missing = note_if_lacking,
                             .context = job};
    BUFFER_EACH (const struct entry_content, content, &job->skipped) {
        if (job->result->left_out & PART(content->part))
            continue;
        job->lacks = !has_object(job, &content->digest);
        if (!job->lacks && content->kind == HOLD_TREE &&
            tree_walk(&walk, NULL, &content->digest, err) < 0)
            return -1;
        job->result->left_out |= job->lacks ? PART(content->part) : 0;
    }
    return 0;
}

/* Adds all of this store's rotations, and the imported rotations of the logs that the lineage came
 * from. */
static int add_rotations(struct export_job *job, struct error *err)
{
    struct trust_view view;
    OWNED_BUFFER digests = {0};
    if (trust_view(job->broker->trust, &view, err) < 0)
        return -1;
    for (const struct rotation *half = view.own->halves; half != view.own->halves + view.own->count;
         half++)
        if (half->log_index < job->checkpoint.head.size)
            buffer_append(&digests, &half->self.digest, sizeof half->self.digest);
    for (size_t i = 0; i < view.imported->count; i++) {
        const struct rotation *half = &view.imported->halves[i];
        if (buffer_has_item(&job->origins, half->origin) &&
            !rotation_concerns(half, job->checkpoint.origin, &view.log_keys))
            buffer_append(&digests, &half->self.digest, sizeof half->self.digest);
    }
    BUFFER_EACH (const struct digest, digest, &digests) {
        OWNED_ENTRY entry = {0};
        if (add_receipt(job, PACK_ROTATION, digest, &entry, err) < 0)
            return -1;
    }
    return buffer_check(&digests, err);
}

static int prove_growth(const struct export_job *job, struct buffer *text, struct error *err)
{
    struct log_growth growth;
    const uint64_t *since = job->request->since;
    if (since && *since > job->log_merkle.tree.size)
        return error_set(err, ERROR_CONFLICT,
                         "the log has fewer entries than the checkpoint: it was cut short, or is "
                         "another store's");
    if (since)
        growth =
            (struct log_growth){.since.head.size = *since,
                                .proof = merkle_prove_consistency(&job->log_merkle.tree, *since)};
    else if (log_merkle_check_growth(job->broker, &job->log_merkle, job->request->checkpoint,
                                     &growth, err) < 0)
        return -1;
    return checkpoint_write_proof(PROOF_OF_CONSISTENCY, growth.since.head.size, &growth.proof,
                                  &job->note, text, err);
}

static int sign_manifest(struct export_job *job, struct error *err)
{
    const struct signing_key *key;
    if (store_key(job->broker->store, &key, err) < 0)
        return -1;
    if (!public_key_is(key_public(key), &job->checkpoint.signer))
        return error_set(err, ERROR_CONFLICT, "the store's key was rotated meanwhile; try again");
    if (bundle_seal(&job->writer, &job->result->entry.self, key, err) < 0)
        return -1;
    job->result->size = job->writer.size;
    return 0;
}

/* A bundle must hold every ancestor's receipt, so the caller must be allowed to see every
 * ancestor. */
static int check_in_view(const struct export_job *job, struct error *err)
{
    BUFFER_EACH (const struct lineage_step, step, &job->lineage.steps)
        if (!caller_sees_link(job->broker, &step->link))
            return error_set(err, ERROR_DENIED,
                             "a bundle would hold the ancestor %s, which is out of this token's "
                             "scope; ask for one with a wider token",
                             digest_name(&step->link.digest).text);
    return 0;
}

int export_bundle(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err)
{
    OWNED(export_job_free)
    struct export_job job = {.broker = broker, .request = request, .result = result};
    OWNED_BUFFER growth = {0};
    bool proves = request->checkpoint || request->since;
    const struct entry *head = &result->entry;
    struct lineage_source source = {.content = broker->store, .trust = broker->trust};
    broker_phase(broker, "exporting");
    if (ref_resolve(broker, request->ref, &result->entry, err) < 0 ||
        missing_content_check_files(broker, head, NULL, err) < 0 ||
        lineage_trace(&source, &head->self, &job.lineage, err) < 0 ||
        check_in_view(&job, err) < 0 ||
        log_merkle_sign(broker, &job.log_merkle, &job.checkpoint, &job.note, err) < 0 ||
        (proves && prove_growth(&job, &growth, err) < 0))
        return -1;
    result->entries = job.lineage.count;

    if (pack_writer_open(&job.writer, to, err) < 0 ||
        pack_add(&job.writer, PACK_CHECKPOINT, "", &job.note, err) < 0 ||
        (proves && pack_add(&job.writer, PACK_CONSISTENCY, "", &growth, err) < 0) ||
        add_each(&job, add_entry, err) < 0 || add_head_state(&job, err) < 0 ||
        add_each(&job, add_artifact, err) < 0 || add_rotations(&job, err) < 0 ||
        note_left_out(&job, err) < 0)
        return -1;
    return sign_manifest(&job, err);
}
