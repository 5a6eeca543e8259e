/* Parses and formats sizes, durations and counts in the forms that people type and read. Parsed
 * values are below 2^53, so that they are exact in any JSON reader. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

/* Parses "512m", "512MiB" or "1.5 GB". Every prefix is a power of 1024. A bare number is bytes. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);
/* Parses "90", "90s", "1.5m", "250ms" or "1h30m". A bare number is seconds. "1M" may be a minute or
 * a month, and months and years vary in length, so these units fail with the code UNITS_AMBIGUOUS.
 * A caller that words its own errors should pass an error with that code on unchanged. */
int units_parse_time(const char *text, uint64_t *ms, struct error *err);
#define UNITS_AMBIGUOUS EDOM
/* Returns whether the text has no unit. An age needs a unit, since seconds are seldom meant. */
bool units_is_bare(const char *text);
/* Parses a number such as "2" or "0.5". */
int units_parse_thousandths(const char *text, uint64_t *thousandths, struct error *err);
int units_parse_count(const char *text, uint64_t *count, struct error *err);

struct units_text {
    char text[32];
};

struct units_text units_size(uint64_t bytes);
struct units_text units_time(uint64_t ms);
struct units_text units_age(uint64_t ms); /* This rounds down, as in "3 days". */
struct units_text units_thousandths(uint64_t thousandths);
struct units_text units_count(uint64_t count);
