/* How a request gets a handle on the store, and how it waits.
 *
 * A request that uses the store holds a turn, which counts against its caller's account.
 *
 * Invariants:
 *  - A request holds no turn while it waits for a run, a channel or its own body.
 *  - Every wait here ends if the client hangs up or the token is revoked, and so does long work on
 *    the store.
 *  - A request takes what it needs in this order, so no two requests can wait for each other:
 *    memory for parsing, its entry's id, its channel, a turn, and a large turn. */
#pragma once

#include "broker/http/fair_share.h"
#include "broker/http/name_lock.h"

struct exchange;

/* Returns the request's broker, and takes a turn first if the request has none. A download past the
 * caller's share is refused, and any other request waits. Returns NULL on failure. */
const struct broker *exchange_broker(struct exchange *exchange, struct error *err);
/* Ends the turn. The broker is of no use until exchange_broker is called again. */
void exchange_give_back(struct exchange *exchange);
/* For a brief request that turns out to be long: exchanges its turn for one of `resource`. */
const struct broker *exchange_change_turn(struct exchange *exchange, enum resource resource,
                                          struct error *err);
/* Waits for a large turn as well, which lasts as long as the turn does. It is for an answer whose
 * memory grows with a whole state or lineage, such as a bundle. */
int exchange_take_large_turn(struct exchange *exchange, struct error *err);

/* An interrupt that fails once the client has hung up, or the token has been revoked. */
struct store_interrupt exchange_interrupt(struct exchange *exchange);
/* Returns a descriptor that becomes readable once that interrupt fails, or -1. The exchange owns
 * it. */
int exchange_cancel_fd(struct exchange *exchange, struct error *err);
/* Sleeps for `ms`, and then fails if that interrupt does. */
int exchange_sleep(struct exchange *exchange, int ms, struct error *err);

/* A channel that a request has locked for an edit. Set `lock` to -1, and zero the rest. */
struct channel_hold {
    struct name_lock place;
    int lock;
};

#define OWNED_CHANNEL_HOLD OWNED(channel_hold_release) struct channel_hold

void channel_hold_release(struct channel_hold *hold);
/* Gives up the turn, waits for the channel's lock, and takes a turn again. It refuses a channel
 * that is out of the caller's scope, and a token that was revoked during the wait. */
const struct broker *exchange_wait_for_channel(struct exchange *exchange, const char *channel,
                                               struct channel_hold *hold, struct error *err);
