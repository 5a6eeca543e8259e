/* Reads the monotonic clock for timeouts, and reads, formats and parses calendar times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"

/* Holds a time in RFC 3339 form, in UTC and to the millisecond. */
struct timestamp {
    char text[40];
};

uint64_t clock_ms(void);
/* Returns a deadline on the monotonic clock, for a timed wait. */
struct timespec clock_after_ms(unsigned ms);
void clock_sleep_ms(unsigned ms);
struct timestamp clock_format(struct timespec time);
struct timestamp clock_now(void);
/* Parses a time as people type it: a date with an optional time and zone, or an age such as
 * "2h". */
int clock_parse(const char *text, struct timestamp *moment, struct error *err);
/* Works like clock_parse, but does not accept an age. */
bool clock_parse_date(const char *text, struct timestamp *moment);
/* A date with no zone is read as UTC. This refuses a time of day with no zone on a host whose clock
 * shows another time, where the user may have meant either. clock_parse includes the check. */
int clock_check_zone(const char *text, struct error *err);
/* Returns the age of `moment`. That is 0 for the future, and UINT64_MAX if it cannot be parsed. */
uint64_t clock_ms_since(const struct timestamp *moment);
