#include "broker/channel/channel.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "broker/channel/missing_content.h"
#include "broker/core/idempotency.h"
#include "broker/core/lock.h"
#include "broker/core/session_registry.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

int channel_check_name(const char *name, struct error *err)
{
    if (strcmp(name, "sha256") == 0 || strncmp(name, ENTRY_ID_PREFIX, strlen(ENTRY_ID_PREFIX)) == 0)
        return error_set(err, ERROR_INVALID,
                         "'%s' would be read as a digest or an id; choose another channel name",
                         name);
    if (strlen(name) > CHANNEL_MAX)
        return error_set(err, ERROR_INVALID, "a channel's name has at most %d bytes", CHANNEL_MAX);
    for (const char *at = name; strspn(at, LETTERS_AND_DIGITS) > 0; at++) {
        at += strspn(at, LETTERS_AND_DIGITS "._-");
        if (*at == '\0')
            return 0;
        if (*at != '/')
            break;
    }
    return error_set(err, ERROR_INVALID,
                     "'%s' is not a channel name; use letters, digits, '.', '_' and '-', in parts "
                     "joined by '/' that each begin with a letter or digit",
                     name);
}

/* The table of heads is only an index, so this checks that no signed entry has advanced the channel
 * past the `indexed` head. If one had, the next entry would fork the chain for ever. */
static int check_newest(const struct broker *broker, const char *name, const struct digest *indexed,
                        struct error *err)
{
    int64_t place = INT64_MAX;
    struct digest digest;
    int more;
    while ((more = log_step_back(broker->store, name, &place, &digest, err)) > 0 &&
           !digest_equal(&digest, indexed)) {
        OWNED_ENTRY entry = {0};
        if (broker_read_record(broker, &digest, &entry, err) < 0)
            return -1;
        if (!entry.advanced)
            continue;
        /* A reader holds no lock, so the channel may just have moved. */
        struct digest now = {0};
        if (log_find_head(broker->store, name, &now, err) < 0)
            return -1;
        if (!digest_equal(&now, indexed))
            return 0;
        return error_set(err, ERROR_DAMAGED,
                         "store.db has lost track of '%s', whose head is %s; fork that id", name,
                         entry.self.id);
    }
    return more < 0 ? -1 : 0;
}

static int find_head(const struct broker *broker, const char *name, bool as_record,
                     struct entry *head, struct error *err)
{
    if (!caller_sees_channel(broker, name))
        return 0;
    struct digest digest = {0};
    int found = log_find_head(broker->store, name, &digest, err);
    if (found < 0 || check_newest(broker, name, &digest, err) < 0)
        return -1;
    if (found == 0)
        return 0;
    if ((as_record ? broker_read_record : broker_read)(broker, &digest, head, err) < 0)
        return error_wrap(err, "the head of '%s'", name);
    if (!head->advanced || head->imported || strcmp(head->channel, name) != 0)
        return error_set(err, ERROR_DAMAGED, "'%s' points at %s, which was never its head", name,
                         head->self.id);
    return 1;
}

int channel_head(const struct broker *broker, const char *name, struct entry *head,
                 struct error *err)
{
    return find_head(broker, name, false, head, err);
}

static int no_such_channel(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no channel '%s'; 'outseal channels' lists them", name);
}

static int check_head(const struct placement *place, const struct entry *head, struct error *err)
{
    bool exists = entry_link_is_set(&head->self);
    if (exists && place->rule == CHANNEL_MUST_BE_NEW)
        return error_set(err, ERROR_CONFLICT,
                         "channel '%s' exists already; choose a new name, or move it with "
                         "'outseal reset'",
                         place->channel);
    if (!exists && place->rule == CHANNEL_MUST_EXIST)
        return no_such_channel(place->channel, err);
    if (place->expect && !digest_equal(&place->expect->self.digest, &head->self.digest))
        return error_set(err, ERROR_CONFLICT,
                         "the head of '%s' is %s, not the expected %s; see 'outseal log %s'",
                         place->channel, exists ? head->self.id : "absent", place->expect->self.id,
                         place->channel);
    return 0;
}

