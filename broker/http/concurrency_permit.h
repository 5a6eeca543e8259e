/* Limits how many HTTP requests use the store at once, and lets a request wait without blocking
 * others.
 *
 * A request that uses the store holds a permit, which counts against its caller's share of the
 * server (see caller_quotas.h). There are four kinds:
 *  - A quick permit is for a request that is soon answered.
 *  - A work permit is for slow work, such as changing a channel or verifying an entry. It is never
 *    held while waiting for a client.
 *  - A download permit is held for as long as the client reads.
 *  - A large permit is taken in addition to one of the others. It lets the request use memory that
 *    is not counted against the caller's share of memory for replies (RESOURCE_ANSWER_MEMORY).
 *
 * A request holds no quick or work permit while it waits for a run to end, for a channel's lock, or
 * for its own body to arrive. Every wait here ends if the client hangs up or the token is revoked,
 * and so does long work on the store.
 *
 * To avoid deadlock, a request acquires things in this order: memory for parsing its body, the lock
 * on the id of the entry that it will make, the lock on its channel, a permit, and a large
 * permit. */
#pragma once

#include "broker/http/caller_quotas.h"
#include "broker/http/name_lock.h"

struct exchange;

/* Returns the request's broker, and first takes a permit if the request has none. A download beyond
 * the caller's share is refused, and any other request waits. Returns NULL on failure. */
const struct broker *exchange_broker(struct exchange *exchange, struct error *err);
/* Releases the permits. The broker must not be used until exchange_broker is called again. */
void exchange_release_permit(struct exchange *exchange);
/* Replaces the request's permit with one of the kind `resource`. */
const struct broker *exchange_change_permit(struct exchange *exchange, enum resource resource,
                                            struct error *err);
/* Waits for a large permit, which is released with the other permit. It is for a reply whose memory
 * grows with a whole state or lineage, such as a bundle. */
int exchange_take_large_permit(struct exchange *exchange, struct error *err);

/* Returns an interrupt that fails once the client has hung up or the token has been revoked. */
struct store_interrupt exchange_interrupt(struct exchange *exchange);
/* Returns a descriptor that becomes readable once exchange_interrupt fails, or -1. The exchange
 * owns the descriptor. */
int exchange_cancel_fd(struct exchange *exchange, struct error *err);
/* Sleeps for `ms`, and then fails if exchange_interrupt does. */
int exchange_sleep(struct exchange *exchange, int ms, struct error *err);
/* Releases the permit, sleeps for a moment, and takes the permit again. Returns NULL on failure. */
const struct broker *exchange_pause(struct exchange *exchange, struct error *err);

/* Holds a channel's locks during an edit. Set `lock` to -1, and zero the rest. */
struct locked_channel {
    struct name_lock name_lock;
    int lock;
};

#define OWNED_LOCKED_CHANNEL OWNED(locked_channel_release) struct locked_channel

void locked_channel_release(struct locked_channel *locked);
/* Releases the permit, waits for the channel's lock, and takes a permit again. It refuses a channel
 * that is out of the caller's scope, and a token that was revoked during the wait. */
const struct broker *exchange_wait_for_channel(struct exchange *exchange, const char *channel,
                                               struct locked_channel *locked, struct error *err);
