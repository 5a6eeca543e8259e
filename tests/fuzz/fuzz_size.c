/* Fuzzes the parsers of sizes, durations, dates and HTTP ranges. The input is a text, a NUL, and an
 * eight-byte number. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "broker/http/range.h"
#include "tests/fuzz/fuzz.h"

#define LARGEST ((UINT64_C(1) << 53) - 1)

typedef int parser(const char *text, uint64_t *value, struct error *err);

void fuzz_prepare(void)
{
    SEED("1.5 GiB\0\0\0\0\0\0\1\0\0");
    SEED("9007199254740991");
    SEED("1d 2h30m0.25s");
    SEED("2026-01-31T08:00:59.123+01:30");
    SEED("1970-01-01 00:00 UTC");
    SEED("9999-12-31t23:59:60Z");
    SEED("9999-12-31T23:59-01");
    SEED("1970-01-01T00:00+01");
    SEED("bytes=10-19\0\0\0\0\0\0\0\0\x0f");
    SEED("bytes=-18446744073709551616\0\xff\xff\xff\xff\xff\xff\xff\xff");
}

/* `least` is the unit that is worth 1. */
static void check_units(parser *parse, const char *least, const char *text)
{
    uint64_t value;
    uint64_t again;
    char exact[32];
    if (parse(text, &value, &problem) < 0) {
        CHECK(problem.kind == ERROR_INVALID);
        return;
    }
    CHECK(value <= LARGEST && fuzz_is_made_of(text, DIGITS LOWER UPPER ". \t\r\n"));
    snprintf(exact, sizeof exact, "%" PRIu64 "%s", value, least);
    CHECK(parse(exact, &again, &problem) == 0 && again == value);
}

static void check_plain_number(const char *text)
{
    uint64_t value;
    long double wanted = strtold(text, NULL);
    if (units_parse_thousandths(text, &value, &problem) == 0)
        CHECK(wanted * 1000 > value - 0.01L && wanted * 1000 < value + 1.01L);
    if (units_parse_count(text, &value, &problem) == 0)
        CHECK(wanted == value);
}

/* What a message shows can be typed back, and is then right to the digits shown. */
static void check_shown(parser *parse, struct units_text shown, uint64_t value)
{
    uint64_t again;
    CHECK_OK(parse(shown.text, &again, &problem));
    CHECK((again > value ? again - value : value - again) <= value / 19);
}

/* Timestamps are compared as text, so each must have one spelling and all must have one width. */
static void check_date(const char *text)
{
    struct timestamp moment;
    struct timestamp again;
    bool is_date = clock_parse_date(text, &moment);
    if (clock_parse(text, &again, &problem) < 0) {
        CHECK(!is_date);
        return;
    }
    CHECK(!is_date || strcmp(moment.text, again.text) == 0);
    CHECK(strlen(again.text) == strlen("2026-01-31T08:00:00.000Z"));
    CHECK(clock_parse_date(again.text, &moment));
    CHECK_TEXT(moment.text, again.text);
}

static void check_range(const char *header, uint64_t size)
{
    struct range range = range_parse(header, size);
    if (range.kind == RANGE_WHOLE)
        CHECK(range.start == 0 && range.end == size);
    if (range.kind != RANGE_PART)
        return;
    CHECK(range.start < range.end && range.end <= size);
    char exact[64];
    snprintf(exact, sizeof exact, "bytes=%" PRIu64 "-%" PRIu64, range.start, range.end - 1);
    struct range again = range_parse(exact, size);
    CHECK(again.kind == RANGE_PART && again.start == range.start && again.end == range.end);
}

void fuzz_one(struct cursor input)
{
    OWNED_MEMORY char *text = fuzz_take_text(&input);
    uint64_t number = cursor_number(&input, 8);
    check_units(units_parse_size, "b", text);
    check_units(units_parse_time, "ms", text);
    check_units(units_parse_count, "", text);
    check_plain_number(text);
    check_shown(units_parse_size, units_size(number % (LARGEST / 2)), number % (LARGEST / 2));
    check_shown(units_parse_time, units_time(number % (LARGEST / 2)), number % (LARGEST / 2));
    check_date(text);
    check_range(text, number);
}
