/* Lists a server's channels, history and grants. Only the ids are taken from the server's listing.
 * Each row is made from its own receipt, and is checked to belong at its place in the listing. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/script.h"
#include "broker/channel/ref.h"
#include "broker/remote/connection.h"

struct remote_listing {
    const struct broker *broker;
    bool (*belongs)(const struct remote_listing *listing, const struct entry *entry);
    uint64_t most;
    entry_visitor *visit;
    void *context;
    const char *of;                /* This optionally names a channel, or for grants a REF. */
    const struct timestamp *since; /* This is set only for grants. */
    struct buffer earlier_names;   /* The renames so far have shown that the channel had these. */
    bool has_searched_renames;
    struct buffer target; /* The target ends in a query string. */
    struct entry last;
    struct digest_set cursors;
};

#define OWNED_LISTING OWNED(listing_free) struct remote_listing

static void listing_free(struct remote_listing *listing)
{
    buffer_free(&listing->target);
    buffer_free(&listing->earlier_names);
    entry_free(&listing->last);
    digest_set_free(&listing->cursors);
}

static bool is_next_head(const struct remote_listing *listing, const struct entry *entry)
{
    return entry->advanced && entry->kind != ENTRY_DROP &&
           strcmp(entry->channel, listing->last.channel) > 0;
}

/* Imported entries have positions in other logs, so they cannot be compared. */
static bool is_older(const struct remote_listing *listing, const struct entry *entry)
{
    return strcmp(entry->origin, listing->last.origin) != 0 ||
           entry->log_index < listing->last.log_index;
}

static bool is_next_step(const struct remote_listing *listing, const struct entry *entry)
{
    return is_older(listing, entry) &&
           (strcmp(entry->channel, listing->of ?: entry->channel) == 0 ||
            buffer_has_item(&listing->earlier_names, entry->channel));
}

static bool is_next_granted(const struct remote_listing *listing, const struct entry *entry)
{
    OWNED_ENTRY named = {0};
    if (!entry_has_grants(entry) || strcmp(entry->finished.text, listing->since->text) < 0)
        return false;
    return is_next_step(listing, entry) ||
           (listing->of && is_older(listing, entry) &&
            ref_resolve(listing->broker, listing->of, &named, &(struct error){0}) == 0 &&
            (named.kind == ENTRY_IMPORT || digest_equal(&named.self.digest, &entry->self.digest)));
}

static int visit_pages(struct remote_listing *listing, struct error *err);

static int note_earlier_name(void *context, const struct entry *rename, struct error *err)
{
    struct remote_listing *listing = context;
    if (rename->kind == ENTRY_RENAME && (strcmp(rename->channel, listing->of) == 0 ||
                                         buffer_has_item(&listing->earlier_names, rename->channel)))
        buffer_append_item(&listing->earlier_names, entry_renamed_from(rename));
    return buffer_check(&listing->earlier_names, err);
}

/* Finds the earlier names of the listing's channel, among the renames that the server lists at
 * `target`. That is the history of the channel `of`, or the whole log if `of` is NULL. */
static int search_renames(struct remote_listing *listing, const char *target, const char *of,
                          struct error *err)
{
    OWNED_LISTING renames = {.broker = listing->broker,
                             .belongs = is_next_step,
                             .most = UINT64_MAX,
                             .visit = note_earlier_name,
                             .context = listing,
                             .of = of};
    listing->has_searched_renames = true;
    buffer_printf(&renames.target, "%s&kind=rename", target);
    return visit_pages(&renames, err);
}

