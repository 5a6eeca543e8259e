#include "broker/verify/stock.h"

#include <string.h>

#include "artifacts/content.h"
#include "artifacts/statement.h"
#include "artifacts/tar.h"
#include "artifacts/value.h"

void stock_free(struct stock *stock)
{
    digest_set_free(&stock->objects);
    buffer_free(&stock->sizes);
    digest_set_free(&stock->folders);
    digest_set_free(&stock->artifacts);
    digest_set_free(&stock->changes);
    digest_set_free(&stock->absent);
    digest_set_free(&stock->remains);
}

static int check_object(void *context, const struct digest *digest, struct error *err)
{
    struct stock *stock = context;
    OWNED_READER *reader = NULL;
    if (digest_set_has(&stock->objects, digest))
        return 0;
    if (object_open(stock->source->content, digest, &reader, err) < 0)
        return -1;
    uint64_t size = object_left(reader);
    if (object_pour(reader, NULL, err) < 0 || digest_set_add(&stock->objects, digest, err) < 0)
        return -1;
    stock->result->bytes += size;
    buffer_append(&stock->sizes, &size, sizeof size);
    return buffer_check(&stock->sizes, err);
}

static int check_sized(struct stock *stock, const struct object *object, struct error *err)
{
    if (check_object(stock, &object->digest, err) < 0)
        return -1;
    const uint64_t *sizes = (const uint64_t *)stock->sizes.data;
    if (sizes[digest_set_find(&stock->objects, &object->digest)] != object->size)
        return content_damaged(&object->digest, "its size is not the one that was signed", err);
    return 0;
}

static int check_file(void *stock, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE
               ? check_sized(stock, &(struct object){file->digest, file->size}, err)
               : 0;
}

static int check_tree(struct stock *stock, const char *name, const struct digest *root,
                      struct error *err)
{
    return tree_walk(
        &(struct tree_walk){stock->source->content, &stock->folders, check_file, stock}, name, root,
        err);
}

/* Asked again after each miss, since a prune may be under way. */
static int note_pruned(struct stock *stock, struct error *err)
{
    const struct source *source = stock->source;
    int pruned = stock->step->pruned ? 1 : source->is_pruned(source->context, stock->entry, err);
    stock->step->pruned = pruned > 0;
    return pruned < 0 ? -1 : 0;
}

/* Turns the failure to find something into a note of it, if it is absent by agreement. */
static int excuse(struct stock *stock, const struct digest *content, bool written,
                  struct error *err)
{
    const struct source *source = stock->source;
    struct verification *result = stock->result;
    if (!content_was_missing(err) || note_pruned(stock, err) < 0 ||
        (!stock->step->pruned && !source->omits(source->context, stock->entry, content, written)))
        return -1;
    stock->step->lacks = true;
    int fresh = digest_set_add(&stock->absent, content, err);
    if (fresh > 0) {
        buffer_append(&result->absent, content, sizeof *content);
        ++*(stock->step->pruned ? &result->pruned : &result->omitted);
    }
    return fresh < 0 ? -1 : buffer_check(&result->absent, err);
}

static int check_written(void *stock, const struct tree_entry *file, struct error *err)
{
    return check_file(stock, file, err) < 0 ? excuse(stock, &file->digest, true, err) : 0;
}

static int check_input(void *stock, const struct tree_entry *file, struct error *err)
{
    return check_file(stock, file, err) < 0 ? excuse(stock, &file->digest, false, err) : 0;
}

static int check_stream(void *stock, const struct digest *stream, struct error *err)
{
    return check_object(stock, stream, err) < 0 ? excuse(stock, stream, false, err) : 0;
}

/* A folder that lacks something is not remembered as whole, for an entry that has no excuse. */
static int check_remains(struct stock *stock, const char *name, const struct digest *root,
                         tree_visitor *check, struct error *err)
{
    OWNED(digest_set_free) struct digest_set seen = {0};
    if (check_tree(stock, name, root, err) == 0)
        return 0;
    if (!content_was_missing(err))
        return -1;
    stock->step->lacks = true;
    return tree_walk(&(struct tree_walk){stock->source->content,
                                         stock->step->pruned ? &stock->remains : &seen, check,
                                         stock},
                     name, root, err);
}

