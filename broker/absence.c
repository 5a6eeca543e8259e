#include "broker/absence.h"

#include "artifacts/content.h"
#include "broker/remote/remote.h"

int absence_is_pruned(const struct broker *broker, const struct entry *entry, struct error *err)
{
    return broker->remote ? remote_says_pruned(broker->remote, entry)
                          : trust_is_pruned(broker->trust, entry, err);
}

static bool is_omitted(const struct broker *broker, const struct entry *entry,
                       const struct digest *content)
{
    return !broker->remote && trust_omits(broker->trust, entry, content);
}

int absence_excuse(const struct broker *broker, const struct entry *entry,
                   const struct digest *content, struct error *err)
{
    return content_was_missing(err) &&
                   (is_omitted(broker, entry, content) || absence_is_pruned(broker, entry, err) > 0)
               ? 0
               : -1;
}

int absence_explain(const struct broker *broker, const struct entry *entry,
                    const struct digest *content, struct error *err)
{
    if (absence_excuse(broker, entry, content, err) < 0)
        return -1;
    if (is_omitted(broker, entry, content))
        return error_set(err, ERROR_NOT_FOUND,
                         "it was omitted from the bundle that brought %s; import one that was made "
                         "with 'outseal export --complete', unless its exporter has pruned it",
                         entry->self.id);
    return error_set(err, ERROR_NOT_FOUND,
                     "%s was pruned; use a later entry, or a backup or bundle from before that",
                     entry->self.id);
}

struct search {
    const struct broker *broker;
    const struct entry *entry;
    bool pruned;
};

static int check_file(void *context, const struct tree_entry *file, struct error *err)
{
    const struct search *search = context;
    OWNED_READER *reader = NULL;
    if (file->type != NODE_FILE ||
        (!search->pruned && !is_omitted(search->broker, search->entry, &file->digest)) ||
        object_open(search->broker->store, &file->digest, &reader, err) == 0)
        return 0;
    return absence_explain(search->broker, search->entry, &file->digest, err);
}

int absence_check_files(const struct broker *broker, const struct entry *entry,
                        const struct tree_entry *item, struct error *err)
{
    item = item ?: &(struct tree_entry){"", NODE_FOLDER, .digest = entry->state};
    /* The hold comes first: a prune that this does not see has yet to delete anything. */
    if (item->type != NODE_LINK &&
        store_hold(broker->store, item->type == NODE_FOLDER ? HOLD_TREE : HOLD_OBJECT,
                   &item->digest, err) < 0)
        return -1;
    int pruned = absence_is_pruned(broker, entry, err);
    if (pruned < 0 || (!pruned && !entry->imported))
        return pruned;
    struct search search = {broker, entry, pruned};
    if (item->type != NODE_FOLDER)
        return check_file(&search, item, err) < 0 ? error_wrap(err, "%s", item->name) : 0;
    OWNED(digest_set_free) struct digest_set seen = {0};
    return tree_walk(&(struct tree_walk){broker->store, &seen, check_file, &search},
                     item->name[0] ? item->name : "/outbox", &item->digest, err);
}
