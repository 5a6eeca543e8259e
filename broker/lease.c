#include "broker/lease.h"

#include "artifacts/lock_wait.h"
#include "broker/lock.h"

int lease_begin(const struct broker *broker, struct lease *lease, struct error *err)
{
    int lock = lock_store(broker, err);
    if (lock < 0)
        return -1;
    *lease = (struct lease){broker->store, lock, .mark.entries = -1};
    lease->outer = store_set_guard(broker->store, pins_guard(&lease->pins));
    return pins_open(broker, &lease->pins, err) < 0 ? -1 : lease_keep(lease, err);
}

int lease_keep(struct lease *lease, struct error *err)
{
    return sweep_mark(lease->store, &lease->mark, err);
}

void lease_give_back(struct lease *lease, const char *intent)
{
    if (!lease->store)
        return;
    struct error ignored;
    content_discard(lease->store);
    if (lock_store_alone(lease->lock, true)) {
        sweep_roll_back(lease->store, &lease->mark, intent, &ignored);
        lock_store_alone(lease->lock, false);
    }
}

void lease_end(struct lease *lease)
{
    if (!lease->store)
        return;
    store_set_guard(lease->store, lease->outer);
    content_discard(lease->store);
    lock_wait_reset(TAKE(lease->store));
    pins_close(&lease->pins);
    fd_close(&lease->lock);
}
