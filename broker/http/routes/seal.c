/* Serves the route that finishes the seal of a run whose outbox was kept. */
#include "broker/http/exchange.h"
#include "broker/run/late_seal.h"

int route_seal(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    /* This route holds its permit while it waits for the channel. So it must not take a work
     * permit, which the edit that holds the channel may be waiting for. */
    broker = exchange_change_permit(exchange, RESOURCE_DOWNLOAD_PERMITS, err);
    int cancel_fd = broker ? exchange_cancel_fd(exchange, err) : -1;
    if (cancel_fd < 0 || exchange_take_large_permit(exchange, err) < 0 ||
        late_seal(broker, exchange->match.name.data, cancel_fd, &entry, err) < 0)
        return -1;
    exchange->made = entry.self;
    return exchange_reply_entry(exchange, broker, &entry, err);
}
