#include "broker/verify/content_check.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/receipt/statement.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"

void content_check_free(struct content_check *content_check)
{
    digest_set_free(&content_check->objects);
    buffer_free(&content_check->sizes);
    digest_set_free(&content_check->folders);
    digest_set_free(&content_check->artifacts);
    digest_set_free(&content_check->changes);
    digest_set_free(&content_check->absent);
    digest_set_free(&content_check->remains);
    digest_set_free(&content_check->excerpts);
}

/* Reads an object into `to`, which may be NULL, and notes the object's size. */
static int read_object(struct content_check *content_check, const struct digest *digest,
                       const struct sink *to, struct error *err)
{
    OWNED_READER *reader = NULL;
    if (object_open(content_check->source->content, digest, &reader, err) < 0)
        return -1;
    uint64_t size = object_left(reader);
    int fresh = object_drain(reader, to, err) < 0
                    ? -1
                    : digest_set_add(&content_check->objects, digest, err);
    if (fresh <= 0)
        return fresh;
    content_check->result->bytes += size;
    buffer_append(&content_check->sizes, &size, sizeof size);
    return buffer_check(&content_check->sizes, err);
}

static int check_object(struct content_check *content_check, const struct digest *digest,
                        struct error *err)
{
    return digest_set_has(&content_check->objects, digest)
               ? 0
               : read_object(content_check, digest, NULL, err);
}

static int check_sized(struct content_check *content_check, const struct object *object,
                       struct error *err)
{
    if (check_object(content_check, &object->digest, err) < 0)
        return -1;
    const uint64_t *sizes = (const uint64_t *)content_check->sizes.data;
    if (sizes[digest_set_find(&content_check->objects, &object->digest)] != object->size)
        return content_damaged(&object->digest, "its size is not the one that was signed", err);
    return 0;
}

static int check_file(void *content_check, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE
               ? check_sized(content_check,
                             &(struct object){.digest = file->digest, .size = file->size}, err)
               : 0;
}

int content_check_tree(struct content_check *content_check, const char *name,
                       const struct digest *root, struct error *err)
{
    struct tree_walk walk = {.store = content_check->source->content,
                             .seen = &content_check->folders,
                             .visit = check_file,
                             .context = content_check};
    return tree_walk(&walk, name, root, err);
}

/* The source is asked again after each missing object, because a prune may be under way. */
static int note_pruned(struct content_check *content_check, struct error *err)
{
    const struct lineage_source *source = content_check->source;
    const struct entry *entry = content_check->entry;
    if (content_check->step->pruned)
        return 0;
    int pruned = source->bundle
                     ? pack_use(&source->bundle->pack, PACK_PRUNED, entry->self.id) != NULL
                     : trust_is_pruned(source->trust, entry, err);
    content_check->step->pruned = pruned > 0;
    return pruned < 0 ? -1 : 0;
}

static int note_absent(struct content_check *content_check, const struct digest *content,
                       struct error *err)
{
    int fresh = digest_set_add(&content_check->absent, content, err);
    if (fresh > 0)
        buffer_append(&content_check->result->absent, content, sizeof *content);
    return buffer_check(&content_check->result->absent, err) < 0 ? -1 : fresh;
}

static bool is_omitted(const struct content_check *content_check, const struct digest *content,
                       enum entry_part part)
{
    const struct lineage_source *source = content_check->source;
    /* A bundle may omit any optional part. Its manifest signs the list of members, and so also
     * vouches for what is absent. */
    if (source->bundle)
        return PART(part) & (source->bundle->pack.format == 1 ? PART(PART_STATES) : OPTIONAL_PARTS);
    return trust_omits(source->trust, content_check->entry, content) ||
           (content_check->folder &&
            trust_omits(source->trust, content_check->entry, &content_check->folder->digest));
}

/* Handles a failure to read content. If the content is missing because it was pruned or omitted,
 * this records the fact and returns 0. */
static int tolerate_missing(struct content_check *content_check, const struct digest *content,
                            enum entry_part part, struct error *err)
{
    struct verification *result = content_check->result;
    if (!content_was_missing(err) || note_pruned(content_check, err) < 0 ||
        (!content_check->step->pruned && !is_omitted(content_check, content, part)))
        return -1;
    content_check->step->lacks = true;
    result->absent_parts |= PART(part);
    result->omitted_parts |= content_check->step->pruned ? 0 : PART(part);
    int fresh = note_absent(content_check, content, err);
    if (fresh > 0)
        ++*(content_check->step->pruned ? &result->pruned : &result->omitted);
    return fresh < 0 ? -1 : 0;
}

/* Checks a file of the attached folder that is being walked, or else of the entry's state. */
static int check_file_if_kept(void *context, const struct tree_entry *file, struct error *err)
{
    struct content_check *content_check = context;
    const struct entry_content *folder = content_check->folder;
    enum entry_part part = folder ? folder->part : PART_STATES;
    if (check_file(content_check, file, err) == 0)
        return 0;
    if (tolerate_missing(content_check, &file->digest, part, err) < 0)
        return -1;
    /* A cell's result is read as one thing, so its own digest stands for any file that it lacks. */
    return part == PART_LOGS && note_absent(content_check, &folder->digest, err) < 0 ? -1 : 0;
}