static int visit_row(struct remote_listing *listing, const json_t *row, struct error *err)
{
    struct remote *remote = remote_of(listing->broker);
    const char *id = value_text(row, listing->belongs == is_next_head ? "head" : "id");
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER text = {0};
    OWNED_BUFFER target = {0};
    if (!entry_id_is_valid(id))
        return connection_distrust("a listing is malformed", err);
    if (connection_fetch_entry(remote, id, &entry, &text, err) < 0)
        return -1;
    bool belongs = listing->belongs(listing, &entry);
    if (!belongs && listing->since && listing->of && !listing->has_searched_renames) {
        /* A listing of grants has no renames in it, and covers the dropped histories of a name too.
         * So the earlier names are found among all the renames of the log. */
        if (search_renames(listing, "/v1/runs?limit=100", NULL, err) < 0)
            return -1;
        belongs = listing->belongs(listing, &entry);
    }
    if (!belongs)
        return connection_distrust("it lists an entry out of its place", err);
    if (entry.kind == ENTRY_RENAME)
        buffer_append_item(&listing->earlier_names, entry_renamed_from(&entry));
    bool spilled = json_is_object(json_object_get(entry.request, "argv"));
    buffer_printf(&target, "/v1/runs/%s/excerpt?part=summary", id);
    if ((spilled || (listing->belongs == is_next_step && script_is_in(&entry)) ||
         (listing->since && entry.network)) &&
        connection_fetch_pack(remote, &target, err) < 0)
        return -1;
    entry_free(&listing->last);
    listing->last = entry;
    entry = (struct entry){0};
    return listing->visit(listing->context, &listing->last, err);
}

static int visit_pages(struct remote_listing *listing, struct error *err)
{
    size_t base_size = listing->target.size;
    while (listing->most > 0) {
        json_auto_t *page = NULL;
        if (buffer_check(&listing->target, err) < 0 ||
            connection_get_json(remote_of(listing->broker), listing->target.data, &page, err) < 0)
            return -1;
        const json_t *rows = json_object_get(page, "items");
        const char *next = value_text(page, "next");
        struct digest cursor = digest_of_text(next);
        int fresh = digest_set_add(&listing->cursors, &cursor, err);
        if (fresh <= 0 || !json_is_array(rows))
            return fresh < 0 ? -1 : connection_distrust("a listing is malformed", err);
        for (size_t i = 0; i < json_array_size(rows) && listing->most > 0; i++, listing->most--)
            if (visit_row(listing, json_array_get(rows, i), err) < 0)
                return -1;
        if (!next[0])
            break;
        buffer_truncate(&listing->target, base_size);
        connection_append(&listing->target, "&cursor=", next);
    }
    return 0;
}

int remote_channels(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err)
{
    OWNED_LISTING listing = {.broker = broker,
                             .belongs = is_next_head,
                             .most = UINT64_MAX,
                             .visit = visit,
                             .context = context};
    buffer_printf(&listing.target, "/v1/channels?limit=100");
    return visit_pages(&listing, err);
}

static void append_filter(const struct log_filter *filter, struct buffer *target)
{
    const char *values[] = {filter->status, filter->kind, filter->text, filter->digest,
                            filter->since.text[0] ? filter->since.text : NULL};
    static const char *const keys[] = {"&status=", "&kind=", "&grep=", "&digest=", "&since="};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (values[i])
            connection_append(target, keys[i], values[i]);
    for (const char *label = NULL;
         filter->labels && (label = buffer_next_item(filter->labels, label));)
        connection_append(target, "&label=", label);
}

int remote_history(const struct broker *broker, const char *name, struct log_range *span,
                   entry_visitor *visit, void *context, struct error *err)
{
    OWNED_LISTING listing = {.broker = broker,
                             .belongs = is_next_step,
                             .most = span->most,
                             .visit = visit,
                             .context = context,
                             .of = name};
    if (name && channel_check_name(name, err) < 0)
        return -1;
    connection_append(&listing.target, name ? "/v1/channels/" : "/v1/runs", name ?: "");
    buffer_printf(&listing.target, "%s?limit=100", name ? "/history" : "");
    if (log_filter_is_set(span->filter)) {
        /* A filter may pass over the renames, so they are listed first. */
        if (name && search_renames(&listing, buffer_text(&listing.target), name, err) < 0)
            return -1;
        append_filter(span->filter, &listing.target);
    }
    return visit_pages(&listing, err);
}

int remote_grants(const struct broker *broker, const char *what, const struct timestamp *since,
                  struct log_range *span, entry_visitor *visit, void *context, struct error *err)
{
    OWNED_LISTING listing = {.broker = broker,
                             .belongs = is_next_granted,
                             .most = span->most,
                             .visit = visit,
                             .context = context,
                             .of = what,
                             .since = since};
    buffer_printf(&listing.target, "/v1/grants?limit=100");
    if (what)
        connection_append(&listing.target, "&of=", what);
    if (since->text[0])
        connection_append(&listing.target, "&since=", since->text);
    return visit_pages(&listing, err);
}
