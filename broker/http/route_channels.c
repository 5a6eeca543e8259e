/* Entries that run nothing: uploads, forks and resets. */
#include <string.h>

#include "artifacts/value.h"
#include "broker/edit.h"
#include "broker/http/exchange.h"
#include "broker/ref.h"

struct edit {
    enum entry_kind kind;
    const char *ref;
    const struct sent *sent;
};

static int make(const struct broker *broker, const char *channel, const struct edit *edit,
                struct entry *entry, struct error *err)
{
    if (edit->kind == ENTRY_PUT)
        return edit_put_sent(broker, channel, edit->sent, entry, err);
    return edit->kind == ENTRY_FORK ? edit_fork(broker, edit->ref, channel, entry, err)
                                    : edit_reset(broker, channel, edit->ref, entry, err);
}

static int make_once(struct exchange *exchange, const struct broker *broker,
                     const struct edit *edit, struct error *err)
{
    OWNED_TICKET ticket = exchange_ticket(exchange, broker);
    OWNED_ENTRY entry = {0};
    struct broker ticketed = *broker;
    ticketed.ticket = &ticket;
    int found = ticket_claim(broker, &ticket, &entry, err);
    if (found < 0 || (!found && make(&ticketed, exchange->match.name.data, edit, &entry, err) < 0))
        return -1;
    exchange->made = entry.self;
    return exchange_reply_entry(exchange, broker, &entry, err);
}

static int check_fork(const json_t *document, struct error *err)
{
    return shape_check(document, (struct field[]){{"from", ref_check, .required = true}, {0}}, err);
}

static int check_reset(const json_t *document, struct error *err)
{
    return shape_check(document, (struct field[]){{"to", ref_check, .required = true}, {0}}, err);
}

int route_fork(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_auto_t *document = NULL;
    if (exchange_read_json(exchange, check_fork, &document, err) < 0)
        return -1;
    return make_once(exchange, broker,
                     &(struct edit){ENTRY_FORK, .ref = value_text(document, "from")}, err);
}

int route_reset(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    json_auto_t *document = NULL;
    if (exchange_read_json(exchange, check_reset, &document, err) < 0)
        return -1;
    return make_once(exchange, broker,
                     &(struct edit){ENTRY_RESET, .ref = value_text(document, "to")}, err);
}

int route_put_file(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_SENT sent = {0};
    struct sent_file *file = sent_add(&sent, exchange->match.path.data, err);
    if (!file)
        return -1;
    file->spooled = &exchange->body;
    file->executable = exchange_switch(exchange, "executable");
    file->keeps_executable = strcmp(exchange_query(exchange, "executable") ?: "", "keep") == 0;
    return make_once(exchange, broker, &(struct edit){ENTRY_PUT, .sent = &sent}, err);
}

int route_put_tar(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct sent sent = {.tar = &exchange->body, exchange->server->settings.max_upload};
    if (exchange->body.size == 0)
        return error_set(err, ERROR_INVALID, "the body is empty; send a tar");
    return make_once(exchange, broker, &(struct edit){ENTRY_PUT, .sent = &sent}, err);
}
