/* Finishing the seal of a run whose outbox was kept. */
#include "broker/cluster/late_seal.h"
#include "broker/http/exchange.h"

int route_seal(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    /* It waits for the channel with its turn in hand. So that must not be a work turn, which the
     * edit that holds the channel may be waiting for. */
    broker = exchange_change_turn(exchange, RESOURCE_DOWNLOADS, err);
    int cancel_fd = broker ? exchange_cancel_fd(exchange, err) : -1;
    if (cancel_fd < 0 || exchange_take_large_turn(exchange, err) < 0 ||
        late_seal(broker, exchange->match.name.data, cancel_fd, &entry, err) < 0)
        return -1;
    exchange->made = entry.self;
    return exchange_reply_entry(exchange, broker, &entry, err);
}
