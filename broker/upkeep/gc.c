#include "broker/upkeep/gc.h"

#include "artifacts/gc/sweep.h"
#include "artifacts/store/database_size.h"
#include "broker/cache/eviction.h"
#include "broker/cache/unpacked_image.h"
#include "broker/policy/policy.h"
#include "broker/run/kept_outbox.h"
#include "broker/upkeep/mark_sweep.h"

static int collect(const struct broker *broker, uint64_t cache_size, struct collection *result,
                   struct error *err)
{
    OWNED_MARK_SWEEP keep = {0};
    if (mark_sweep_begin(broker, &keep, err) < 0 || mark_sweep_mark(&keep, NULL, NULL, err) < 0)
        return -1;
    /* An outbox stays as its last run left it, whatever a put or a reset has done since. */
    broker_phase(broker, "trimming the cache");
    result->cache_bytes += cache_trim(broker, cache_size, &keep.reach.folders);
    unpacked_sweep(broker);
    if (kept_sweep(broker, err) < 0 ||
        mark_sweep_sweep(&keep, false, &result->content_bytes, err) < 0)
        return -1;
    broker_phase(broker, "shrinking");
    return sweep_settle(broker->store, err);
}

int collect_garbage(const struct broker *broker, bool drop_cache, struct collection *result,
                    struct error *err)
{
    OWNED_POLICY policy = {0};
    if (store_check_ours(broker->store, err) < 0 ||
        (!drop_cache && policy_load(broker, &policy, err) < 0))
        return -1;
    result->size_before = database_size(broker->store);
    /* First, since the rest needs a little room. */
    if (drop_cache)
        result->cache_bytes = broker->dropped_bytes + cache_trim(broker, 0, NULL);
    if (collect(broker, policy_cache_size(&policy), result, err) < 0)
        return err->code == ENOSPC && !drop_cache
                   ? error_advise(err, "--drop-cache may free enough")
                   : -1;
    result->size = database_size(broker->store);
    return 0;
}
