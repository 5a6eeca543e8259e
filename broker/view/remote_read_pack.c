/* The server makes the read itself first, as the caller, and records which objects it opens. The
 * pack therefore holds nothing that the caller could not have read anyway. */
#include "broker/view/remote_read_pack.h"

#include <string.h>

#include "artifacts/pack/pack.h"
#include "artifacts/receipt/script.h"
#include "artifacts/store/content.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/view/describe.h"
#include "broker/view/describe_cell.h"
#include "broker/view/retrieve.h"
#include "broker/view/run_output.h"
#include "broker/view/state_patch.h"

const char *const read_pack_part_names[READ_PACK_PARTS] = {
    "entry",   "summary", "listing",     "file",   "tree",
    "changes", "patch",   "whole-patch", "output", "cell-output"};

int read_pack_find_part(const char *name, enum read_pack_part *part, struct error *err)
{
    for (*part = 0; *part < READ_PACK_PARTS; ++*part)
        if (strcmp(name, read_pack_part_names[*part]) == 0)
            return 0;
    return error_set(
        err, ERROR_INVALID,
        "choose entry, summary, listing, file, tree, changes, patch, whole-patch, output or "
        "cell-output");
}

static int note_file(void *digests, const struct tree_entry *entry, struct error *err)
{
    if (entry->type == NODE_FILE)
        buffer_append(digests, &entry->digest, sizeof entry->digest);
    return 0;
}

static int ignore_change(void *context, const struct change *change, struct error *err)
{
    return 0;
}

static int note_change(void *digests, const struct patch_change *change, struct error *err)
{
    if (change->before)
        note_file(digests, change->before, err);
    return change->after ? note_file(digests, change->after, err) : 0;
}

static int record_patch(const struct broker *broker, const struct read_request *read,
                        struct buffer *digests, struct error *err)
{
    OWNED_STATE_PATCH opened = {0};
    if (state_patch_open(broker, read->since, read->where, read->part == READ_PACK_WHOLE_PATCH,
                         &opened, err) < 0 ||
        patch_select(&opened.patch, note_change, digests, err) < 0)
        return state_patch_explain(broker, &opened, err);
    /* The reply cannot turn into an error once its first bytes have been sent. */
    BUFFER_EACH (const struct digest, digest, digests) {
        int exists = object_exists(broker->store, digest, err);
        if (exists == 0)
            content_missing(digest, err);
        if (exists <= 0)
            return state_patch_explain(broker, &opened, err);
    }
    return 0;
}

/* A script that is too large to show must not be packed, although it is opened to find its size. */
static int record_script(const struct broker *broker, const struct entry *entry,
                         struct buffer *digests, struct error *err)
{
    OWNED_SCRIPT script = {0};
    store_record_opens(broker->store, NULL);
    int result = script_read(broker->store, entry, &script, err);
    store_record_opens(broker->store, digests);
    if (result < 0 || script.text.size == 0)
        return result;
    /* This second read records the script, and the folders that lead to it. */
    OWNED_SCRIPT recorded = {0};
    return script_read(broker->store, entry, &recorded, err);
}

static int record_read(const struct broker *broker, const struct read_request *read,
                       const struct entry *entry, struct buffer *digests, struct error *err)
{
    enum read_pack_part part = read->part;
    const char *where = read->where;
    if (part == READ_PACK_CHANGES)
        return retrieve_changes(broker, read->since, where, read->tree, ignore_change, NULL, err);
    if (part == READ_PACK_PATCH || part == READ_PACK_WHOLE_PATCH)
        return record_patch(broker, read, digests, err);
    if (part == READ_PACK_CELL_OUTPUT)
        return describe_cell_find_output(broker, entry, where + ref_size(where) + 1,
                                         &(struct object){0}, err);
    OWNED_LOCATION found = {0};
    if (ref_locate(broker, where, read->tree, &found, err) < 0)
        return -1;
    const struct tree_entry *item = &found.item.entry;
    json_auto_t *unused = NULL;
    if (part == READ_PACK_OUTPUT)
        return run_output_write(broker, &found.entry, (struct output_position[2]){0}, err);
    if ((part == READ_PACK_SUMMARY || part == READ_PACK_ENTRY) &&
        record_script(broker, &found.entry, digests, err) < 0)
        return -1;
    if (part == READ_PACK_SUMMARY)
        return describe_granted(broker, &found.entry, &unused, err);
    /* describe_entry stops after a bounded list of changes, but describe_counts reads them all. */
    if (part == READ_PACK_ENTRY)
        return describe_entry(broker, &found.entry, &unused, err) < 0
                   ? -1
                   : describe_counts(broker, &found.entry, (uint64_t[CHANGE_KINDS]){0}, err);
    if (item->type == NODE_FOLDER && part != READ_PACK_TREE) {
        OWNED_READER *node = NULL;
        if (object_open(broker->store, &item->digest, &node, err) < 0)
            return missing_content_explain_node(broker, &found.entry, read->tree, err);
        return 0;
    }
    if (part == READ_PACK_LISTING)
        return 0;
    if (retrieve_check_kept(broker, &found, err) < 0)
        return -1;
    if (item->type != NODE_FOLDER)
        return note_file(digests, item, err);
    OWNED(digest_set_free) struct digest_set seen = {0};
    struct tree_walk walk = {
        .store = broker->store, .seen = &seen, .visit = note_file, .context = digests};
    return tree_walk(&walk, where, &item->digest, err);
}

struct omitted_members {
    const struct broker *broker;
    const struct entry *entry;
    struct pack_writer *writer;
};

static int mark_if_omitted(void *context, const struct entry_content *content, struct error *err)
{
    const struct omitted_members *job = context;
    int omitted = missing_content_is_omitted(job->broker, job->entry, &content->digest, err);
    if (omitted <= 0)
        return omitted;
    return pack_add(job->writer, PACK_OMITTED, digest_hex(&content->digest).text,
                    &(struct buffer){0}, err);
}

int read_pack_write(const struct broker *broker, const struct read_request *read,
                    const struct sink *to, struct error *err)
{
    OWNED_BUFFER digests = {0};
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER ref = {0};
    buffer_printf(&ref, "%.*s", (int)ref_size(read->where), read->where);
    /* This is asked before recording starts, because it reads a prune's list, which names other
     * callers' entries. */
    int pruned = buffer_check(&ref, err) < 0 || ref_resolve(broker, ref.data, &entry, err) < 0
                     ? -1
                     : missing_content_is_pruned(broker, &entry, err);
    if (pruned < 0)
        return -1;
    store_record_opens(broker->store, &digests);
    int result = record_read(broker, read, &entry, &digests, err);
    store_record_opens(broker->store, NULL);

    OWNED(pack_writer_free) struct pack_writer writer = {0};
    if (result < 0 || buffer_check(&digests, err) < 0 || pack_writer_open(&writer, to, err) < 0 ||
        (pruned && pack_add(&writer, PACK_PRUNED, entry.self.id, &(struct buffer){0}, err) < 0))
        return -1;
    struct omitted_members marks = {.broker = broker, .entry = &entry, .writer = &writer};
    if (entry_visit_attachments(&entry, mark_if_omitted, &marks, err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, &digests)
        if (pack_add_object(&writer, broker->store, digest, err) < 0)
            return -1;
    return pack_writer_finish(&writer, err);
}