/* Only an attached folder may lack a node, and only because a bundle omitted the node. What is
 * beneath the node is unknown, so the attachment's own digest is noted to stand for all of it. */
static int tolerate_missing_node(void *context, const struct tree_entry *node, struct error *err)
{
    struct content_check *content_check = context;
    const struct entry_content *folder = content_check->folder;
    if (!folder || !is_omitted(content_check, &node->digest, folder->part) ||
        tolerate_missing(content_check, &node->digest, folder->part, err) < 0)
        return -1;
    return note_absent(content_check, &folder->digest, err) < 0 ? -1 : 0;
}

/* Checks a tree in which some content may have been pruned or omitted. A folder that lacks
 * something is not remembered as whole, because a later entry may have no such excuse. */
static int check_partial_tree(struct content_check *content_check, const char *name,
                              const struct digest *root, struct error *err)
{
    OWNED(digest_set_free) struct digest_set seen = {0};
    if (content_check_tree(content_check, name, root, err) == 0)
        return 0;
    if (!content_was_missing(err))
        return -1;
    content_check->step->lacks = true;
    struct tree_walk walk = {.store = content_check->source->content,
                             .seen = content_check->step->pruned ? &content_check->remains : &seen,
                             .visit = check_file_if_kept,
                             .missing = tolerate_missing_node,
                             .context = content_check};
    return tree_walk(&walk, name, root, err);
}

struct change_comparison {
    struct content_check *content_check;
    size_t files; /* written so far */
    struct hasher listing;
    struct buffer last;
};

static int wrong_subjects(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "the files that its receipt names are not those it wrote");
}

static bool is_subject(const json_t *subject, const struct change *change)
{
    OWNED_BUFFER name = {0};
    struct digest digest;
    size_t prefix = strlen(STATEMENT_FILE_PREFIX);
    return statement_read_file(subject, &name, &digest) &&
           strncmp(name.data, STATEMENT_FILE_PREFIX, prefix) == 0 &&
           strcmp(name.data + prefix, change->path) == 0 &&
           digest_equal(&digest, &change->entry->digest);
}

static int compare_change(void *context, const struct change *change, struct error *err)
{
    struct change_comparison *job = context;
    const struct entry *entry = job->content_check->entry;
    if (artifact_visit_members(change, &job->last, artifact_hash_member, &job->listing, err) < 0)
        return -1;
    if (!diff_writes_file(change))
        return 0;
    const json_t *subject = json_array_get(entry->files, job->files++);
    if (subject ? !is_subject(subject, change) : entry->files_complete)
        return wrong_subjects(err);
    if (check_file_if_kept(job->content_check, change->entry, err) < 0)
        return error_wrap(err, "/outbox/%s", change->path);
    return 0;
}

static int check_artifact(struct content_check *content_check, const struct entry *entry,
                          const struct digest *expected, struct error *err)
{
    struct digest pair = digest_pair(&entry->artifact, expected);
    struct digest listing;
    if (digest_set_has(&content_check->artifacts, &pair))
        return 0;
    if (artifact_hash_listing(content_check->source->content, &entry->artifact, &listing, err) < 0)
        return tolerate_missing(content_check, &entry->artifact, PART_STATES, err) < 0
                   ? error_wrap(err, "its artifact")
                   : 0;
    if (!digest_equal(&listing, expected))
        return error_set(err, ERROR_DAMAGED, "its artifact is not what it changed in the state");
    return digest_set_add(&content_check->artifacts, &pair, err) < 0 ? -1 : 0;
}

static int compare(struct content_check *content_check, const struct entry *entry,
                   struct error *err)
{
    struct change_comparison job = {.content_check = content_check};
    hasher_start(&job.listing);
    int result = diff_states(content_check->source->content, &entry->parent_state, &entry->state,
                             compare_change, &job, err);
    buffer_free(&job.last);
    if (result < 0)
        return -1;
    if (job.files < json_array_size(entry->files))
        return wrong_subjects(err);
    struct digest listing = hasher_finish(&job.listing);
    return check_artifact(content_check, entry, &listing, err);
}

/* Entries that alternate between two large states make the same claims again and again, so each
 * distinct claim is checked once. */
static int compare_once(struct content_check *content_check, const struct entry *entry,
                        struct error *err)
{
    OWNED_BUFFER claims = {0};
    struct digest digests[] = {entry->parent_state, entry->state, entry->artifact};
    buffer_append(&claims, digests, sizeof digests);
    buffer_append_number(&claims, entry->files_complete, 1);
    if (value_dump(entry->files, JSON_COMPACT, &claims, err) < 0)
        return -1;
    struct digest key = digest_of(claims.data, claims.size);
    if (digest_set_has(&content_check->changes, &key))
        return 0;
    if (compare(content_check, entry, err) < 0)
        return -1;
    return !content_check->step->lacks && digest_set_add(&content_check->changes, &key, err) < 0
               ? -1
               : 0;
}

