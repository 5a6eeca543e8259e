#include "broker/report/attempts.h"

#include <stdlib.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "broker/channel/channel_history.h"

struct search {
    const struct lineage *lineage;
    struct attempts *attempts;
    struct digest_set visited;
    uint64_t start; /* This is the place in the log of the step whose channel is being read. */
};

static void search_free(struct search *search)
{
    digest_set_free(&search->visited);
}

void attempts_free(struct attempts *attempts)
{
    buffer_free(&attempts->found);
    buffer_free(&attempts->ended);
}

/* Returns 1 to stop at an entry whose history has been read already. */
static int visit_entry(void *context, const struct entry *entry, struct error *err)
{
    struct search *search = context;
    struct attempts *attempts = search->attempts;
    /* The channel may have moved on since its head was read. */
    if (entry->advanced && entry->log_index > search->start)
        return 0;
    int fresh = digest_set_add(&search->visited, &entry->self.digest, err);
    if (fresh <= 0)
        return fresh < 0 ? -1 : 1;
    if (lineage_find(search->lineage, &entry->self))
        return 0;
    attempts->rolled_back += entry->advanced;
    attempts->not_advanced += !entry->advanced;
    buffer_append(&attempts->found, &(struct attempt){entry->self, entry->log_index},
                  sizeof(struct attempt));
    return buffer_check(&attempts->found, err);
}

/* Reads the last entry that advanced a channel's name. Unlike channel_head, it gives a drop too. */
static int read_last(const struct broker *broker, const char *channel, struct entry *last,
                     struct error *err)
{
    struct digest digest;
    int found = log_find_head(broker->store, channel, &digest, err);
    if (found <= 0 || broker_read_record(broker, &digest, last, err) < 0)
        return found == 0 ? 0 : -1;
    if (last->imported || strcmp(last->channel, channel) != 0)
        return error_set(err, ERROR_DAMAGED, "the head of '%s' belongs to another channel",
                         channel);
    return 0;
}

static int note_drop(struct search *search, const struct entry *drop, struct error *err)
{
    struct buffer *ended = &search->attempts->ended;
    const char *new_name = entry_renamed_to(drop);
    int fresh = digest_set_add(&search->visited, &drop->self.digest, err);
    if (fresh <= 0)
        return fresh;
    buffer_printf(ended, "%s was %s%s by ", drop->channel, new_name[0] ? "renamed to " : "dropped",
                  new_name);
    buffer_append_item(ended, drop->self.id);
    return buffer_check(ended, err);
}

/* Reads the history of a step's channel, back from that step. If the step is the channel's head,
 * or was its last head before a drop, the later runs that did not advance it are read too. */
static int search_channel(const struct broker *broker, const struct lineage_step *step,
                          struct search *search, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_ENTRY head = {0};
    if (broker_read(broker, &step->link.digest, &entry, err) < 0)
        return -1;
    if (entry.imported || !entry.advanced || !entry.channel[0] || entry.kind == ENTRY_DROP)
        return 0;
    if (read_last(broker, entry.channel, &head, err) < 0)
        return -1;
    bool is_head = digest_equal(&head.self.digest, &entry.self.digest);
    bool is_dropped = head.kind == ENTRY_DROP;
    if (is_dropped && note_drop(search, &head, err) < 0)
        return -1;
    bool was_last = is_dropped && digest_equal(&head.previous.digest, &entry.self.digest);
    struct log_range span = {.most = UINT64_MAX,
                             .before = is_head    ? 0
                                       : was_last ? head.log_index
                                                  : entry.log_index};
    if (!is_head && span.before == 0)
        return 0;
    search->start = entry.log_index;
    if (!is_head && !was_last && digest_set_add(&search->visited, &entry.self.digest, err) < 0)
        return -1;
    return channel_history(broker, entry.channel, &span, visit_entry, search, err);
}

static int newest_first(const void *a, const void *b)
{
    const struct attempt *first = a;
    const struct attempt *second = b;
    return (first->log_index < second->log_index) - (first->log_index > second->log_index);
}

int attempts_find(const struct broker *broker, const struct lineage *lineage,
                  struct attempts *attempts, struct error *err)
{
    OWNED(search_free) struct search search = {.lineage = lineage, .attempts = attempts};
    for (size_t rank = lineage->count; rank-- > 0;) {
        const struct lineage_step *step = lineage_at(lineage, rank);
        if (!step->readable || digest_set_find(&search.visited, &step->link.digest) >= 0 ||
            search_channel(broker, step, &search, err) >= 0)
            continue;
        if (err->kind != ERROR_DAMAGED && err->kind != ERROR_NOT_FOUND)
            return -1;
        if (!attempts->is_incomplete)
            attempts->problem = *err;
        attempts->is_incomplete = true;
    }
    if (attempts->found.size > 0)
        qsort(attempts->found.data, attempts->found.size / sizeof(struct attempt),
              sizeof(struct attempt), newest_first);
    return 0;
}
