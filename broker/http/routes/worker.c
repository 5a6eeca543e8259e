/* Serves the requests of a cluster's workers, which broker/cluster/protocol.h describes. These
 * routes are not part of the public API. */

#include "broker/cluster/worker_slot.h"
#include "broker/http/exchange.h"

#define BYTES "application/octet-stream"

int route_claim(struct exchange *exchange, const struct broker *none, struct error *err)
{
    OWNED_BUFFER pod = {0};
    if (exchange_read_body(exchange, &pod, err) < 0 ||
        worker_slot_claim(exchange->worker_slot, buffer_text(&pod), err) < 0)
        return -1;
    return reply_text(&exchange->reply, BYTES,
                      &worker_slot_setup(exchange->worker_slot)->assignment, err);
}

/* This route takes no permit, so that callers cannot starve a run. */
int route_transfer_set(struct exchange *exchange, const struct broker *none, struct error *err)
{
    OWNED_POOLED_BROKER pooled = {0};
    OWNED(pack_writer_free) struct pack_writer writer = {0};
    if (worker_slot_check_admitted(exchange->worker_slot, err) < 0 ||
        store_pool_acquire(exchange->server->service.handles, NULL, &pooled, err) < 0)
        return -1;
    reply_begin_download(&exchange->reply, "application/x-tar", REPLY_UNSIZED);
    if (pack_writer_open(&writer, exchange->out, err) == 0 &&
        transfer_set_pack(&worker_slot_setup(exchange->worker_slot)->transfer_set,
                          pooled.broker.store, NULL, &writer, err) == 0)
        return pack_writer_finish(&writer, err);
    if (err->kind == ERROR_DAMAGED)
        worker_slot_fail(exchange->worker_slot, err);
    return -1;
}

int route_update(struct exchange *exchange, const struct broker *none, struct error *err)
{
    OWNED_BUFFER body = {0};
    OWNED_WORKER_UPDATE update = {0};
    if (exchange_read_body(exchange, &body, err) < 0 ||
        worker_update_decode(&body, &update, err) < 0)
        return -1;
    int cancelled = worker_slot_take_update(exchange->worker_slot, &update, err);
    if (cancelled < 0)
        return -1;
    exchange->unlogged = true;
    buffer_truncate(&body, 0);
    buffer_append_number(&body, (uint64_t)cancelled, 1);
    return reply_text(&exchange->reply, BYTES, &body, err);
}

int route_result(struct exchange *exchange, const struct broker *none, struct error *err)
{
    struct digest account;
    if (!digest_parse(exchange->match.path.data, &account))
        return error_set(err, ERROR_INVALID, "a result is named by the digest of its account");
    if (worker_slot_deliver(exchange->worker_slot, &exchange->spool.file, &account, err) < 0)
        return -1;
    return reply_text(&exchange->reply, BYTES, &(struct buffer){0}, err);
}
