#include "broker/upkeep/gc.h"

#include "artifacts/gc/sweep.h"
#include "broker/cache/eviction.h"
#include "broker/cache/unpacked_image.h"
#include "broker/policy/policy.h"
#include "broker/retention/mark_sweep.h"
#include "broker/run/kept_outbox.h"

static int collect(const struct broker *broker, uint64_t cache_size, struct gc_result *result,
                   struct error *err)
{
    OWNED_MARK_SWEEP marker = {0};
    if (mark_sweep_begin(broker, &marker, err) < 0 || mark_sweep_mark(&marker, NULL, NULL, err) < 0)
        return -1;
    /* A cached outbox stays as its last run left it, even after a put or a reset. It may hold
     * pruned content, so it is kept only if its state is still reachable. */
    broker_phase(broker, "trimming the cache");
    result->cache_bytes += cache_trim(broker, cache_size, &marker.reach.folders);
    unpacked_sweep(broker);
    if (kept_sweep(broker, err) < 0 ||
        mark_sweep_sweep(&marker, false, &result->content_bytes, err) < 0)
        return -1;
    broker_phase(broker, "shrinking");
    return sweep_release_space(broker->store, err);
}

int collect_garbage(const struct broker *broker, bool drop_cache, struct gc_result *result,
                    struct error *err)
{
    OWNED_POLICY policy = {0};
    if (store_check_ours(broker->store, err) < 0 ||
        (!drop_cache && policy_load(broker, &policy, err) < 0))
        return -1;
    result->size_before = store_database_size(broker->store);
    /* The cache is dropped first, because the rest of the work needs some free space. */
    if (drop_cache)
        result->cache_bytes = broker->dropped_bytes + cache_trim(broker, 0, NULL);
    if (collect(broker, policy_cache_size(&policy), result, err) < 0)
        return err->code == ENOSPC && !drop_cache
                   ? error_advise(err, "--drop-cache may free enough")
                   : -1;
    result->size = store_database_size(broker->store);
    return 0;
}
