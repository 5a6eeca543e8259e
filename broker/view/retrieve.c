#include "broker/view/retrieve.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/artifact.h"
#include "artifacts/worktree/checkout.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"

int retrieve_listing(const struct broker *broker, const char *where, enum state_tree tree,
                     listing_visitor *visit, void *context, struct error *err)
{
    OWNED_LOCATION found = {0};
    if (ref_locate(broker, where, tree, &found, err) < 0)
        return -1;
    if (found.item.entry.type != NODE_FOLDER)
        return visit(context, found.path.data, &found.item.entry, err);

    OWNED_TREE node = {0};
    if (tree_load(broker->store, &found.item.entry.digest, &node, err) < 0)
        return missing_content_explain_node(broker, &found.entry, tree, err);
    for (size_t i = 0; i < node.count; i++) {
        size_t mark = buffer_push_name(&found.path, node.entries[i].name);
        int visited = buffer_check(&found.path, err)
                          ?: visit(context, found.path.data, &node.entries[i], err);
        if (visited != 0)
            return visited;
        buffer_truncate(&found.path, mark);
    }
    return 0;
}

static int retrieve_by_digest(struct store *store, const char *hex, const struct sink *to,
                              struct error *err)
{
    struct digest range[2];
    if (digest_parse_start(hex, strlen(hex), range, err) < 0)
        return -1;
    struct digest digest = range[0];
    int count = content_find_between(store, range, &digest, err);
    if (count < 0)
        return -1;
    if (count > 1)
        return error_set(err, ERROR_INVALID, "several digests begin with %s; give more digits",
                         hex);
    if (object_read(store, &digest, to, err) == 0 ||
        (content_was_missing(err) && artifact_read(store, &digest, to, err) == 0))
        return 0;
    if (!content_was_missing(err))
        return -1;
    return error_set(err, ERROR_NOT_FOUND,
                     "nothing in this store has the digest sha256:%s; if it is an entry's, give it "
                     "to 'outseal show'",
                     hex);
}

int retrieve_check_kept(const struct broker *broker, const struct location *found,
                        struct error *err)
{
    return missing_content_check_in_tree(broker, &found->entry, found->tree, &found->item.entry,
                                         err);
}

int retrieve_find_file(const struct broker *broker, const char *where, enum state_tree tree,
                       struct location *found, struct error *err)
{
    if (ref_locate(broker, where, tree, found, err) < 0)
        return -1;
    if (found->item.entry.type == NODE_FOLDER)
        return error_set(err, ERROR_INVALID, "%s is a folder; name a file in it, as REF:PATH",
                         where);
    if (found->item.entry.type == NODE_LINK)
        return error_set(err, ERROR_INVALID, "%s is a link to '%s', and links are not followed",
                         where, found->item.target);
    return retrieve_check_kept(broker, found, err);
}

int retrieve_bytes(const struct broker *broker, const char *where, enum state_tree tree,
                   const struct sink *to, struct error *err)
{
    /* A digest does not say whose content it is, so only the store's owner may read by digest. */
    if (!broker->caller && ref_is_digest(where) && !where[ref_size(where)])
        return retrieve_by_digest(broker->store, where + strlen(REF_DIGEST_PREFIX), to, err);

    OWNED_LOCATION found = {0};
    if (retrieve_find_file(broker, where, tree, &found, err) < 0)
        return -1;
    if (object_read(broker->store, &found.item.entry.digest, to, err) == 0)
        return 0;
    missing_content_explain(broker, &found.entry, &found.item.entry.digest, err);
    return error_wrap(err, "%s", where);
}

static int open_empty_folder(const char *folder, struct error *err)
{
    OWNED_FD dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_DIR_STREAM *stream = dir < 0 ? NULL : dir_stream(dir);
    if (!stream && errno != ENOTDIR)
        return error_errno(err, errno, "cannot open the folder %s", folder);
    if (!stream || dir_next(stream))
        return error_set(err, ERROR_CONFLICT, "%s is not an empty folder; name a new or empty one",
                         folder);
    return fd_take(&dir);
}

