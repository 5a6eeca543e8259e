#include "broker/grants/history.h"

#include <string.h>

#include "artifacts/log/imports.h"
#include "broker/channel/ref.h"

struct grant_search {
    const struct broker *broker;
    const struct timestamp *since;
    entry_visitor *visit;
    void *context;
    bool begun;
    struct digest_set *imported; /* several imports may contain the same entry */
};

static int visit_if_granted(const struct grant_search *search, const struct entry *entry,
                            struct error *err)
{
    bool wanted = entry_has_grants(entry) && strcmp(entry->finished.text, search->since->text) >= 0;
    return wanted ? search->visit(search->context, entry, err) : 0;
}

static int visit_imported(struct grant_search *search, const struct entry_link *link,
                          struct error *err)
{
    OWNED_ENTRY entry = {0};
    int first = digest_set_add(search->imported, &link->digest, err);
    if (first <= 0)
        return first;
    if (broker_read(search->broker, &link->digest, &entry, err) < 0)
        return keyring_is_revoked_error(err) ? 0 : error_wrap(err, "%s", link->id);
    return visit_if_granted(search, &entry, err);
}

static int examine(void *context, const struct entry *entry, struct error *err)
{
    struct grant_search *search = context;
    OWNED_BUFFER links = {0};
    search->begun = true;
    if (entry->kind != ENTRY_IMPORT || entry->imported)
        return visit_if_granted(search, entry, err);
    if (imports_list(search->broker->store, entry, &links, err) < 0)
        return -1;
    /* A listing can resume only from a position in the log, so it never stops in the middle of an
     * import. */
    int stop = 0;
    for (size_t i = links.size / sizeof(struct entry_link); i-- > 0;) {
        int visited = visit_imported(search, (const struct entry_link *)links.data + i, err);
        if (visited < 0)
            return -1;
        stop |= visited;
    }
    return stop;
}

int grant_history_visit(const struct broker *broker, const char *what,
                        const struct timestamp *since, struct log_range *span, entry_visitor *visit,
                        void *context, struct error *err)
{
    OWNED(digest_set_free) struct digest_set imported = {0};
    struct grant_search search = {.broker = broker,
                                  .since = since,
                                  .visit = visit,
                                  .context = context,
                                  .imported = &imported};
    if (!what || channel_check_name(what, err) == 0) {
        span->includes_dropped = true;
        int result = channel_history(broker, what, span, examine, &search, err);
        if (result == 0 || !what || search.begun || err->kind != ERROR_NOT_FOUND)
            return result;
    }
    OWNED_ENTRY entry = {0};
    span->before = 0;
    return ref_resolve(broker, what, &entry, err) < 0 || examine(&search, &entry, err) < 0 ? -1 : 0;
}
