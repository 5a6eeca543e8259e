#include "broker/channel/channel.h"

#include <fcntl.h>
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

/* Returns 1 with the last entry that advanced the name, which may be a drop, or returns 0. */
static int find_last(const struct broker *broker, const char *name, bool as_record,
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

/* A channel that was dropped has no head. Its drop then goes to `drop`, unless that is NULL. */
static int find_head(const struct broker *broker, const char *name, bool as_record,
                     struct entry *head, struct entry_link *drop, struct error *err)
{
    int found = find_last(broker, name, as_record, head, err);
    if (found < 0 && keyring_is_revoked_error(err)) {
        /* A drop frees the name, even if its key is no longer trusted. */
        entry_free(head);
        found =
            find_last(broker, name, true, head, &(struct error){0}) > 0 && head->kind == ENTRY_DROP
                ? 1
                : -1;
    }
    if (found > 0 && head->kind == ENTRY_DROP) {
        if (drop)
            *drop = head->self;
        entry_free(head);
        return 0;
    }
    return found;
}

int channel_head_record(const struct broker *broker, const char *name, struct entry *head,
                        struct error *err)
{
    return find_head(broker, name, true, head, NULL, err);
}

int channel_head(const struct broker *broker, const char *name, struct entry *head,
                 struct error *err)
{
    return find_head(broker, name, false, head, NULL, err);
}

int channel_absent(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no channel '%s'; 'outseal channels' lists them", name);
}

static int check_head(enum entry_kind kind, const struct placement *place, const struct entry *head,
                      struct error *err)
{
    bool exists = entry_link_is_set(&head->self);
    if (exists && place->rule == CHANNEL_MUST_BE_NEW)
        return error_set(err, ERROR_CONFLICT,
                         "channel '%s' exists already; choose a new name, or %s", place->channel,
                         kind == ENTRY_RENAME ? "free this one with 'outseal drop'"
                                              : "move it with 'outseal reset'");
    if (!exists && place->rule == CHANNEL_MUST_EXIST)
        return channel_absent(place->channel, err);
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
    struct entry_link drop = {0};
    if (place->from && missing_content_check_files(broker, place->from, NULL, err) < 0)
        return -1;
    if (place->channel &&
        (caller_check_channel(broker, place->channel, err) < 0 ||
         (lock && (*lock = take_lock(broker, place, err)) < 0) ||
         find_head(broker, place->channel, place->from || kind == ENTRY_DROP, &head, &drop, err) <
             0 ||
         check_head(kind, place, &head, err) < 0 || check_no_session(broker, kind, place, err) < 0))
        return -1;

    /* A head is never pruned, but without the lock this entry may have stopped being the head. */
    if (!place->from && kind != ENTRY_DROP && entry_link_is_set(&head.self) &&
        missing_content_check_files(broker, &head, NULL, err) < 0)
        return -1;

    entry_start(entry, kind, store_origin(broker->store));
    if (broker->reserved_id)
        entry->self = broker->reserved_id->self;
    snprintf(entry->channel, sizeof entry->channel, "%s", place->channel ? place->channel : "");
    const struct entry *parent = kind == ENTRY_DROP ? &(struct entry){0} : place->from ?: &head;
    entry->previous = head.self;
    entry->after_drop = drop;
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
    entry->after_drop = placed.after_drop;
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
        int found = channel_head_record(broker, name, &head, err);
        int visited = found > 0 ? visit(context, &head, err) : found;
        if (visited != 0)
            return visited;
    }
    return more;
}
