/* Only the ids are taken from a server's listing. Each row is then made from its own receipt. */
#include <string.h>

#include "artifacts/value.h"
#include "broker/remote/link.h"

struct listing {
    const struct broker *broker;
    struct buffer target; /* ends in a query */
    const char *id_field;
    const char *channel; /* optional: every entry must be on it */
    bool with_network;
    uint64_t most;
    entry_visitor *visit;
    void *context;
};

static void listing_free(struct listing *listing)
{
    buffer_free(&listing->target);
}

static int visit_row(const struct listing *listing, const json_t *row, struct error *err)
{
    struct remote *remote = listing->broker->remote;
    const char *id = value_text(row, listing->id_field);
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER text = {0};
    OWNED_BUFFER target = {0};
    if (!entry_id_is_valid(id))
        return link_lied("a listing is malformed", err);
    if (link_fetch_entry(remote, id, &entry, &text, err) < 0)
        return -1;
    if (listing->channel && strcmp(entry.channel, listing->channel) != 0)
        return link_lied("it lists an entry of another channel", err);
    if (strcmp(listing->id_field, "head") == 0 && !entry.advanced)
        return link_lied("it lists a head that never was one", err);
    bool spilled = json_is_object(json_object_get(entry.request, "argv"));
    buffer_printf(&target, "/v1/runs/%s/excerpt?part=summary", id);
    if ((spilled || (listing->with_network && entry.network)) &&
        link_bring(remote, &target, err) < 0)
        return -1;
    return listing->visit(listing->context, &entry, err);
}

static int visit_pages(struct listing *listing, struct error *err)
{
    size_t stem = listing->target.size;
    while (listing->most > 0) {
        json_auto_t *page = NULL;
        if (link_get_json(listing->broker->remote, &listing->target, &page, err) < 0)
            return -1;
        const json_t *rows = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(rows) && listing->most > 0; i++, listing->most--)
            if (visit_row(listing, json_array_get(rows, i), err) < 0)
                return -1;
        if (!value_text(page, "next")[0])
            break;
        buffer_truncate(&listing->target, stem);
        link_append(&listing->target, "&cursor=", value_text(page, "next"));
    }
    return 0;
}

int remote_channels(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err)
{
    OWNED(listing_free)
    struct listing listing = {broker, .id_field = "head", .most = UINT64_MAX, visit, context};
    buffer_printf(&listing.target, "/v1/channels?limit=100");
    return visit_pages(&listing, err);
}

int remote_history(const struct broker *broker, const char *name, struct span *span,
                   entry_visitor *visit, void *context, struct error *err)
{
    OWNED(listing_free)
    struct listing listing = {broker, .id_field = "id", name, .most = span->most, visit, context};
    if (name && channel_check_name(name, err) < 0)
        return -1;
    link_append(&listing.target, name ? "/v1/channels/" : "/v1/runs", name ?: "");
    buffer_printf(&listing.target, "%s?limit=100", name ? "/history" : "");
    return visit_pages(&listing, err);
}

int remote_grants(const struct broker *broker, const char *what, const struct timestamp *since,
                  struct span *span, entry_visitor *visit, void *context, struct error *err)
{
    OWNED(listing_free)
    struct listing listing = {broker, .id_field = "id", .with_network = true, span->most,
                              visit,  context};
    buffer_printf(&listing.target, "/v1/grants?limit=100");
    if (what)
        link_append(&listing.target, "&of=", what);
    if (since->text[0])
        link_append(&listing.target, "&since=", since->text);
    return visit_pages(&listing, err);
}