struct comparison {
    struct stock *stock;
    const struct entry *entry;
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
    struct comparison *job = context;
    const struct tree_entry *file = change->entry;
    if (tar_visit_members(change, &job->last, tar_list_member, &job->listing, err) < 0)
        return -1;
    if (!diff_writes_file(change))
        return 0;
    const json_t *subject = json_array_get(job->entry->files, job->files++);
    if (subject ? !is_subject(subject, change) : job->entry->files_complete)
        return wrong_subjects(err);
    if (check_written(job->stock, file, err) < 0)
        return error_wrap(err, "/outbox/%s", change->path);
    return 0;
}

static int check_artifact(struct stock *stock, const struct entry *entry,
                          const struct digest *expected, struct error *err)
{
    struct digest pair = digest_pair(&entry->artifact, expected);
    struct digest listing;
    if (digest_set_has(&stock->artifacts, &pair))
        return 0;
    if (tar_list(stock->source->content, &entry->artifact, &listing, err) < 0)
        return excuse(stock, &entry->artifact, true, err) < 0 ? error_wrap(err, "its artifact") : 0;
    if (!digest_equal(&listing, expected))
        return error_set(err, ERROR_DAMAGED, "its artifact is not what it changed in the state");
    return digest_set_add(&stock->artifacts, &pair, err) < 0 ? -1 : 0;
}

static int compare(struct stock *stock, const struct entry *entry, struct error *err)
{
    struct comparison job = {stock, .entry = entry};
    hasher_start(&job.listing);
    int result = diff_states(stock->source->content, &entry->parent_state, &entry->state,
                             compare_change, &job, err);
    buffer_free(&job.last);
    if (result < 0)
        return -1;
    if (job.files < json_array_size(entry->files))
        return wrong_subjects(err);
    struct digest listing = hasher_finish(&job.listing);
    return check_artifact(stock, entry, &listing, err);
}

/* Steps that flip between two large states make the same claims again and again. */
static int compare_once(struct stock *stock, const struct entry *entry, struct error *err)
{
    OWNED_BUFFER claims = {0};
    struct digest digests[] = {entry->parent_state, entry->state, entry->artifact};
    buffer_append(&claims, digests, sizeof digests);
    buffer_append_number(&claims, entry->files_complete, 1);
    if (value_dump(entry->files, JSON_COMPACT, &claims, err) < 0)
        return -1;
    struct digest key = digest_of(claims.data, claims.size);
    if (digest_set_has(&stock->changes, &key))
        return 0;
    if (compare(stock, entry, err) < 0)
        return -1;
    return !stock->step->lacks && digest_set_add(&stock->changes, &key, err) < 0 ? -1 : 0;
}

static int check_given(struct stock *stock, const struct entry *run, struct error *err)
{
    if (entry_visit_streams(run, check_stream, stock, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(run->streams); i++) {
        const struct object *log = &run->streams[i].kept;
        if (digest_set_has(&stock->objects, &log->digest) && check_sized(stock, log, err) < 0)
            return error_wrap(err, "%s", entry_stream_name(i));
    }
    return check_remains(stock, "/inbox", &run->inbox, check_input, err);
}

int stock_check(struct stock *stock, const struct entry *entry, struct step *step,
                struct error *err)
{
    const struct step *parent = lineage_find(&stock->result->lineage, &entry->parent);
    stock->entry = entry;
    stock->step = step;
    /* A state that did not change is not opened, and the first one has no parent to have it. */
    if (note_pruned(stock, err) < 0 ||
        (!entry_link_is_set(&entry->parent) &&
         check_tree(stock, "/outbox", &entry->parent_state, err) < 0))
        return -1;
    if (compare_once(stock, entry, err) < 0 ||
        entry_visit_records(entry, check_object, stock, err) < 0)
        return -1;
    /* What a pruned entry wrote, and this one still has, was not pruned. */
    if (parent && parent->pruned && !step->pruned &&
        check_remains(stock, "/outbox", &entry->state, check_written, err) < 0)
        return -1;
    return entry->kind == ENTRY_RUN ? check_given(stock, entry, err) : 0;
}

int stock_check_whole(struct stock *stock, const struct entry *entry, struct error *err)
{
    return check_tree(stock, "/outbox", &entry->state, err);
}
