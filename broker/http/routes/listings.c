/* Serves the listings, one page at a time. A page is {"items": [...], "next": CURSOR or null}. */
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/grants/history.h"
#include "broker/http/exchange.h"
#include "broker/view/describe.h"
#include "broker/view/retrieve.h"

enum {
    PAGE_BYTES = 4 * 1024 * 1024,
    /* At most this many entries are read for one page, so a page may be shorter than was asked. */
    PAGE_MAX_SCANNED = 2000,
};

struct page {
    const struct broker *broker;
    /* A listing of entries makes each item with this function. */
    int (*describe)(const struct broker *, const struct entry *, json_t **, struct error *);
    json_t *items;
    uint64_t limit;
    size_t bytes;
    uint64_t cursor;
    uint64_t seen; /* This counts items for a listing whose cursor is a count. */
};

#define OWNED_PAGE OWNED(page_free) struct page

static void page_free(struct page *page)
{
    json_decref(page->items);
}

static struct page page_new(const struct exchange *exchange, const struct broker *broker)
{
    const char *limit = exchange_query(exchange, "limit");
    return (struct page){.broker = broker,
                         .items = json_array(),
                         .limit = limit ? strtoull(limit, NULL, 10) : PAGE_DEFAULT,
                         .cursor = strtoull(exchange_query(exchange, "cursor") ?: "", NULL, 10)};
}

static bool is_full(const struct page *page)
{
    return json_array_size(page->items) >= page->limit || page->bytes >= PAGE_BYTES;
}

/* Takes over the reference to `item`. */
static int add(struct page *page, json_t *item, struct error *err)
{
    page->bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
    value_push(&page->items, item);
    return page->items ? 0 : error_memory(err);
}

/* Takes over the reference to `next`. */
static int send_page(struct exchange *exchange, struct page *page, json_t *next, struct error *err)
{
    return reply_json(&exchange->reply, 200,
                      json_pack("{sO so}", "items", page->items, "next", next), err);
}

static json_t *number_or_null(uint64_t number)
{
    return number > 0 ? json_string(units_count(number).text) : json_null();
}

static int add_channel(void *page, const struct entry *head, struct error *err)
{
    return is_full(page) ? VISIT_STOP : add(page, describe_channel(head), err);
}

int route_channels(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_PAGE page = page_new(exchange, broker);
    int more =
        channel_list(broker, exchange_query(exchange, "cursor") ?: "", add_channel, &page, err);
    if (more < 0)
        return -1;
    const json_t *last = json_array_get(page.items, json_array_size(page.items) - 1);
    return send_page(exchange, &page, value_or_null(more ? value_text(last, "name") : ""), err);
}

static int add_entry(void *context, const struct entry *entry, struct error *err)
{
    struct page *page = context;
    json_auto_t *row = NULL;
    if (page->describe(page->broker, entry, &row, err) < 0 || add(page, TAKE(row), err) < 0)
        return -1;
    return is_full(page) ? VISIT_STOP : 0;
}

int route_history(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_PAGE page = page_new(exchange, broker);
    OWNED_BUFFER labels = {0};
    const char *since = exchange_query(exchange, "since");
    struct log_filter filter = {.labels = &labels,
                                .status = exchange_query(exchange, "status"),
                                .kind = exchange_query(exchange, "kind"),
                                .digest = exchange_query(exchange, "digest"),
                                .text = exchange_query(exchange, "grep")};
    struct log_range span = {.most = PAGE_MAX_SCANNED, .before = page.cursor, .filter = &filter};
    if (since && clock_parse(since, &filter.since, err) < 0)
        return error_wrap(err, "since");
    /* A filter may have to pass over the whole log to fill one page. */
    if (route_match_query_list(&exchange->match, "label", &labels, err) < 0 ||
        (log_filter_is_set(&filter) &&
         !(page.broker = broker = exchange_change_permit(exchange, RESOURCE_WORK_PERMITS, err))))
        return -1;
    page.describe = describe_summary;
    if (channel_history(broker, exchange->match.name.data, &span, add_entry, &page, err) < 0)
        return -1;
    return send_page(exchange, &page, number_or_null(span.before), err);
}

int route_grants(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_PAGE page = page_new(exchange, broker);
    struct log_range span = {.most = PAGE_MAX_SCANNED, .before = page.cursor};
    struct timestamp moment = {0};
    const char *since = exchange_query(exchange, "since");
    if (since && clock_parse(since, &moment, err) < 0)
        return error_wrap(err, "since");
    page.describe = describe_granted;
    if (grant_history_visit(broker, exchange_query(exchange, "of"), &moment, &span, add_entry,
                            &page, err) < 0)
        return -1;
    return send_page(exchange, &page, number_or_null(span.before), err);
}

/* Sends a page of files or changes. It names its entry, so that the next page is of the same
 * state. */
static int send_counted(struct exchange *exchange, struct page *page, const struct entry *entry,
                        int more, struct error *err)
{
    if (more < 0)
        return -1;
    uint64_t next = more ? page->cursor + json_array_size(page->items) : 0;
    return reply_json(&exchange->reply, 200,
                      json_pack("{ss sO so}", "id", entry->self.id, "items", page->items, "next",
                                number_or_null(next)),
                      err);
}

static int add_file(void *context, const char *path, const struct tree_entry *entry,
                    struct error *err)
{
    struct page *page = context;
    if (page->seen++ < page->cursor)
        return 0;
    return is_full(page) ? VISIT_STOP : add(page, describe_file(path, entry), err);
}

int route_tree(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_PAGE page = page_new(exchange, broker);
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER where = {0};
    enum state_tree tree;
    if (state_tree_parse(exchange_query(exchange, "tree"), &tree, err) < 0 ||
        ref_resolve(broker, exchange->match.name.data, &entry, err) < 0)
        return -1;
    buffer_printf(&where, "%s:%s", entry.self.id, exchange_query(exchange, "path") ?: "");
    return send_counted(exchange, &page, &entry,
                        retrieve_listing(broker, buffer_text(&where), tree, add_file, &page, err),
                        err);
}

static int add_change(void *context, const struct change *change, struct error *err)
{
    struct page *page = context;
    if (page->seen++ < page->cursor)
        return 0;
    return is_full(page) ? DIFF_STOP : add(page, describe_change(change), err);
}

int route_changes(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_PAGE page = page_new(exchange, broker);
    OWNED_ENTRY entry = {0};
    enum state_tree tree;
    if (state_tree_parse(exchange_query(exchange, "tree"), &tree, err) < 0 ||
        ref_resolve(broker, exchange->match.name.data, &entry, err) < 0)
        return -1;
    int more = retrieve_changes(broker, exchange_query(exchange, "since"), entry.self.id, tree,
                                add_change, &page, err);
    return send_counted(exchange, &page, &entry, more, err);
}
