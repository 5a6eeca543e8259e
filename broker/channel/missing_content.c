#include "broker/channel/missing_content.h"

#include "artifacts/image/image.h"
#include "artifacts/pack/pack.h"
#include "artifacts/receipt/cell_result.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "broker/core/caller_scope.h"

int missing_content_is_pruned(const struct broker *broker, const struct entry *entry,
                              struct error *err)
{
    return broker->partial ? pack_has(broker->partial->pack, PACK_PRUNED, entry->self.id)
                           : trust_is_pruned(broker->trust, entry, err);
}

static bool is_omitted(const struct broker *broker, const struct entry *entry,
                       const struct digest *content)
{
    return broker->partial ? pack_has(broker->partial->pack, PACK_OMITTED, digest_hex(content).text)
                           : trust_omits(broker->trust, entry, content);
}

int missing_content_is_omitted(const struct broker *broker, const struct entry *entry,
                               const struct digest *content, struct error *err)
{
    if (!is_omitted(broker, entry, content))
        return 0;
    bool is_cell = entry->cell.present && digest_equal(content, &entry->cell.digest);
    int exists = (is_cell ? cell_result_is_whole : object_exists)(broker->store, content, err);
    return exists < 0 ? -1 : !exists;
}

bool missing_content_hides_parent(const struct broker *broker, const struct entry *entry)
{
    if (!entry_link_is_set(&entry->parent))
        return false;
    if (broker->partial)
        return !pack_has(broker->partial->pack, PACK_OBJECT, digest_hex(&entry->parent_state).text);
    return !caller_sees_link(broker, &entry->parent);
}

struct omissions {
    const struct broker *broker;
    const struct entry *entry;
    unsigned parts;
};

static int note_if_omitted(void *context, const struct entry_content *content, struct error *err)
{
    struct omissions *found = context;
    int omitted = missing_content_is_omitted(found->broker, found->entry, &content->digest, err);
    found->parts |= omitted > 0 ? PART(content->part) : 0;
    return omitted < 0 ? -1 : 0;
}

int missing_content_find_omitted(const struct broker *broker, const struct entry *entry,
                                 unsigned *parts, struct error *err)
{
    struct omissions found = {.broker = broker, .entry = entry};
    int result = entry_visit_attachments(entry, note_if_omitted, &found, err);
    *parts = found.parts;
    return result;
}

int missing_content_tolerate(const struct broker *broker, const struct entry *entry,
                             const struct digest *content, struct error *err)
{
    return content_was_missing(err) && (is_omitted(broker, entry, content) ||
                                        missing_content_is_pruned(broker, entry, err) > 0)
               ? 0
               : -1;
}

int missing_content_explain(const struct broker *broker, const struct entry *entry,
                            const struct digest *content, struct error *err)
{
    if (missing_content_tolerate(broker, entry, content, err) < 0)
        return -1;
    if (is_omitted(broker, entry, content) && state_tree_is_home_or_root(entry, content))
        return error_set(err, ERROR_NOT_FOUND,
                         "a bundle left out the home and root of %s; import one that was made with "
                         "'outseal export --with home', or --with home,states for an earlier entry",
                         entry->self.id);
    if (is_omitted(broker, entry, content))
        return error_set(err, ERROR_NOT_FOUND,
                         "it was omitted from the bundle that brought %s; import one that was made "
                         "with 'outseal export --complete', unless its exporter has pruned it",
                         entry->self.id);
    return error_set(err, ERROR_NOT_FOUND,
                     "%s was pruned; use a later entry, or a backup or bundle from before that",
                     entry->self.id);
}

/* A prune keeps every node, so only a bundle can explain a missing one. */
int missing_content_explain_node(const struct broker *broker, const struct entry *entry,
                                 enum state_tree tree, struct error *err)
{
    struct digest top = state_tree_files(entry, tree);
    if (tree == STATE_OUTBOX || !is_omitted(broker, entry, &top))
        return -1;
    return missing_content_explain(broker, entry, &top, err);
}

struct missing_search {
    const struct broker *broker;
    const struct entry *entry;
    enum state_tree tree;
    bool pruned;
    const struct digest *root;
    bool met_omission;
};

