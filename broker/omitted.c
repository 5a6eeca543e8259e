#include "broker/omitted.h"

#include "artifacts/content.h"

int omitted_explain(const struct broker *broker, const struct entry *entry,
                    const struct digest *content, struct error *err)
{
    if (!content_was_missing(err) || !trust_omits(broker->trust, entry, content))
        return -1;
    return error_set(err, ERROR_NOT_FOUND,
                     "it was omitted from the bundle that brought %s; import one that was made "
                     "with 'outseal export --complete'",
                     entry->self.id);
}

struct search {
    const struct broker *broker;
    const struct entry *entry;
};

static int check_file(void *context, const struct tree_entry *file, struct error *err)
{
    const struct search *search = context;
    OWNED_READER *reader = NULL;
    if (file->type != NODE_FILE ||
        !trust_omits(search->broker->trust, search->entry, &file->digest) ||
        object_open(search->broker->store, &file->digest, &reader, err) == 0)
        return 0;
    return omitted_explain(search->broker, search->entry, &file->digest, err);
}

int omitted_check_files(const struct broker *broker, const struct entry *entry,
                        const struct tree_entry *item, struct error *err)
{
    if (!entry->imported)
        return 0;
    struct search search = {broker, entry};
    if (item && item->type != NODE_FOLDER)
        return check_file(&search, item, err) < 0 ? error_wrap(err, "%s", item->name) : 0;
    OWNED(digest_set_free) struct digest_set seen = {0};
    return tree_walk(&(struct tree_walk){broker->store, &seen, check_file, &search},
                     item && item->name[0] ? item->name : "/outbox",
                     item ? &item->digest : &entry->state, err);
}
