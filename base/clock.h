/* A steady clock for limits, and the calendar for receipts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"

/* RFC 3339 in UTC, to the millisecond. */
struct timestamp {
    char text[40];
};

uint64_t clock_ms(void);
struct timespec clock_after_ms(unsigned ms); /* on the same clock, for a timed wait */
void clock_sleep_ms(unsigned ms);
struct timestamp clock_format(struct timespec time);
struct timestamp clock_now(void);
/* A moment as people type it: a date, with a time and a zone or without, or how long ago it was. */
int clock_parse(const char *text, struct timestamp *moment, struct error *err);
bool clock_parse_date(const char *text, struct timestamp *moment); /* the same, but only a date */
/* A date with no zone is read as UTC. This refuses a time of day with no zone on a host whose clock
 * shows another time, where the user may have meant either. clock_parse includes the check. */
int clock_check_zone(const char *text, struct error *err);
/* 0 for a moment to come, and for ever for one that cannot be read. */
uint64_t clock_ms_since(const struct timestamp *moment);