/* Returns the digest under which an import would list the item as omitted. If a whole folder was
 * omitted, the import could list only that folder. */
static const struct digest *name_in_import(const struct missing_search *search,
                                           const struct tree_entry *item)
{
    return is_omitted(search->broker, search->entry, search->root) ? search->root : &item->digest;
}

static int explain_missing(void *context, const struct tree_entry *item, struct error *err)
{
    struct missing_search *search = context;
    const struct digest *name = name_in_import(search, item);
    search->met_omission =
        content_was_missing(err) && is_omitted(search->broker, search->entry, name);
    return missing_content_explain(search->broker, search->entry, name, err);
}

static int check_file(void *context, const struct tree_entry *file, struct error *err)
{
    const struct missing_search *search = context;
    OWNED_READER *reader = NULL;
    if (file->type != NODE_FILE ||
        (!search->pruned &&
         !is_omitted(search->broker, search->entry, name_in_import(search, file))) ||
        object_open(search->broker->store, &file->digest, &reader, err) == 0)
        return 0;
    return explain_missing(context, file, err);
}

static int search_item(struct missing_search *search, const struct tree_entry *item,
                       struct error *err)
{
    const struct broker *broker = search->broker;
    const struct entry *entry = search->entry;
    /* The hold comes first, so that a prune which the next check misses cannot delete the item. */
    if (item->type != NODE_LINK &&
        store_hold(broker->store, item->type == NODE_FOLDER ? HOLD_TREE : HOLD_OBJECT,
                   &item->digest, err) < 0)
        return -1;
    int pruned = missing_content_is_pruned(broker, entry, err);
    if (pruned < 0 || (!pruned && !entry->imported && !is_omitted(broker, entry, search->root)))
        return pruned;
    search->pruned = pruned;
    if (item->type != NODE_FOLDER)
        return check_file(search, item, err) < 0 ? error_wrap(err, "%s", item->name) : 0;
    OWNED(digest_set_free) struct digest_set seen = {0};
    struct tree_walk walk = {.store = broker->store,
                             .seen = &seen,
                             .visit = check_file,
                             .missing = explain_missing,
                             .context = search};
    return tree_walk(&walk, item->name[0] ? item->name : state_tree_label(search->tree),
                     &item->digest, err);
}

int missing_content_check_files(const struct broker *broker, const struct entry *entry,
                                const struct tree_entry *item, struct error *err)
{
    item = item ?: &(struct tree_entry){.name = "", .type = NODE_FOLDER, .digest = entry->state};
    struct missing_search search = {.broker = broker, .entry = entry, .root = &item->digest};
    return search_item(&search, item, err);
}

int missing_content_check_in_tree(const struct broker *broker, const struct entry *entry,
                                  enum state_tree tree, const struct tree_entry *item,
                                  struct error *err)
{
    struct digest top = state_tree_files(entry, tree);
    struct missing_search search = {.broker = broker,
                                    .entry = entry,
                                    .tree = tree,
                                    .root = tree == STATE_OUTBOX ? &item->digest : &top};
    return search_item(&search, item, err);
}

int missing_content_check_tree(const struct broker *broker, const struct entry *entry,
                               enum state_tree tree, struct error *err)
{
    struct optional_digest top = state_tree_of(entry, tree);
    struct tree_entry item = {.name = "", .type = NODE_FOLDER, .digest = top.digest};
    struct missing_search search = {
        .broker = broker, .entry = entry, .tree = tree, .root = &top.digest};
    if (!top.present || search_item(&search, &item, err) == 0)
        return 0;
    return search.met_omission ? 1 : -1;
}

int missing_content_inherit(const struct broker *broker, struct entry *entry,
                            const struct entry *parent, struct error *err)
{
    struct image pinned = {0};
    state_tree_inherit(entry, parent);
    if (entry->root.present && !image_from_resource(entry->image, &pinned))
        return error_set(err, ERROR_DAMAGED, "%s has a root and no image", parent->self.id);
    if (pinned.has_tree && store_hold(broker->store, HOLD_TREE, &pinned.tree, err) < 0)
        return -1;
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        int omitted = missing_content_check_tree(broker, parent, tree, err);
        if (omitted < 0)
            return -1;
        entry->parent_omitted[tree] = omitted;
    }
    return 0;
}
