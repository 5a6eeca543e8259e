/* The search marks each entry with the sides that reach it, and takes the entries from the newest
 * back. An entry that both sides reach is a nearest ancestor, unless another such entry reaches it.
 */
#include "broker/channel/common_ancestors.h"

enum {
    FROM_OURS = 1,
    FROM_THEIRS = 2,
    FROM_BOTH = FROM_OURS | FROM_THEIRS,
    FROM_ANCESTOR = 4,
};

struct marked_entry {
    struct ancestor self;
    struct optional_digest parents[2];
    uint64_t order; /* Within one store's log, this is higher than it is for any parent. */
    unsigned marks;
    bool is_waiting;
};

struct ancestor_search {
    const struct broker *broker;
    struct digest_set known;
    struct buffer entries; /* has a struct marked_entry for each known digest */
    struct buffer waiting; /* has the numbers of the entries whose marks are yet to be passed on */
};

static void search_free(struct ancestor_search *search)
{
    digest_set_free(&search->known);
    buffer_free(&search->entries);
    buffer_free(&search->waiting);
}

static struct marked_entry *entry_at(const struct ancestor_search *search, size_t number)
{
    return (struct marked_entry *)search->entries.data + number;
}

static int read_entry(const struct broker *broker, const struct digest *digest,
                      struct marked_entry *marked, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (store_check_interrupt(broker->store, err) < 0 ||
        broker_read(broker, digest, &entry, err) < 0)
        return error_wrap(err, "looking for the common ancestor");
    *marked = (struct marked_entry){
        .self = {*digest, entry.state},
        .parents = {{entry_link_is_set(&entry.parent), entry.parent.digest},
                    {entry_link_is_set(&entry.merged), entry.merged.digest}},
        .order = entry.log_index + (entry.imported ? 0 : (uint64_t)INT64_MAX)};
    return 0;
}

static int mark(struct ancestor_search *search, const struct digest *digest, unsigned marks,
                struct error *err)
{
    ssize_t found = digest_set_find_or_add(&search->known, digest, &search->entries,
                                           sizeof(struct marked_entry), err);
    if (found < 0)
        return -1;
    size_t number = (size_t)found;
    struct marked_entry *entry = entry_at(search, number);
    if (!entry->marks && read_entry(search->broker, digest, entry, err) < 0)
        return -1;
    if (marks & ~entry->marks && !entry->is_waiting) {
        entry->is_waiting = true;
        buffer_append(&search->waiting, &number, sizeof number);
    }
    entry->marks |= marks;
    return buffer_check(&search->waiting, err);
}

/* Returns the newest waiting entry, or NULL once a common ancestor reaches all that are waiting. */
static struct marked_entry *take_newest(struct ancestor_search *search)
{
    size_t *newest = NULL;
    bool matters = false;
    BUFFER_EACH (size_t, number, &search->waiting) {
        matters |= !(entry_at(search, *number)->marks & FROM_ANCESTOR);
        if (!newest || entry_at(search, *number)->order > entry_at(search, *newest)->order)
            newest = number;
    }
    if (!matters)
        return NULL;
    struct marked_entry *entry = entry_at(search, *newest);
    entry->is_waiting = false;
    *newest = ((size_t *)(search->waiting.data + search->waiting.size))[-1];
    buffer_truncate(&search->waiting, search->waiting.size - sizeof *newest);
    return entry;
}

int common_ancestors_find(const struct broker *broker, const struct buffer *ours,
                          const struct buffer *theirs, struct buffer *ancestors, struct error *err)
{
    OWNED(search_free) struct ancestor_search search = {.broker = broker};
    if (buffer_check(ours, err) < 0 || buffer_check(theirs, err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, ours)
        if (mark(&search, digest, FROM_OURS, err) < 0)
            return -1;
    BUFFER_EACH (const struct digest, digest, theirs)
        if (mark(&search, digest, FROM_THEIRS, err) < 0)
            return -1;
    for (const struct marked_entry *next; (next = take_newest(&search));) {
        struct marked_entry entry = *next; /* Marking a parent may move the array. */
        unsigned marks = entry.marks | (entry.marks == FROM_BOTH ? FROM_ANCESTOR : 0);
        for (size_t i = 0; i < COUNT_OF(entry.parents); i++)
            if (entry.parents[i].present && mark(&search, &entry.parents[i].digest, marks, err) < 0)
                return -1;
    }
    BUFFER_EACH (const struct marked_entry, entry, &search.entries)
        if (entry->marks == FROM_BOTH)
            buffer_append(ancestors, &entry->self, sizeof entry->self);
    return buffer_check(ancestors, err);
}