/* Returns a descriptor that holds the channel's lock, or -1. */
static int take_lock(const struct broker *broker, const struct placement *place, struct error *err)
{
    if (!broker->reserved_id || !broker->reserved_id->channel_lock)
        return lock_channel(broker, place->channel, place->cancel_fd, err);
    int lock = fcntl(*broker->reserved_id->channel_lock, F_DUPFD_CLOEXEC, 0);
    return lock >= 0 ? lock : error_errno(err, errno, "cannot lock the channel");
}

/* Only a put can bring its change to a session's live outbox. */
static int check_no_session(const struct broker *broker, enum entry_kind kind,
                            const struct placement *place, struct error *err)
{
    if (kind == ENTRY_PUT || place->in_session || !session_registry_has(broker, place->channel))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "'%s' has a live session; run a command in it with 'outseal exec %s', or end "
                     "it first with 'outseal session stop %s'",
                     place->channel, place->channel, place->channel);
}

int channel_begin(const struct broker *broker, enum entry_kind kind, const struct placement *place,
                  struct entry *entry, int *lock, struct error *err)
{
    OWNED_ENTRY head = {0};
    if (place->from && missing_content_check_files(broker, place->from, NULL, err) < 0)
        return -1;
    if (place->channel &&
        (caller_check_channel(broker, place->channel, err) < 0 ||
         (lock && (*lock = take_lock(broker, place, err)) < 0) ||
         find_head(broker, place->channel, place->from, &head, err) < 0 ||
         check_head(place, &head, err) < 0 || check_no_session(broker, kind, place, err) < 0))
        return -1;

    /* A head is never pruned, but without the lock this entry may have stopped being the head. */
    if (!place->from && entry_link_is_set(&head.self) &&
        missing_content_check_files(broker, &head, NULL, err) < 0)
        return -1;

    entry_start(entry, kind, store_origin(broker->store));
    if (broker->reserved_id)
        entry->self = broker->reserved_id->self;
    snprintf(entry->channel, sizeof entry->channel, "%s", place->channel ? place->channel : "");
    const struct entry *parent = place->from ? place->from : &head;
    entry->previous = head.self;
    entry->parent = parent->self;
    entry->parent_state = parent->state;
    if (missing_content_inherit(broker, entry, parent, err) < 0)
        return -1;
    entry->parent_omitted[STATE_HOME] |= place->omits_home && parent->home.present;
    if (kind == ENTRY_RUN && entry->parent_omitted[STATE_ROOT])
        return error_set(err, ERROR_NOT_FOUND,
                         "%s has changes to its image that a bundle left out, so nothing can run "
                         "on it; import a bundle that was made with 'outseal export --with home'",
                         parent->self.id);
    if (entry_link_is_set(&parent->self))
        return 0;
    return tree_save_empty(broker->store, &entry->parent_state, err);
}

int channel_follow_head(const struct broker *broker, struct entry *entry, int *lock,
                        struct error *err)
{
    OWNED_ENTRY placed = {0};
    struct placement place = {.channel = entry->channel[0] ? entry->channel : NULL,
                              .in_session = true};
    if (channel_begin(broker, entry->kind, &place, &placed, lock, err) < 0)
        return -1;
    entry->previous = placed.previous;
    entry->parent = placed.parent;
    entry->parent_state = placed.parent_state;
    entry->home = entry->parent_home = placed.parent_home;
    entry->root = entry->parent_root = placed.parent_root;
    memcpy(entry->parent_omitted, placed.parent_omitted, sizeof entry->parent_omitted);
    return 0;
}

