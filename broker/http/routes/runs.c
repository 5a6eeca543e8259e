/* Serves the routes that start, show, cancel and list queued runs, and the route that finishes the
 * seal of a run whose outbox was kept. */
#include "broker/channel/ref.h"
#include "broker/cluster/job_runner.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"
#include "broker/run/late_seal.h"

static int reply_logged(struct exchange *exchange, const char *ref, struct error *err)
{
    OWNED_ENTRY entry = {0};
    const struct broker *broker = exchange_broker(exchange, err);
    if (!broker || ref_resolve(broker, ref, &entry, err) < 0)
        return -1;
    return exchange_reply_entry(exchange, broker, &entry, err);
}

/* `pending` is the status for a run that has not ended. */
static int reply_queued_run(struct exchange *exchange, struct queued_run *queued_run, bool waits,
                            unsigned pending, struct error *err)
{
    struct store_interrupt interrupt = exchange_interrupt(exchange);
    exchange_release_permit(exchange);
    if (queued_run_await(queued_run, waits ? QUEUED_RUN_DONE : QUEUED_RUN_QUEUED, interrupt, err) <
            0 ||
        !exchange_change_permit(exchange, RESOURCE_QUICK_PERMITS, err))
        return -1;
    json_t *description = queued_run_describe(queued_run);
    if (!json_is_null(description))
        return reply_json(&exchange->reply, pending, description, err);
    return queued_run_await(queued_run, QUEUED_RUN_DONE, interrupt, err) < 0
               ? -1
               : reply_logged(exchange, queued_run_id(queued_run), err);
}

/* The files of a run that does not wait are stored before its 202, which needs a work permit. */
static int choose_permit(struct exchange *exchange, const json_t *document,
                         const struct broker **broker, struct error *err)
{
    if (!json_is_false(json_object_get(document, "wait")) ||
        (exchange->body.fd < 0 && json_object_size(json_object_get(document, "files")) == 0))
        return 0;
    *broker = exchange_change_permit(exchange, RESOURCE_WORK_PERMITS, err);
    return *broker ? 0 : -1;
}

int route_run(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_auto_t *document = NULL;
    OWNED_QUEUED_RUN *queued_run = NULL;
    struct reserved_id reserved_id = exchange_reserved_id(exchange, broker);
    if (exchange_read_json(exchange, parsed_request_check_shape, &document, err) < 0 ||
        choose_permit(exchange, document, &broker, err) < 0)
        return -1;
    /* From here on a run does not depend on its connection, since a retry may be waiting for it. */
    store_set_interrupt(broker->store, (struct store_interrupt){0});
    if (pending_runs_submit(exchange->server->pending_runs, broker, exchange->account, &reserved_id,
                            document, &queued_run, err) < 0)
        return -1;
    bool waits = !json_is_false(json_object_get(document, "wait"));
    json_decref(TAKE(document));
    claim_release(&exchange->parse_memory);
    if (reply_queued_run(exchange, queued_run, waits, 202, err) < 0)
        return -1;
    /* The status does not depend on how soon the run ended, so a caller has only one to expect. */
    exchange->reply.status = waits ? 200 : 202;
    exchange->made = reserved_id.self;
    reply_header(&exchange->reply, "Location", "/v1/runs/%s", reserved_id.self.id);
    return 0;
}

int route_show(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *ref = exchange->match.name.data;
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    return queued_run ? reply_queued_run(exchange, queued_run,
                                         exchange_query_flag(exchange, "wait"), 200, err)
                      : reply_logged(exchange, ref, err);
}

int route_cancel(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *ref = exchange->match.name.data;
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    if (!queued_run)
        return reply_logged(exchange, ref, err);
    queued_run_cancel(queued_run);
    return reply_queued_run(exchange, queued_run, true, 200, err);
}

int route_queue(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_t *items = pending_runs_describe(exchange->server->pending_runs, broker);
    return reply_json(&exchange->reply, 200, json_pack("{so sn}", "items", items, "next"), err);
}

int route_seal(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY entry = {0};
    /* This route holds its permit while it waits for the channel. So it must not take a work
     * permit, which the edit that holds the channel may be waiting for. */
    broker = exchange_change_permit(exchange, RESOURCE_DOWNLOAD_PERMITS, err);
    int cancel_fd = broker ? exchange_cancel_fd(exchange, err) : -1;
    if (cancel_fd < 0 || exchange_take_large_permit(exchange, err) < 0 ||
        late_seal(broker, &site_cluster, exchange->match.name.data, cancel_fd, &entry, err) < 0)
        return -1;
    exchange->made = entry.self;
    return exchange_reply_entry(exchange, broker, &entry, err);
}
