#include "broker/upkeep/prune.h"

#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/log/prunes.h"
#include "artifacts/receipt/json_values.h"
#include "broker/channel/channel_history.h"
#include "broker/channel/seal.h"
#include "broker/retention/mark_sweep.h"
#include "broker/retention/writer_lease.h"
#include "broker/run/kept_outbox.h"

/* Counts the entries and the heads of one channel that have been seen so far. */
struct channel_count {
    uint64_t entries;
    uint64_t heads;
    /* If the history goes on under a later name, that name decides whether it was asked for. */
    bool was_renamed;
    bool later_name_is_asked_for;
};

struct prune_selection {
    const struct prune_request *request;
    struct prune_result *result;
    struct digest_set channels;
    struct buffer counts;
};

void prune_result_free(struct prune_result *pruning)
{
    buffer_free(&pruning->released);
    entry_free(&pruning->entry);
}

static void selection_free(struct prune_selection *selection)
{
    digest_set_free(&selection->channels);
    buffer_free(&selection->counts);
}

static struct channel_count *count_of(struct prune_selection *selection, const char *channel,
                                      struct error *err)
{
    struct digest key = digest_of_text(channel);
    ssize_t number = digest_set_find_or_add(&selection->channels, &key, &selection->counts,
                                            sizeof(struct channel_count), err);
    return number < 0 ? NULL : (struct channel_count *)selection->counts.data + number;
}

/* The entries come from the newest back. Nothing of a dropped channel counts as recent, and a
 * renamed channel's count goes on under its old name. */
static int select_entry(void *context, const struct entry *entry, bool pruned, struct error *err)
{
    struct prune_selection *selection = context;
    const struct prune_request *request = selection->request;
    if (entry->kind == ENTRY_KEY || entry->kind == ENTRY_PRUNE || entry_renamed_to(entry)[0])
        return 0;
    struct channel_count *count = count_of(selection, entry->channel, err);
    if (!count)
        return -1;
    if (entry->kind == ENTRY_DROP) {
        *count = (struct channel_count){.entries = INT64_MAX, .heads = INT64_MAX};
        return 0;
    }
    bool is_asked_for = request->channels->size == 0 ||
                        (count->was_renamed ? count->later_name_is_asked_for
                                            : buffer_has_item(request->channels, entry->channel));
    bool recent = ++count->entries <= request->keep;
    if (entry->advanced)
        recent |= ++count->heads <= (request->keep ?: 1);
    if (entry->kind == ENTRY_RENAME) {
        struct channel_count so_far = {count->entries, count->heads, true, is_asked_for};
        if (!(count = count_of(selection, entry_renamed_from(entry), err)))
            return -1;
        *count = so_far;
    }
    if (!is_asked_for || pruned || recent ||
        (request->before.text[0] && strcmp(entry->finished.text, request->before.text) >= 0))
        return 0;
    buffer_append(&selection->result->released, &entry->self, sizeof entry->self);
    return buffer_check(&selection->result->released, err) < 0 ? -1 : 1;
}

static int ignore_entry(void *context, const struct entry *entry, struct error *err)
{
    return 0;
}

static int check_channels(const struct broker *broker, const struct buffer *names,
                          struct error *err)
{
    for (const char *name = NULL; (name = buffer_next_item(names, name));)
        if (channel_history(broker, name, &(struct log_range){.most = 1, .includes_dropped = true},
                            ignore_entry, NULL, err) < 0)
            return -1;
    return 0;
}

static int sign(const struct broker *broker, const struct prune_request *request,
                struct prune_result *result, struct error *err)
{
    struct entry *entry = &result->entry;
    OWNED_LEASE lease = {0};
    OWNED_BUFFER digests = {0};
    BUFFER_EACH (const struct entry_link, link, &result->released)
        buffer_append(&digests, &link->digest, sizeof link->digest);
    broker_phase(broker, "signing");
    entry_start(entry, ENTRY_PRUNE, store_origin(broker->store));
    entry->request = seal_request(broker, entry);
    value_set(&entry->request, "keep", json_integer((json_int_t)request->keep));
    value_set(&entry->request, "before", value_or_null(request->before.text));
    if (lease_begin(broker, &lease, err) < 0 ||
        prunes_describe(broker->store, entry, &digests, err) < 0 ||
        seal_add_list(broker, entry, "names", value_from_items(request->channels), err) < 0 ||
        tree_save_empty(broker->store, &entry->parent_state, err) < 0 ||
        seal_state(broker, entry, &entry->parent_state, NULL, NULL, err) < 0)
        return -1;
    return log_append(broker->store, entry, err);
}

int prune_store(const struct broker *broker, const struct prune_request *request,
                struct prune_result *result, struct error *err)
{
    OWNED(selection_free) struct prune_selection selection = {.request = request, .result = result};
    OWNED_MARK_SWEEP marker = {0};
    if (buffer_check(request->channels, err) < 0 || log_check_signer(broker->store, err) < 0 ||
        check_channels(broker, request->channels, err) < 0 ||
        mark_sweep_begin(broker, &marker, err) < 0 ||
        mark_sweep_mark(&marker, select_entry, &selection, err) < 0)
        return -1;
    bool signs = result->released.size > 0 && !request->dry_run;
    if (signs && sign(broker, request, result, err) < 0)
        return -1;
    if ((request->dry_run || kept_sweep(broker, err) == 0) &&
        mark_sweep_sweep(&marker, request->dry_run, &result->bytes, err) == 0)
        return 0;
    if (signs)
        error_record_advice(err, "the prune is signed as %s, and 'outseal gc' finishes it",
                            result->entry.self.id);
    return -1;
}
