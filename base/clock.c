#include "base/clock.h"

#include <stdio.h>

uint64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void clock_sleep_ms(unsigned ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL);
}

struct timestamp clock_format(struct timespec time)
{
    struct timestamp out = {"out of range"};
    struct tm fields;
    if (gmtime_r(&time.tv_sec, &fields)) {
        size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &fields);
        snprintf(out.text + size, sizeof out.text - size, ".%03ldZ", time.tv_nsec / 1000000);
    }
    return out;
}

struct timestamp clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return clock_format(now);
}
