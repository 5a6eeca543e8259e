/* Serves the routes that change a channel without running anything: uploads, forks and resets. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/put_fork_reset.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/service/request_once.h"

struct channel_edit {
    enum entry_kind kind;
    const char *ref;
    const struct uploaded *sent;
};

static int make(const struct broker *broker, const char *channel, const struct channel_edit *edit,
                struct entry *entry, struct error *err)
{
    if (edit->kind == ENTRY_PUT)
        return edit_put_uploaded(broker, channel, edit->sent, entry, err);
    return edit->kind == ENTRY_FORK ? edit_fork(broker, edit->ref, channel, entry, err)
                                    : edit_reset(broker, channel, edit->ref, entry, err);
}

static int make_with_channel_lock(struct exchange *exchange, struct reserved_id reserved_id,
                                  struct channel_edit edit, struct entry *entry, struct error *err)
{
    const char *channel = exchange->match.name.data;
    const struct broker *broker = exchange_broker(exchange, err);
    /* A REF means what it meant when the request came, however long the channel stays busy. */
    OWNED_ENTRY from = {0};
    if (!broker || (edit.ref && ref_resolve(broker, edit.ref, &from, err) < 0))
        return -1;
    edit.ref = from.self.id;

    OWNED_LOCKED_CHANNEL locked = {.lock = -1};
    if (channel && !(broker = exchange_wait_for_channel(exchange, channel, &locked, err)))
        return -1;
    reserved_id.channel_lock = channel ? &locked.lock : NULL;
    struct broker with_id = *broker;
    with_id.reserved_id = &reserved_id;
    return make(&with_id, channel, &edit, entry, err);
}

static int make_once(struct exchange *exchange, const struct broker *broker,
                     const struct channel_edit *edit, struct error *err)
{
    OWNED_RESERVED_ID reserved_id = exchange_reserved_id(exchange, broker);
    OWNED_NAME_LOCK name_lock = {0};
    OWNED_ENTRY entry = {0};
    int found = exchange_claim_reserved_id(exchange, &reserved_id, &name_lock, &entry, err);
    if (found < 0 ||
        (!found && make_with_channel_lock(exchange, reserved_id, *edit, &entry, err) < 0))
        return -1;
    reserved_id_release(&reserved_id);
    exchange->made = entry.self;
    broker = exchange_broker(exchange, err);
    return broker ? exchange_reply_entry(exchange, broker, &entry, err) : -1;
}

static int check_fork(const json_t *document, struct error *err)
{
    return json_validate_check(
        document, (struct json_field[]){{"from", ref_check, .required = true}, {0}}, err);
}

static int check_reset(const json_t *document, struct error *err)
{
    return json_validate_check(
        document, (struct json_field[]){{"to", ref_check, .required = true}, {0}}, err);
}

static int fork_or_reset(struct exchange *exchange, const struct broker *broker,
                         enum entry_kind kind, struct error *err)
{
    bool forks = kind == ENTRY_FORK;
    json_auto_t *document = NULL;
    if (exchange_read_json(exchange, forks ? check_fork : check_reset, &document, err) < 0)
        return -1;
    /* The document is now known to hold one short REF. */
    claim_release(&exchange->parse_memory);
    struct channel_edit edit = {.kind = kind, .ref = value_text(document, forks ? "from" : "to")};
    return make_once(exchange, broker, &edit, err);
}

int route_fork(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return fork_or_reset(exchange, broker, ENTRY_FORK, err);
}

int route_reset(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return fork_or_reset(exchange, broker, ENTRY_RESET, err);
}

int route_put_file(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_UPLOADED sent = {0};
    struct uploaded_file *file = uploaded_add(&sent, exchange->match.path.data, err);
    if (!file)
        return -1;
    file->spooled = &exchange->body;
    file->executable = exchange_query_flag(exchange, "executable");
    file->keeps_executable = strcmp(exchange_query(exchange, "executable") ?: "", "keep") == 0;
    return make_once(exchange, broker, &(struct channel_edit){.kind = ENTRY_PUT, .sent = &sent},
                     err);
}

int route_put_tar(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct uploaded sent = {.tar = &exchange->body, exchange->server->settings.max_upload};
    if (exchange->body.size == 0)
        return error_set(err, ERROR_INVALID, "the body is empty; send a tar");
    return make_once(exchange, broker, &(struct channel_edit){.kind = ENTRY_PUT, .sent = &sent},
                     err);
}
