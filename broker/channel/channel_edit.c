#include "broker/channel/channel_edit.h"

#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/core/caller_scope.h"
#include "broker/core/lock.h"

int channel_edit_prepare(const struct broker *broker, const char *channel, struct lease *lease,
                         struct error *err)
{
    if ((channel && (channel_check_name(channel, err) < 0 ||
                     caller_check_channel(broker, channel, err) < 0)) ||
        log_check_signer(broker->store, err) < 0)
        return -1;
    return lease_begin(broker, lease, err);
}

int channel_edit_commit(const struct broker *broker, struct entry *entry,
                        const struct digest *state, const struct skipped *skipped,
                        struct speculative_tar *speculative_tar, struct error *err)
{
    broker_phase(broker, "signing");
    if (seal_state(broker, entry, state, skipped, speculative_tar, err) < 0)
        return -1;
    return log_append(broker->store, entry, err);
}

static int point_channel(const struct broker *broker, enum entry_kind kind, const char *channel,
                         const char *ref, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    OWNED_FD lock = -1;
    OWNED_ENTRY from = {0};
    struct placement place = {.channel = channel,
                              .rule = kind == ENTRY_FORK ? CHANNEL_MUST_BE_NEW : CHANNEL_MUST_EXIST,
                              .from = &from};
    if (channel_edit_prepare(broker, channel, &lease, err) < 0 ||
        ref_resolve(broker, ref, &from, err) < 0 ||
        channel_begin(broker, kind, &place, entry, &lock, err) < 0)
        return -1;
    entry->request = seal_request(broker, entry);
    entry->advanced = true;
    return channel_edit_commit(broker, entry, &from.state, NULL, NULL, err);
}

int channel_fork(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_FORK, channel, ref, entry, err);
}

int channel_reset(const struct broker *broker, const char *channel, const char *ref,
                  struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_RESET, channel, ref, entry, err);
}

/* A session's command is left to channel_begin, which names the session. */
static int refuse_if_on_channel(void *channel, const struct entry *intent, struct error *err)
{
    if (strcmp(intent->channel, channel) != 0 || session_entry_event(intent) != SESSION_EVENT_NONE)
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "'%s' has a live run; wait for it, or end it with 'outseal cancel %s'",
                     intent->channel, intent->self.id);
}

/* Returns the descriptor of the channel's lock, or -1. */
static int lock_if_idle(const struct broker *broker, const char *channel, const int *cancel_fd,
                        struct error *err)
{
    if (live_runs_visit(broker, refuse_if_on_channel, (char *)channel, err) < 0)
        return -1;
    return lock_channel(broker, channel, cancel_fd, err);
}

/* Fills in an entry that has its parent's state, for a channel that the caller has locked. */
static int describe(const struct broker *broker, enum entry_kind kind,
                    const struct placement *place, struct entry *entry, struct error *err)
{
    if (channel_begin(broker, kind, place, entry, NULL, err) < 0)
        return -1;
    entry->request = seal_request(broker, entry);
    entry->advanced = true;
    return seal_state(broker, entry, &entry->parent_state, NULL, NULL, err);
}

int channel_drop(const struct broker *broker, const char *channel, const int *cancel_fd,
                 struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    struct placement place = {.channel = channel, .rule = CHANNEL_MUST_EXIST};
    if (channel_edit_prepare(broker, channel, &lease, err) < 0)
        return -1;
    OWNED_FD lock = lock_if_idle(broker, channel, cancel_fd, err);
    if (lock < 0 || describe(broker, ENTRY_DROP, &place, entry, err) < 0)
        return -1;
    return log_append(broker->store, entry, err);
}

int channel_rename(const struct broker *broker, const char *old, const char *new,
                   const int *cancel_fd, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    int order = strcmp(old, new);
    if (channel_check_name(new, err) < 0 || caller_check_channel(broker, new, err) < 0 ||
        channel_edit_prepare(broker, old, &lease, err) < 0)
        return -1;
    if (order == 0)
        return error_set(err, ERROR_INVALID, "the two names are the same; give a new one");
    /* Every process takes two locks in the same order, so none can wait for another for ever. */
    OWNED_FD first_lock = lock_if_idle(broker, order < 0 ? old : new, cancel_fd, err);
    OWNED_FD second_lock =
        first_lock < 0 ? -1 : lock_if_idle(broker, order < 0 ? new : old, cancel_fd, err);
    if (second_lock < 0)
        return -1;

    struct broker without_reserved_id = *broker;
    without_reserved_id.reserved_id = NULL;
    OWNED_ENTRY drop = {0};
    OWNED_ENTRY head = {0};
    struct placement old_place = {.channel = old, .rule = CHANNEL_MUST_EXIST};
    struct placement new_place = {.channel = new, .rule = CHANNEL_MUST_BE_NEW, .from = &head};
    if (describe(&without_reserved_id, ENTRY_DROP, &old_place, &drop, err) < 0 ||
        channel_head(broker, old, &head, err) < 0 ||
        describe(broker, ENTRY_RENAME, &new_place, entry, err) < 0)
        return -1;
    entry->previous = head.self;
    value_set(&drop.request, "to", json_string(new));
    value_set(&entry->request, "from", json_string(old));
    return log_append_pair(broker->store, &drop, entry, err);
}