/* `show` reads the excerpt in place of the log, so the two must agree. */
static int check_log(struct content_check *content_check, const struct entry_stream *log,
                     struct error *err)
{
    struct digest pair = digest_pair(&log->kept.digest, &log->excerpt);
    if (log->has_excerpt && !digest_set_has(&content_check->excerpts, &pair)) {
        OWNED_BUFFER ends = {0};
        struct sink sink = output_excerpt_sink(&ends);
        if (read_object(content_check, &log->kept.digest, &sink, err) < 0)
            return -1;
        struct digest actual = digest_of(buffer_text(&ends), ends.size);
        if (!digest_equal(&actual, &log->excerpt))
            return error_set(err, ERROR_DAMAGED, "its signed excerpt is not that of the log");
        if (digest_set_add(&content_check->excerpts, &pair, err) < 0)
            return -1;
    }
    return check_sized(content_check, &log->kept, err);
}

/* Returns the part to which missing content of a home or a root is counted. A bundle that has the
 * head's own home and root lacks earlier ones only because it leaves out earlier states. */
static int find_part_of_tree(const struct content_check *content_check, const struct digest *digest,
                             enum entry_part *part, struct error *err)
{
    const struct entry *head = &content_check->result->entry;
    *part = PART_HOME;
    if (state_tree_is_home_or_root(head, digest) || state_tree_omits(content_check->entry, digest))
        return 0;
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        struct optional_digest top = state_tree_of(head, tree);
        int exists =
            top.present ? object_exists(content_check->source->content, &top.digest, err) : 1;
        if (exists <= 0)
            return exists;
    }
    *part = PART_STATES;
    return 0;
}

static int check_folder(struct content_check *content_check, struct entry_content folder,
                        struct error *err)
{
    if (folder.part == PART_HOME && !digest_set_has(&content_check->folders, &folder.digest) &&
        find_part_of_tree(content_check, &folder.digest, &folder.part, err) < 0)
        return -1;
    content_check->folder = &folder;
    int result = check_partial_tree(content_check, folder.name, &folder.digest, err);
    content_check->folder = NULL;
    return result;
}

static int check_attachment(struct content_check *content_check,
                            const struct entry_content *content, struct error *err)
{
    if (content->kind == HOLD_TREE)
        return check_folder(content_check, *content, err);
    if ((content->log ? check_log(content_check, content->log, err)
                      : check_object(content_check, &content->digest, err)) == 0)
        return 0;
    return content->part == PART_RECORDS
               ? -1
               : tolerate_missing(content_check, &content->digest, content->part, err);
}

static int check_content(void *context, const struct entry_content *content, struct error *err)
{
    struct content_check *content_check = context;
    switch (content->role) {
    case ROLE_PARENT_STATE: /* checked with the parent, if there is one */
        return entry_link_is_set(&content_check->entry->parent)
                   ? 0
                   : content_check_tree(content_check, content->name, &content->digest, err);
    case ROLE_STATE:
        return compare_once(content_check, content_check->entry, err);
    case ROLE_ATTACHMENT:
        return check_attachment(content_check, content, err);
    case ROLE_ARTIFACT: /* checked with the state */
    case ROLE_IMAGE:    /* not part of a lineage, so left to fsck */
        break;
    }
    return 0;
}

/* The size of a file input is signed in the inbox's node, and not in the receipt. */
static int check_input_sizes(struct content_check *content_check, const struct entry *run,
                             struct error *err)
{
    OWNED_TREE inbox = {0};
    if (tree_load(content_check->source->content, &run->inbox, &inbox, err) < 0)
        return error_wrap(err, "/inbox");
    for (const struct tree_entry *file = inbox.entries; file != inbox.entries + inbox.count; file++)
        if (digest_set_has(&content_check->objects, &file->digest) &&
            check_file(content_check, file, err) < 0)
            return error_wrap(err, "/inbox/%s", file->name);
    return 0;
}

int content_check_entry(struct content_check *content_check, const struct entry *entry,
                        struct lineage_step *step, struct error *err)
{
    const struct lineage_step *parent =
        lineage_find(&content_check->result->lineage, &entry->parent);
    content_check->entry = entry;
    content_check->step = step;
    if (note_pruned(content_check, err) < 0 ||
        entry_visit_references(entry, EVERY_ROLE, check_content, content_check, err) < 0)
        return -1;
    /* A file that a pruned parent wrote must still be present if this entry has it and was not
     * pruned. */
    if (parent && parent->pruned && !step->pruned &&
        check_partial_tree(content_check, "/outbox", &entry->state, err) < 0)
        return -1;
    return entry->kind == ENTRY_RUN ? check_input_sizes(content_check, entry, err) : 0;
}
