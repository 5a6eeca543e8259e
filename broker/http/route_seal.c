/* Finishing the seal of a run whose outbox was kept. */
#include "broker/http/exchange.h"
#include "broker/late_seal.h"

int route_seal(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (late_seal(broker, exchange->match.name.data, -1, &entry, err) < 0)
        return -1;
    exchange->made = entry.self;
    return exchange_reply_entry(exchange, broker, &entry, err);
}
