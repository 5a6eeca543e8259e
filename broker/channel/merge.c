#include "broker/channel/merge.h"

#include <inttypes.h>

#include "artifacts/patch/tree_merge.h"
#include "artifacts/store/content.h"
#include "broker/channel/channel.h"
#include "broker/channel/channel_edit.h"
#include "broker/channel/common_ancestors.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"

enum {
    MAX_NESTED_MERGES = 32,
};

/* Finds the state to merge from, for two arrays of entries' digests. Returns 1, or 0 if they have
 * no common ancestor. If earlier merges have crossed, there are several nearest ancestors. As in
 * git, the state is then a merge of theirs. */
static int find_base(const struct broker *broker, const struct buffer *ours,
                     const struct buffer *theirs, unsigned *merges, struct digest *state,
                     struct error *err)
{
    OWNED_BUFFER ancestors = {0};
    OWNED_BUFFER so_far = {0};
    if (common_ancestors_find(broker, ours, theirs, &ancestors, err) < 0)
        return -1;
    BUFFER_EACH (const struct ancestor, ancestor, &ancestors) {
        OWNED_BUFFER next = {0};
        OWNED_TREE_MERGE merge = {.store = broker->store,
                                  .ours = *state,
                                  .theirs = ancestor->state,
                                  .conflicts_keep_base = true};
        buffer_append(&next, &ancestor->entry, sizeof ancestor->entry);
        if (so_far.size > 0 && ++*merges > MAX_NESTED_MERGES)
            return error_set(err, ERROR_REFUSED,
                             "earlier merges of the two have crossed too often; "
                             "use 'outseal diff --patch' and 'outseal put'");
        if (so_far.size > 0 && (tree_save_empty(broker->store, &merge.base, err) < 0 ||
                                find_base(broker, &so_far, &next, merges, &merge.base, err) < 0 ||
                                tree_merge_run(&merge, err) < 0))
            return -1;
        *state = so_far.size > 0 ? merge.merged : ancestor->state;
        buffer_append(&so_far, &ancestor->entry, sizeof ancestor->entry);
    }
    return ancestors.size > 0;
}

static int merge_states(const struct broker *broker, const struct entry *entry, const char *ref,
                        struct tree_merge *merge, struct error *err)
{
    OWNED_BUFFER ours = {0};
    OWNED_BUFFER theirs = {0};
    buffer_append(&ours, &entry->parent.digest, sizeof entry->parent.digest);
    buffer_append(&theirs, &entry->merged.digest, sizeof entry->merged.digest);
    clock_gettime(CLOCK_REALTIME, &merge->now);
    broker_phase(broker, "merging");
    int found = find_base(broker, &ours, &theirs, &(unsigned){0}, &merge->base, err);
    if (found == 0)
        return error_set(
            err, ERROR_CONFLICT,
            "%s and '%s' have no common ancestor; copy its files with 'outseal get' and "
            "'outseal put'",
            ref, entry->channel);
    if (found > 0 && tree_merge_run(merge, err) == 0)
        return 0;
    return content_was_missing(err) ? error_set(err, ERROR_NOT_FOUND,
                                                "the merge needs a file of the two sides' common "
                                                "ancestor, which was pruned or "
                                                "left out of a bundle (%s)",
                                                err->message)
                                    : -1;
}

static int merge(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct skipped *conflicts, struct error *err)
{
    OWNED_FD lock = -1;
    OWNED_ENTRY other = {0};
    struct placement place = {.channel = channel, .rule = CHANNEL_MUST_EXIST};
    if (ref_resolve(broker, ref, &other, err) < 0 ||
        missing_content_check_files(broker, &other, NULL, err) < 0 ||
        channel_begin(broker, ENTRY_MERGE, &place, entry, &lock, err) < 0)
        return -1;
    entry->merged = other.self;
    entry->request = seal_request(broker, entry);
    entry->advanced = true;
    OWNED_TREE_MERGE job = {
        .store = broker->store, .ours = entry->parent_state, .theirs = other.state};
    if (merge_states(broker, entry, ref, &job, err) < 0)
        return -1;
    if (job.conflicts.count == 0)
        return channel_edit_commit(broker, entry, &job.merged, &job.kept, NULL, err);
    skipped_append(conflicts, &job.conflicts);
    return error_set(err, ERROR_CONFLICT,
                     "nothing was merged into '%s', because of %" PRIu64 " conflict%s", channel,
                     conflicts->count, conflicts->count == 1 ? "" : "s");
}

int merge_into_channel(const struct broker *broker, const char *ref, const char *channel,
                       struct entry *entry, struct skipped *conflicts, struct error *err)
{
    OWNED_LEASE lease = {0};
    if (channel_edit_prepare(broker, channel, &lease, err) == 0 &&
        merge(broker, ref, channel, entry, conflicts, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return -1;
}