int channel_list(const struct broker *broker, const char *after, entry_visitor *visit,
                 void *context, struct error *err)
{
    char name[CHANNEL_MAX + 1];
    snprintf(name, sizeof name, "%s", after);
    int more;
    while ((more = log_next_channel(broker->store, name, err)) > 0) {
        OWNED_ENTRY head = {0};
        int found = find_head(broker, name, true, &head, err);
        int visited = found > 0 ? visit(context, &head, err) : found;
        if (visited != 0)
            return visited;
    }
    return more;
}

/* Records how far a walk back through the log has got. */
struct history_walk {
    int64_t place;
    struct entry_link expected; /* On a channel, the next entry that advanced must be this entry. */
    bool started;
};

static int report_removed(const struct history_walk *walk, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "%s was removed from its channel", walk->expected.id);
}

static int find_previous(const struct broker *broker, const char *name, int64_t *place,
                         struct digest *digest, struct error *err)
{
    if (!name && caller_prefix(broker))
        return log_step_back_within(broker->store, caller_prefix(broker), place, digest, err);
    return log_step_back(broker->store, name, place, digest, err);
}

/* Fills a zeroed entry with the previous entry, or returns 0 if there is none. The index is not
 * trusted, and a gap in the index counts as damage. */
static int step_back(const struct broker *broker, const char *name, struct history_walk *walk,
                     struct entry *entry, struct error *err)
{
    struct digest digest;
    int64_t from = walk->place;
    int more = find_previous(broker, name, &walk->place, &digest, err);
    if (more >= 0 && !name && !caller_prefix(broker) && (more ? walk->place : -1) != from - 1)
        return error_set(err, ERROR_DAMAGED, "entry %" PRId64 " was removed from the log",
                         from - 1);
    if (more <= 0)
        return more == 0 && entry_link_is_set(&walk->expected) ? report_removed(walk, err) : more;
    if (broker_read_record(broker, &digest, entry, err) < 0)
        return -1;
    if (entry->imported || entry->log_index != (uint64_t)walk->place ||
        (name && strcmp(entry->channel, name) != 0))
        return error_set(err, ERROR_DAMAGED, "%s is filed where it does not belong",
                         entry->self.id);
    if (name && entry->advanced && walk->started && !digest_equal(&digest, &walk->expected.digest))
        return report_removed(walk, err);
    /* An entry that did not advance may have been recorded late, after the channel had moved on. */
    walk->expected = name && entry->advanced ? entry->previous : walk->expected;
    walk->started |= entry->advanced;
    return 1;
}

int channel_history(const struct broker *broker, const char *name, struct log_range *span,
                    entry_visitor *visit, void *context, struct error *err)
{
    if (name && channel_check_name(name, err) < 0)
        return -1;
    if (name && !caller_sees_channel(broker, name))
        return no_such_channel(name, err);
    /* The head is read before the log's size, so that the head lies within that size. */
    OWNED_ENTRY head = {0};
    uint64_t size;
    bool from_end = span->before == 0;
    if ((name && find_head(broker, name, true, &head, err) < 0) ||
        log_size(broker->store, &size, err) < 0)
        return -1;
    struct history_walk walk = {
        .place = (int64_t)(from_end || span->before > size ? size : span->before)};
    span->before = 0;
    int visited = 0;
    for (uint64_t seen = 0; seen < span->most && visited == 0; seen++) {
        OWNED_ENTRY entry = {0};
        bool first = from_end && seen == 0;
        int more = step_back(broker, name, &walk, &entry, err);
        if (more >= 0 && first && entry_link_is_set(&head.self) &&
            (!more || entry.log_index < head.log_index))
            return report_removed(&(struct history_walk){.expected = head.self}, err);
        if (more <= 0)
            return more == 0 && name && first ? no_such_channel(name, err) : more;
        if (caller_sees(broker, &entry) && (visited = visit(context, &entry, err)) < 0)
            return -1;
    }
    int64_t next = walk.place;
    int more = find_previous(broker, name, &next, &(struct digest){0}, err);
    span->before = more > 0 ? (uint64_t)walk.place : 0;
    return more < 0 ? -1 : 0;
}
