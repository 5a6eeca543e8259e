/* Serves the routes that change a channel without running anything: uploads, forks, resets, merges,
 * drops and renames. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/channel.h"
#include "broker/channel/channel_edit.h"
#include "broker/channel/merge.h"
#include "broker/channel/put.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/run/recovery.h"
#include "broker/service/request_once.h"
#include "broker/view/describe.h"

struct channel_edit {
    enum entry_kind kind;
    const char *ref;
    const char *new_name;
    const struct uploaded *sent;
    const struct put_options *options;
    struct skipped *conflicts;
};

static int make(const struct broker *broker, const char *channel, const struct channel_edit *edit,
                struct entry *entry, struct error *err)
{
    if (edit->kind == ENTRY_PUT)
        return put_uploaded(broker, channel, edit->sent, edit->options, entry, err);
    if (edit->kind == ENTRY_MERGE)
        return merge_into_channel(broker, edit->ref, channel, entry, edit->conflicts, err);
    return edit->kind == ENTRY_FORK ? channel_fork(broker, edit->ref, channel, entry, err)
                                    : channel_reset(broker, channel, edit->ref, entry, err);
}

/* These two lock their channels themselves, and hold a permit while they wait. So it must not be a
 * work permit, which the edit that holds the channel may be waiting for. */
static int drop_or_rename(struct exchange *exchange, const struct reserved_id *reserved_id,
                          const struct channel_edit *edit, struct entry *entry, struct error *err)
{
    const char *channel = exchange->match.name.data;
    const struct broker *broker = exchange_change_permit(exchange, RESOURCE_DOWNLOAD_PERMITS, err);
    int cancel_fd = broker ? exchange_cancel_fd(exchange, err) : -1;
    if (cancel_fd < 0)
        return -1;
    /* A run whose process has died must be logged in the history that it began in. */
    recovery_run(broker);
    struct broker with_id = *broker;
    with_id.reserved_id = reserved_id;
    return edit->kind == ENTRY_DROP
               ? channel_drop(&with_id, channel, &cancel_fd, entry, err)
               : channel_rename(&with_id, channel, edit->new_name, &cancel_fd, entry, err);
}

static int make_with_channel_lock(struct exchange *exchange, struct reserved_id reserved_id,
                                  struct channel_edit edit, struct entry *entry, struct error *err)
{
    if (edit.kind == ENTRY_DROP || edit.kind == ENTRY_RENAME)
        return drop_or_rename(exchange, &reserved_id, &edit, entry, err);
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

static int check_from(const json_t *document, struct error *err)
{
    return json_validate_check(
        document, (struct json_field[]){{"from", ref_check, .required = true}, {0}}, err);
}

static int check_reset(const json_t *document, struct error *err)
{
    return json_validate_check(
        document, (struct json_field[]){{"to", ref_check, .required = true}, {0}}, err);
}

static int check_drop(const json_t *document, struct error *err)
{
    return json_validate_check(document, (struct json_field[]){{0}}, err);
}

static int check_rename(const json_t *document, struct error *err)
{
    return json_validate_check(
        document, (struct json_field[]){{"to", channel_check_name, .required = true}, {0}}, err);
}

/* Serves an edit whose request is a JSON document with at most one name in it. */
static int edit_by_document(struct exchange *exchange, const struct broker *broker,
                            enum entry_kind kind, int (*check)(const json_t *, struct error *),
                            struct error *err)
{
    json_auto_t *document = NULL;
    OWNED_SKIPPED conflicts = {0};
    if ((kind != ENTRY_DROP || exchange->body.size > 0) &&
        exchange_read_json(exchange, check, &document, err) < 0)
        return -1;
    claim_release(&exchange->parse_memory);
    const char *name =
        json_string_value(json_object_get(document, "from") ?: json_object_get(document, "to"));
    struct channel_edit edit = {.kind = kind,
                                .ref = kind == ENTRY_RENAME ? NULL : name,
                                .new_name = name,
                                .conflicts = &conflicts};
    int result = make_once(exchange, broker, &edit, err);
    if (conflicts.count == 0)
        return result;
    json_t *paths = describe_paths(&conflicts);
    while (json_array_size(paths) > DESCRIBE_MAX_ITEMS)
        json_array_remove(paths, json_array_size(paths) - 1);
    reply_problem_with(&exchange->reply, 0, err, "conflicts", paths);
    return 0;
}

int route_fork(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return edit_by_document(exchange, broker, ENTRY_FORK, check_from, err);
}

int route_reset(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return edit_by_document(exchange, broker, ENTRY_RESET, check_reset, err);
}

int route_merge(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return edit_by_document(exchange, broker, ENTRY_MERGE, check_from, err);
}

int route_drop(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return edit_by_document(exchange, broker, ENTRY_DROP, check_drop, err);
}

int route_rename(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    return edit_by_document(exchange, broker, ENTRY_RENAME, check_rename, err);
}

static int put(struct exchange *exchange, const struct broker *broker, const struct uploaded *sent,
               struct error *err)
{
    OWNED_BUFFER labels = {0};
    OWNED_BUFFER excluded = {0};
    OWNED_BUFFER within = {0};
    struct put_options options = {.to = exchange_query(exchange, "to"),
                                  .excluded = &excluded,
                                  .labels = &labels,
                                  .takes_all = exchange_query_flag(exchange, "all"),
                                  .deletes = exchange_query_flag(exchange, "delete"),
                                  .deletes_within = &within};
    if (route_match_query_list(&exchange->match, "label", &labels, err) < 0 ||
        route_match_query_list(&exchange->match, "exclude", &excluded, err) < 0 ||
        route_match_query_list(&exchange->match, "within", &within, err) < 0)
        return -1;
    if (!options.deletes && (excluded.size > 0 || within.size > 0 || options.takes_all))
        return error_set(
            err, ERROR_INVALID,
            "within, exclude and all say only what delete=true removes; leave unwanted "
            "files out of the tar");
    struct channel_edit edit = {.kind = ENTRY_PUT, .sent = sent, .options = &options};
    return make_once(exchange, broker, &edit, err);
}

int route_put_file(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_UPLOADED sent = {0};
    struct uploaded_file *file = uploaded_add(&sent, exchange->match.path.data, err);
    if (!file)
        return -1;
    file->spooled = &exchange->body;
    file->executable = exchange_query_flag(exchange, "executable");
    file->keeps_mode = strcmp(exchange_query(exchange, "executable") ?: "", "keep") == 0;
    return put(exchange, broker, &sent, err);
}

int route_put_tar(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct uploaded sent = {.tar = &exchange->body, exchange->server->settings.max_upload};
    if (exchange->body.size == 0)
        return error_set(err, ERROR_INVALID, "the body is empty; send a tar");
    return put(exchange, broker, &sent, err);
}
