#include <string.h>

#include "artifacts/content.h"
#include "artifacts/log.h"
#include "artifacts/tar.h"
#include "artifacts/value.h"
#include "broker/ref.h"
#include "broker/verify.h"

/* States share most of their folders and files, and each is checked once. The sets are apart
 * because a file may hold the very bytes of a tree node. */
struct audit {
    const struct broker *broker;
    struct verification *result;
    struct buffer waiting; /* digests of entries: a stack, so that length costs no recursion */
    struct digest_set entries;
    struct digest_set folders;
    struct digest_set objects;
    struct digest_set tars;
};

static void audit_free(struct audit *audit)
{
    buffer_free(&audit->waiting);
    digest_set_free(&audit->entries);
    digest_set_free(&audit->folders);
    digest_set_free(&audit->objects);
    digest_set_free(&audit->tars);
}

static int count_bytes(void *total, const void *data, size_t size, struct error *err)
{
    *(uint64_t *)total += size;
    return 0;
}

static int check_object(struct audit *audit, const struct digest *digest, struct error *err)
{
    int fresh = digest_set_add(&audit->objects, digest, err);
    struct sink counter = {count_bytes, &audit->result->bytes};
    return fresh <= 0 ? fresh : object_read(audit->broker->store, digest, &counter, err);
}

static int check_folder(struct audit *audit, const struct digest *node, struct buffer *path,
                        unsigned depth, struct error *err)
{
    int fresh = digest_set_add(&audit->folders, node, err);
    if (fresh <= 0)
        return fresh;
    if (depth > DIR_MAX_DEPTH + 1) /* an inbox holds states, one level down */
        return content_damaged(node, "it is nested deeper than the limit", err);
    OWNED_TREE tree = {0};
    if (tree_load(audit->broker->store, node, &tree, err) < 0)
        return -1;
    for (const struct tree_entry *entry = tree.entries; entry != tree.entries + tree.count;
         entry++) {
        size_t mark = buffer_push_name(path, entry->name);
        if ((entry->type == NODE_FILE && check_object(audit, &entry->digest, err) < 0) ||
            (entry->type == NODE_FOLDER &&
             check_folder(audit, &entry->digest, path, depth + 1, err) < 0))
            return -1;
        buffer_truncate(path, mark);
    }
    return 0;
}

static int check_tree(struct audit *audit, const char *top, const struct digest *root,
                      struct error *err)
{
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s", top);
    return check_folder(audit, root, &path, 0, err) < 0 ? error_wrap(err, "%s", buffer_text(&path))
                                                        : 0;
}

static int check_list(struct audit *audit, const char *name, const json_t *list, struct error *err)
{
    struct digest digest;
    if (value_to_digest(list, &digest) && check_object(audit, &digest, err) < 0)
        return error_wrap(err, "the list '%s'", name);
    return 0;
}

static int check_content(struct audit *audit, const struct entry *entry, struct error *err)
{
    if (check_tree(audit, "/outbox", &entry->state, err) < 0 ||
        check_list(audit, "skipped", entry->skipped, err) < 0)
        return -1;
    int fresh = digest_set_add(&audit->tars, &entry->artifact, err);
    if (fresh < 0 || (fresh && tar_read(audit->broker->store, &entry->artifact, NULL, err) < 0))
        return error_wrap(err, "the artifact");
    static const char *const lists[] = {"argv", "env", "inputs", "names"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (check_list(audit, lists[i], json_object_get(entry->request, lists[i]), err) < 0)
            return -1;
    if (entry->kind != ENTRY_RUN)
        return 0;

    for (size_t i = 0; i < COUNT_OF(entry->streams); i++)
        if (check_object(audit, &entry->streams[i].kept.digest, err) < 0)
            return error_wrap(err, "%s", entry_stream_name(i));
    if (entry->has_stdin && check_object(audit, &entry->stdin_digest, err) < 0)
        return error_wrap(err, "stdin");
    return check_tree(audit, "/inbox", &entry->inbox, err);
}

static int visit_later(struct audit *audit, const struct entry_link *link, struct error *err)
{
    int fresh = entry_link_is_set(link) ? digest_set_add(&audit->entries, &link->digest, err) : 0;
    if (fresh > 0)
        buffer_append(&audit->waiting, &link->digest, sizeof link->digest);
    return fresh < 0 ? -1 : buffer_check(&audit->waiting, err);
}

static int check_links(struct audit *audit, const struct entry *entry, struct error *err)
{
    OWNED_ENTRY parent = {.state = tree_empty()};
    if (entry_link_is_set(&entry->parent) &&
        broker_read(audit->broker, &entry->parent.digest, &parent, err) < 0)
        return error_wrap(err, "its parent %s", entry->parent.id);
    if (!digest_equal(&parent.state, &entry->parent_state))
        return error_set(err, ERROR_DAMAGED, "it did not start from its parent's state");

    OWNED_ENTRY previous = {0};
    if (entry_link_is_set(&entry->previous) &&
        !digest_equal(&entry->previous.digest, &entry->parent.digest) &&
        broker_read(audit->broker, &entry->previous.digest, &previous, err) < 0)
        return error_wrap(err, "the head before it, %s", entry->previous.id);

    struct digest logged;
    int found = log_find_at(audit->broker->store, entry->log_index, &logged, err);
    if (found < 0)
        return -1;
    if (!found || !digest_equal(&logged, &entry->self.digest))
        return error_set(err, ERROR_DAMAGED, "it is not at its signed place in the log");

    for (size_t i = 0; i < entry->input_count; i++)
        if (visit_later(audit, &entry->inputs[i].from, err) < 0)
            return -1;
    return visit_later(audit, &entry->parent, err);
}

static void add_once(struct buffer *list, const char *text)
{
    for (const char *item = NULL; (item = buffer_next_item(list, item));)
        if (strcmp(item, text) == 0)
            return;
    buffer_append_item(list, text);
}

static int check_entry(struct audit *audit, const struct digest *digest, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_RECEIPT receipt = {0};
    if (broker_read_receipt(audit->broker, digest, &entry, &receipt, err) < 0)
        return -1;
    if (check_links(audit, &entry, err) < 0 || check_content(audit, &entry, err) < 0)
        return error_wrap(err, "%s", entry.self.id);
    audit->result->entries++;
    add_once(&audit->result->signers, receipt.signer.text);
    if (entry.kind == ENTRY_PUT)
        buffer_append_item(&audit->result->puts, entry.self.id);
    return 0;
}

int verify_lineage(const struct broker *broker, const char *ref, struct verification *result,
                   struct error *err)
{
    OWNED(audit_free) struct audit audit = {.broker = broker, .result = result};
    broker_phase(broker, "verifying");
    if (ref_resolve(broker, ref, &result->entry, err) < 0 ||
        visit_later(&audit, &result->entry.self, err) < 0)
        return -1;
    while (audit.waiting.size > 0) {
        struct digest next;
        memcpy(&next, audit.waiting.data + audit.waiting.size - sizeof next, sizeof next);
        buffer_truncate(&audit.waiting, audit.waiting.size - sizeof next);
        if (check_entry(&audit, &next, err) < 0)
            return -1;
    }
    return buffer_check(&result->signers, err) < 0 ? -1 : buffer_check(&result->puts, err);
}
