/* Serves the routes that start, show, cancel and list runs, and the route that finishes the
 * seal of a run whose outbox was kept. */
#include "artifacts/receipt/json_values.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/ref.h"
#include "broker/cluster/job_runner.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"
#include "broker/run/late_seal.h"
#include "broker/run/recovery.h"
#include "broker/view/describe.h"

static int reply_logged(struct exchange *exchange, const char *ref, struct error *err)
{
    OWNED_ENTRY entry = {0};
    const struct broker *broker = exchange_broker(exchange, err);
    if (!broker || ref_resolve(broker, ref, &entry, err) < 0)
        return -1;
    return exchange_reply_entry(exchange, broker, &entry, err);
}

/* Returns 1 once the run, which is another process's, is live no longer. Returns 0 after a reply
 * that describes it. */
static int await_other_run(struct exchange *exchange, const struct broker *broker, const char *id,
                           bool waits, struct error *err)
{
    for (bool was_live = false;; was_live = true) {
        OWNED_ENTRY intent = {0};
        json_auto_t *description = NULL;
        int is_live = live_runs_find(broker, id, &intent, err);
        if (is_live == 0 && was_live)
            recovery_if_dead(broker, id);
        if (is_live <= 0)
            return is_live < 0 ? -1 : 1;
        if (!waits)
            return describe_live_run(broker, &intent, &description, err)
                       ?: reply_json(&exchange->reply, 200, TAKE(description), err);
        if (!(broker = exchange_pause(exchange, err)))
            return -1;
    }
}

/* A run's starting time is in its intent, which a run that waits in the queue may not have yet. */
static int add_start_time(const struct broker *broker, const char *id, json_t **description,
                          struct error *err)
{
    OWNED_ENTRY intent = {0};
    int is_live = live_runs_find(broker, id, &intent, err);
    if (is_live > 0)
        value_set(description, "started", json_string(intent.started.text));
    return is_live < 0 ? -1 : 0;
}

/* `pending` is the status for a run that has not ended. */
static int reply_queued_run(struct exchange *exchange, struct queued_run *queued_run, bool waits,
                            unsigned pending, struct error *err)
{
    struct store_interrupt interrupt = exchange_interrupt(exchange);
    exchange_release_permit(exchange);
    if (queued_run_await(queued_run, waits ? QUEUED_RUN_DONE : QUEUED_RUN_QUEUED, interrupt, err) <
        0)
        return -1;
    const struct broker *broker = exchange_change_permit(exchange, RESOURCE_QUICK_PERMITS, err);
    if (!broker)
        return -1;
    json_auto_t *description = queued_run_describe(queued_run);
    /* A 202 does not read the intent back, since that would slow every start. */
    if (json_is_object(description) && pending == 200 &&
        add_start_time(broker, queued_run_id(queued_run), &description, err) < 0)
        return -1;
    if (!json_is_null(description))
        return reply_json(&exchange->reply, pending, TAKE(description), err);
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
    bool waits = exchange_query_flag(exchange, "wait");
    if (queued_run)
        return reply_queued_run(exchange, queued_run, waits, 200, err);
    int has_ended = await_other_run(exchange, broker, ref, waits, err);
    return has_ended > 0 ? reply_logged(exchange, ref, err) : has_ended;
}

int route_cancel(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *ref = exchange->match.name.data;
    OWNED_QUEUED_RUN *queued_run = pending_runs_find(exchange->server->pending_runs, broker, ref);
    if (queued_run) {
        queued_run_cancel(queued_run);
        return reply_queued_run(exchange, queued_run, true, 200, err);
    }
    if (live_runs_ask_to_cancel(broker, ref, err) < 0 ||
        await_other_run(exchange, broker, ref, true, err) < 0)
        return -1;
    return reply_logged(exchange, ref, err);
}

int route_queue(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    bool with_argv = exchange_query_flag(exchange, "argv");
    json_auto_t *items = NULL;
    json_auto_t *own = pending_runs_describe(exchange->server->pending_runs, broker, with_argv);
    json_auto_t *listed = json_object();
    if (describe_live_runs(broker, &items, err) < 0)
        return -1;
    /* A run of this server has an intent once it has started, or once its id has been given out. */
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        value_set(&listed, value_text(item, "id"), json_incref(item));
        if (!with_argv)
            json_object_del(item, "argv");
    }
    for (size_t i = 0; i < json_array_size(own); i++) {
        json_t *item = json_array_get(own, i);
        const char *id = value_text(item, "id");
        if (json_object_get(listed, id))
            json_object_set(item, "started",
                            json_object_get(json_object_get(listed, id), "started"));
        json_object_del(listed, id);
        value_push(&all, json_incref(item));
    }
    const char *id;
    json_t *other;
    json_object_foreach (listed, id, other)
        value_push(&all, json_incref(other));
    if (!own || !listed)
        json_decref(TAKE(all));
    return reply_json(&exchange->reply, 200, json_pack("{so sn}", "items", all, "next"), err);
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