int retrieve_files(const struct broker *broker, const char *where, enum state_tree tree,
                   const char *folder, struct skipped *unsafe, struct error *err)
{
    OWNED_LOCATION found = {0};
    if (ref_locate(broker, where, tree, &found, err) < 0 ||
        retrieve_check_kept(broker, &found, err) < 0)
        return -1;
    bool absent = access(folder, F_OK) < 0;
    if (absent && dir_make_path(folder, 0777, err) < 0)
        return -1;
    OWNED_FD dir = open_empty_folder(folder, err);
    if (dir < 0)
        return -1;

    broker_phase(broker, "writing");
    const struct tree_entry *entry = &found.item.entry;
    struct checkout checkout = {.store = broker->store,
                                .owner = CHECKOUT_SAME_OWNER,
                                .unsafe = unsafe,
                                .never_forks = true};
    int result = entry->type == NODE_FOLDER ? checkout_tree(&checkout, &entry->digest, dir, err)
                                            : checkout_entry(&checkout, entry, dir, err);
    if (result == 0)
        return 0;
    if (dir_clear(dir) == 0 && absent)
        rmdir(folder);
    return error_wrap(err, "%s", where);
}

int retrieve_check_tar(bool whole_state, enum state_tree tree, struct error *err)
{
    if (whole_state || tree == STATE_OUTBOX)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "an artifact covers only the outbox; add --state for a tar of the whole %s",
                     state_tree_name(tree));
}

int retrieve_tar(const struct broker *broker, const char *ref, bool whole_state,
                 enum state_tree tree, const struct sink *to, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (retrieve_check_tar(whole_state, tree, err) < 0 || ref_resolve(broker, ref, &entry, err) < 0)
        return -1;
    struct tree_entry top = {
        .name = "", .type = NODE_FOLDER, .digest = state_tree_files(&entry, tree)};
    if (whole_state)
        return missing_content_check_in_tree(broker, &entry, tree, &top, err) < 0
                   ? -1
                   : artifact_stream(broker->store, NULL, &top.digest, to, err);
    if (artifact_read(broker->store, &entry.artifact, to, err) == 0)
        return 0;
    missing_content_explain(broker, &entry, &entry.artifact, err);
    return error_wrap(err, "the artifact");
}

int retrieve_changes(const struct broker *broker, const char *before, const char *after,
                     enum state_tree tree, change_visitor *visit, void *context, struct error *err)
{
    OWNED_ENTRY old = {0};
    OWNED_ENTRY new = {0};
    if ((before && ref_resolve(broker, before, &old, err) < 0) ||
        ref_resolve(broker, after, &new, err) < 0)
        return -1;
    if (!before && state_tree_was_written(&new, tree) && missing_content_hides_parent(broker, &new))
        return error_set(err, ERROR_NOT_FOUND,
                         "its parent is out of this token's scope; name another REF with since");
    struct digest from =
        before ? state_tree_files(&old, tree) : state_tree_files_before(&new, tree);
    struct digest to = state_tree_files(&new, tree);
    int result = diff_states(broker->store, &from, &to, visit, context, err);
    if (result >= 0 || tree == STATE_OUTBOX || !content_was_missing(err))
        return result;

    /* The missing node may be of either side, so each side is asked whether it was omitted. */
    struct error cause;
    if (!before && entry_link_is_set(&new.parent))
        broker_read(broker, &new.parent.digest, &old, &cause);
    if (missing_content_check_tree(broker, &old, tree, &cause) > 0 ||
        missing_content_check_tree(broker, &new, tree, &cause) > 0)
        *err = cause;
    return -1;
}

int retrieve_receipt(const struct broker *broker, const char *ref, struct buffer *to,
                     struct error *err)
{
    OWNED_ENTRY found = {0};
    OWNED_ENTRY again = {0};
    OWNED_RECEIPT receipt = {0};
    if (ref_resolve(broker, ref, &found, err) < 0 ||
        trust_read(broker->trust, &found.self.digest, &again, &receipt, err) < 0)
        return -1;
    return receipt_format(&receipt, to, err);
}
