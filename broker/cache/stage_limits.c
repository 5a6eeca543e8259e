#include "broker/cache/stage_limits.h"

#include "base/os/disk.h"
#include "broker/cache/eviction.h"

static int check_cancel(struct stage *stage, uint64_t now, struct error *err)
{
    /* Polling once a millisecond notices a cancel promptly, at no measurable cost. */
    if (!stage->cancelled_ms && atomic_exchange(&stage->polled_ms, now) != now &&
        io_is_ready(stage->limits.cancel_fd))
        stage->cancelled_ms = now;
    uint64_t cancelled = stage->cancelled_ms;
    return cancelled && now >= cancelled + stage->limits.grace_ms ? io_cancelled(err) : 0;
}

static int check(void *context, struct error *err)
{
    struct stage *stage = context;
    const struct stage_limits *limits = &stage->limits;
    uint64_t now = clock_ms();
    if (check_cancel(stage, now, err) < 0)
        return -1;
    if (limits->time_ms > 0 && now - stage->began_ms > limits->time_ms)
        return error_set(err, ERROR_INVALID, "it took more than %s; %s",
                         units_time(limits->time_ms).text, limits->cure);
    if (cache_watch_room(stage->broker, &stage->room_countdown) || !limits->keeps_reserve)
        return 0;
    return disk_require(store_dir(stage->broker->store), 0, &(struct disk){0}, err);
}

void stage_begin(struct stage *stage, const struct broker *broker, struct stage_limits limits)
{
    *stage = (struct stage){.broker = broker, .limits = limits, .began_ms = clock_ms()};
    store_set_interrupt(broker->store, (struct store_interrupt){check, stage});
}

void stage_end(struct stage *stage)
{
    store_set_interrupt(stage->broker->store, (struct store_interrupt){0});
}
