#include "broker/retention/writer_lease.h"

#include "artifacts/store/lock_wait.h"
#include "broker/core/lock.h"
#include "broker/retention/mark_sweep.h"

int lease_begin(const struct broker *broker, struct lease *lease, struct error *err)
{
    *lease = (struct lease){.broker = broker};
    lease->outer = store_set_guard(broker->store, holds_guard(&lease->holds));
    return holds_open(broker, &lease->holds, err) < 0 ? -1 : lease_savepoint(lease, err);
}

int lease_savepoint(struct lease *lease, struct error *err)
{
    if (sweep_watermark(lease->broker->store, &lease->mark, err) < 0)
        return -1;
    lease->marked = true;
    lease->marked_holds = lease->holds.size;
    return 0;
}

static int delete_unused(void *context, struct error *err)
{
    struct lease *lease = context;
    const struct broker *broker = lease->broker;
    OWNED_MARK_SWEEP collector = {0};
    int lock = lock_upkeep_within_timeout(broker, err);
    if (lock < 0 || mark_sweep_begin_locked(broker, lock, &collector, err) < 0 ||
        holds_truncate(&lease->holds, lease->marked_holds, err) < 0)
        return -1;
    collector.since = lease->mark;
    if (sweep_check_watermark(broker->store, &collector.since, err) < 0 ||
        mark_sweep_mark(&collector, NULL, NULL, err) < 0)
        return -1;
    return mark_sweep_sweep(&collector, false, &(uint64_t){0}, err);
}

void lease_roll_back(struct lease *lease)
{
    if (!lease->marked)
        return;
    struct error ignored;
    struct store *store = lease->broker->store;
    content_discard(store);
    if (!sweep_has_written(store, &lease->mark))
        return;
    /* The interrupt may be what caused the failure, and must not stop the cleanup too. */
    struct store_interrupt interrupt = store_set_interrupt(store, (struct store_interrupt){0});
    if (sweep_and_shrink(store, delete_unused, lease, &ignored) == 0)
        lease_savepoint(lease, &ignored);
    store_set_interrupt(store, interrupt);
}

void lease_end(struct lease *lease)
{
    if (!lease->broker)
        return;
    struct store *store = lease->broker->store;
    store_set_guard(store, lease->outer);
    content_discard(store);
    lock_wait_reset(store);
    holds_close(&lease->holds);
    *lease = (struct lease){0};
}
