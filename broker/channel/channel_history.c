#include "broker/channel/channel_history.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "broker/core/caller_scope.h"

/* Records how far a walk back through the log has got. */
struct history_walk {
    const struct broker *broker;
    struct log_matcher *matcher; /* or NULL, if no entry is passed over */
    char name[CHANNEL_MAX + 1];  /* This is empty for the whole log, and changes at a rename. */
    int64_t place;
    struct entry_link expected; /* On a channel, the next entry that advanced must be this entry. */
    bool started;
};

static int report_removed(const struct entry_link *link, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "%s was removed from its channel", link->id);
}

static int find_previous(const struct history_walk *walk, int64_t *place, struct digest *digest,
                         struct error *err)
{
    const struct broker *broker = walk->broker;
    if (!walk->name[0] && caller_prefix(broker))
        return log_step_back_within(broker->store, caller_prefix(broker), place, digest, err);
    return log_step_back(broker->store, walk->name[0] ? walk->name : NULL, place, digest, err);
}

/* A rename directly follows the drop of the old name, which is not a part of the history. */
static void follow_rename(struct history_walk *walk, const struct entry *rename)
{
    snprintf(walk->name, sizeof walk->name, "%s", entry_renamed_from(rename));
    walk->place--;
}

/* Fills a zeroed entry with the previous entry, or returns 0 if there is none. The index is not
 * trusted, and a gap in the index counts as damage. */
static int step_back(struct history_walk *walk, struct entry *entry, struct error *err)
{
    const struct broker *broker = walk->broker;
    const char *name = walk->name[0] ? walk->name : NULL;
    struct digest digest;
    int64_t from = walk->place;
    int more = walk->matcher
                   ? log_matcher_search_back(walk->matcher, name, &walk->place, &digest, err)
                   : find_previous(walk, &walk->place, &digest, err);
    if (more >= 0 && !name && !walk->matcher && !caller_prefix(broker) &&
        (more ? walk->place : -1) != from - 1)
        return error_set(err, ERROR_DAMAGED, "entry %" PRId64 " was removed from the log",
                         from - 1);
    if (more <= 0)
        return more == 0 && entry_link_is_set(&walk->expected)
                   ? report_removed(&walk->expected, err)
                   : more;
    if (broker_read_record(broker, &digest, entry, err) < 0)
        return -1;
    if (entry->imported || entry->log_index != (uint64_t)walk->place ||
        (name && strcmp(entry->channel, name) != 0))
        return error_set(err, ERROR_DAMAGED, "%s is filed where it does not belong",
                         entry->self.id);
    /* An entry that did not advance may have been recorded late, after the channel had moved on. */
    if (!name || walk->matcher || !entry->advanced)
        return 1;
    if (walk->started && !digest_equal(&digest, &walk->expected.digest))
        return report_removed(&walk->expected, err);
    walk->expected = entry_link_is_set(&entry->previous) ? entry->previous : entry->after_drop;
    walk->started = true;
    return 1;
}

/* A range that continues another may have passed a rename, so it goes on under the name of the last
 * entry that was examined. */
static int resume(struct history_walk *walk, struct error *err)
{
    OWNED_ENTRY last = {0};
    struct digest digest;
    int found = log_find_at(walk->broker->store, (uint64_t)walk->place, &digest, err);
    if (found <= 0 || broker_read_record(walk->broker, &digest, &last, err) < 0)
        return found == 0 ? 0 : -1;
    if (!last.channel[0] || !caller_sees(walk->broker, &last))
        return 0;
    memcpy(walk->name, last.channel, sizeof walk->name);
    if (last.kind == ENTRY_RENAME)
        follow_rename(walk, &last);
    return 0;
}

/* Fails unless the channel has a history, and its newest entries are in the index. */
static int check_start(const struct history_walk *walk, const struct log_range *span,
                       const struct entry *head, struct error *err)
{
    struct history_walk first = *walk;
    OWNED_ENTRY newest = {0};
    first.matcher = NULL;
    int more = step_back(&first, &newest, err);
    if (more >= 0 && entry_link_is_set(&head->self) &&
        (!more || newest.log_index < head->log_index))
        return report_removed(&head->self, err);
    if (more == 0 || (more > 0 && newest.kind == ENTRY_DROP && !span->includes_dropped))
        return channel_absent(walk->name, err);
    return more < 0 ? -1 : 0;
}

static int visit_range(struct history_walk *walk, struct log_range *span, entry_visitor *visit,
                       void *context, struct error *err)
{
    const struct broker *broker = walk->broker;
    bool is_named = walk->name[0];
    int visited = 0;
    uint64_t last = 0;
    for (uint64_t seen = 0; seen < span->most && visited == 0;) {
        OWNED_ENTRY entry = {0};
        int more =
            !is_named || caller_sees_channel(broker, walk->name) ? step_back(walk, &entry, err) : 0;
        if (more <= 0 || (is_named && entry.kind == ENTRY_DROP && !span->includes_dropped))
            return more < 0 ? -1 : 0;
        last = entry.log_index;
        if (is_named && entry.kind == ENTRY_RENAME)
            follow_rename(walk, &entry);
        int wanted = !caller_sees(broker, &entry) ? 0
                     : walk->matcher              ? log_matcher_matches(walk->matcher, &entry, err)
                                                  : 1;
        if (wanted < 0 || (wanted && (visited = visit(context, &entry, err)) < 0))
            return -1;
        seen += wanted || !walk->matcher;
    }
    int64_t next = walk->place;
    int more = find_previous(walk, &next, &(struct digest){0}, err);
    span->before = more > 0 ? last : 0;
    return more < 0 ? -1 : 0;
}

int channel_history(const struct broker *broker, const char *name, struct log_range *span,
                    entry_visitor *visit, void *context, struct error *err)
{
    if (name && channel_check_name(name, err) < 0)
        return -1;
    if (name && !caller_sees_channel(broker, name))
        return channel_absent(name, err);
    /* The head is read before the log's size, so that the head lies within that size. */
    OWNED_ENTRY head = {0};
    OWNED_LOG_MATCHER matcher = {0};
    uint64_t size;
    bool filters = log_filter_is_set(span->filter);
    if ((filters && log_matcher_prepare(&matcher, broker->store, span->filter, err) < 0) ||
        (name && channel_head_record(broker, name, &head, err) < 0) ||
        log_size(broker->store, &size, err) < 0)
        return -1;
    bool from_end = span->before == 0;
    struct history_walk walk = {
        .broker = broker,
        .matcher = filters ? &matcher : NULL,
        .place = (int64_t)(from_end || span->before > size ? size : span->before)};
    snprintf(walk.name, sizeof walk.name, "%s", name ?: "");
    span->before = 0;
    if (name && (from_end ? check_start(&walk, span, &head, err) : resume(&walk, err)) < 0)
        return -1;
    return visit_range(&walk, span, visit, context, err);
}
