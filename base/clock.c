#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

#define LAST_SECOND INT64_C(253402300799) /* This is the end of the year 9999. */

uint64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct timespec clock_after_ms(unsigned ms)
{
    uint64_t end = clock_ms() + ms;
    return (struct timespec){(time_t)(end / 1000), (long)(end % 1000) * 1000000};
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

static bool read_date(const char *text, struct timespec *time)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest && *rest && strchr("Tt ", *rest))
        rest = strptime(rest + 1, "%H:%M", &fields);
    if (rest && *rest == ':')
        rest = strptime(rest + 1, "%S", &fields);
    if (rest && *rest == '.') {
        time->tv_nsec = (long)(strtod(rest, NULL) * 1000 + 0.001) % 1000 * 1000000;
        rest += 1 + strspn(rest + 1, "0123456789");
    }
    if (rest && *rest)
        rest = strcasecmp(rest, "z") == 0 || strcasecmp(rest, " UTC") == 0
                   ? ""
                   : strptime(rest, "%z", &fields);
    long offset = fields.tm_gmtoff;
    int day = fields.tm_mday;
    time->tv_sec = timegm(&fields) - offset;
    /* A zone offset can move the time out of range. Timestamps are compared as text, so the year
     * 10000 would sort before all others. */
    if (time->tv_sec < 0)
        *time = (struct timespec){0};
    if (time->tv_sec > LAST_SECOND)
        *time = (struct timespec){LAST_SECOND, 999000000};
    return rest && !*rest && fields.tm_mday == day && fields.tm_year >= 70;
}

static uint64_t calendar_ms(struct timespec time)
{
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

static uint64_t calendar_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return calendar_ms(now);
}

bool clock_parse_date(const char *text, struct timestamp *moment)
{
    struct timespec time = {0};
    bool read = read_date(text, &time);
    *moment = clock_format(time);
    return read;
}

uint64_t clock_ms_since(const struct timestamp *moment)
{
    struct timespec time = {0};
    uint64_t now = calendar_now_ms();
    if (!read_date(moment->text, &time))
        return UINT64_MAX;
    return now > calendar_ms(time) ? now - calendar_ms(time) : 0;
}

int clock_check_zone(const char *text, struct error *err)
{
    struct timespec time = {0};
    struct tm local;
    const char *hour = strchr(text, ':');
    bool has_no_zone = hour && hour[strspn(hour, "0123456789:.")] == '\0';
    if (has_no_zone && read_date(text, &time) && localtime_r(&time.tv_sec, &local) &&
        local.tm_gmtoff != 0)
        return error_set(err, ERROR_INVALID,
                         "'%s' is ambiguous; add Z for UTC, or this host's offset, %c%02ld:%02ld",
                         text, local.tm_gmtoff < 0 ? '-' : '+', labs(local.tm_gmtoff) / 3600,
                         labs(local.tm_gmtoff) / 60 % 60);
    return 0;
}

int clock_parse(const char *text, struct timestamp *moment, struct error *err)
{
    struct timespec time = {0};
    uint64_t ago;
    /* A bare number might be a year, seconds ago, or seconds since 1970. */
    bool is_bare = units_is_bare(text);
    if (!is_bare && units_parse_time(text, &ago, err) == 0) {
        uint64_t now = calendar_now_ms();
        uint64_t then = now > ago ? now - ago : 0;
        time = (struct timespec){(time_t)(then / 1000), (long)(then % 1000) * 1000000};
    } else if ((!is_bare && err->code == UNITS_AMBIGUOUS) || clock_check_zone(text, err) < 0) {
        return -1;
    } else if (!read_date(text, &time)) {
        return error_set(
            err, ERROR_INVALID,
            "'%s' is not a time; write it like 2h, 7d, 2026-01-31 or 2026-01-31T08:00Z", text);
    }
    *moment = clock_format(time);
    return 0;
}
