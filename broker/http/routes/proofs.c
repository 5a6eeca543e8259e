/* Serves receipts, bundles, verifications, reports, checkpoints and public keys. */
#include "artifacts/receipt/json_values.h"
#include "broker/admin/keys.h"
#include "broker/http/exchange.h"
#include "broker/provenance/export.h"
#include "broker/report/report.h"
#include "broker/verify/verify_json.h"
#include "broker/view/retrieve.h"

int route_receipt(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (retrieve_receipt(broker, exchange->match.name.data, &text, err) < 0)
        return -1;
    buffer_printf(&text, "\n");
    return reply_text(&exchange->reply, "application/json", &text, err);
}

int route_bundle(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    const char *since = exchange_query(exchange, "since");
    uint64_t size = strtoull(since ?: "", NULL, 10);
    struct export_request request = {.ref = exchange->match.name.data,
                                     .complete = exchange_query_flag(exchange, "complete"),
                                     .since = since ? &size : NULL};
    const char *with = exchange_query(exchange, "with");
    if (with && entry_parts_parse(with, &request.with, err) < 0)
        return -1;
    if (exchange_take_large_permit(exchange, err) < 0)
        return -1;
    OWNED_EXPORT result = {0};
    reply_begin_download(&exchange->reply, "application/x-tar", REPLY_UNSIZED);
    return export_bundle(broker, &request, exchange->out, &result, err);
}

int route_verification(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_BUFFER wanted = {0};
    if (exchange_query(exchange, "require"))
        buffer_append_item(&wanted, exchange_query(exchange, "require"));
    json_t *verdict;
    if (findings_check(broker, exchange->match.name.data, &wanted,
                       exchange_query_flag(exchange, "history"), &verdict, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200, verdict, err);
}

int route_report(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    if (exchange_take_large_permit(exchange, err) < 0)
        return -1;
    reply_begin(&exchange->reply, 200, "text/html; charset=utf-8", REPLY_UNSIZED);
    return report_write(broker, exchange->match.name.data, NULL, exchange->out, err) < 0 ? -1 : 0;
}

int route_checkpoint(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_LOG_MERKLE log_merkle = {0};
    OWNED_BUFFER note = {0};
    struct checkpoint made;
    if (log_merkle_sign(broker, &log_merkle, &made, &note, err) < 0)
        return -1;
    return reply_json(&exchange->reply, 200, log_merkle_describe(&made, &note), err);
}

int route_key(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_auto_t *key = NULL;
    OWNED_BUFFER all = {0};
    if (keys_describe_own(broker, true, &key, &all, err) < 0)
        return -1;
    value_set(&key, "all", json_string(buffer_text(&all)));
    return reply_json(&exchange->reply, 200, TAKE(key), err);
}
