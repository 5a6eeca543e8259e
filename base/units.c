#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/auto_cleanup.h"

#define LARGEST ((UINT64_C(1) << 53) - 1)

/* Spellings are separated, and enclosed, by spaces. */
struct unit {
    const char *spellings;
    uint64_t factor;
};

static const struct unit size_units[] = {
    {" b byte bytes ", 1},  {" k kb ki kib ", KIB}, {" m mb mi mib ", MIB},
    {" g gb gi gib ", GIB}, {" t tb ti tib ", TIB}, {0},
};

static const struct unit time_units[] = {
    {" ms ", 1},
    {" s sec secs second seconds ", 1000},
    {" m min mins minute minutes ", 60000},
    {" h hr hour hours ", 3600000},
    {" d day days ", 86400000},
    {0},
};

static const struct unit no_units[] = {{0}};

static const char *skip_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* Reads one number and its unit. A number with no unit is multiplied by `bare`, or refused if
 * `bare` is 0. */
static bool read_term(const char **text, const struct unit *units, uint64_t bare, uint64_t *value)
{
    const char *at = skip_space(*text);
    unsigned __int128 mantissa = 0;
    unsigned __int128 divisor = 1;
    unsigned digits = 0;
    for (bool fraction = false; isdigit((uint8_t)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        if (++digits > 24)
            return false;
        mantissa = mantissa * 10 + (unsigned)(*at - '0');
        divisor *= fraction ? 10 : 1;
    }

    at = skip_space(at);
    int letters = 0;
    while (letters < 10 && isalpha((uint8_t)at[letters]))
        letters++;
    char word[16];
    snprintf(word, sizeof word, " %.*s ", letters, at);
    uint64_t factor = letters == 0 ? bare : 0;
    for (; units->spellings; units++)
        if (strcasestr(units->spellings, word))
            factor = units->factor;

    unsigned __int128 result = mantissa * factor / divisor;
    *value = (uint64_t)result;
    *text = skip_space(at + letters);
    return digits > 0 && factor > 0 && result <= LARGEST;
}

static bool read_whole(const char *text, const struct unit *units, uint64_t bare, uint64_t *value)
{
    return read_term(&text, units, bare, value) && *text == '\0';
}

bool units_is_bare(const char *text)
{
    return text[strspn(text, "0123456789. \t\r\n")] == '\0';
}

/* "1.5" has lost its unit, and "1.000" may be a thousand. Programs write whole floats as "1.0". */
static bool is_fraction_of_a_byte(const char *text)
{
    const char *point = strchr(text, '.');
    return point && units_is_bare(text) && (point[1] != '0' || isdigit((uint8_t)point[2]));
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    if (!is_fraction_of_a_byte(text) && read_whole(text, size_units, 1, bytes))
        return 0;
    return error_set(err, ERROR_INVALID, "'%s' is not a size; write it like 512M or 1.5G", text);
}

/* Returns whether a number is followed by a unit that may mean a month or a year. */
static bool has_calendar_unit(const char *text)
{
    for (const char *at = text; *(at += strcspn(at, "0123456789"));) {
        at = skip_space(at + strspn(at, "0123456789."));
        if ((at[0] == 'M' && !isalpha((uint8_t)at[1])) || strncasecmp(at, "mo", 2) == 0 ||
            tolower((uint8_t)at[0]) == 'y')
            return true;
    }
    return false;
}

int units_parse_time(const char *text, uint64_t *ms, struct error *err)
{
    if (has_calendar_unit(text))
        return error_set_code(
            err, ERROR_INVALID, UNITS_AMBIGUOUS,
            "'%s' is ambiguous; write 1m for a minute, 30d for a month or 365d for a year", text);
    if (read_whole(text, time_units, 1000, ms))
        return 0;
    *ms = 0;
    uint64_t term;
    for (const char *at = text; read_term(&at, time_units, 0, &term) && term <= LARGEST - *ms;) {
        *ms += term;
        if (*at == '\0')
            return 0;
    }
    return error_set(err, ERROR_INVALID, "'%s' is not a time; write it like 90s or 2m", text);
}

int units_parse_thousandths(const char *text, uint64_t *thousandths, struct error *err)
{
    if (read_whole(text, no_units, 1000, thousandths))
        return 0;
    return error_set(err, ERROR_INVALID, "'%s' is not a number; write it like 2 or 0.5", text);
}

int units_parse_count(const char *text, uint64_t *count, struct error *err)
{
    if (!strchr(text, '.') && read_whole(text, no_units, 1, count))
        return 0;
    return error_set(err, ERROR_INVALID, "'%s' is not a whole number; write it like 64", text);
}

struct units_text units_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(names); unit++)
        value /= 1024;
    struct units_text out;
    int decimals = value == (double)(uint64_t)value ? 0 : 1;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value, names[unit]);
    return out;
}

struct units_text units_time(uint64_t ms)
{
    struct units_text out;
    if (ms < 1000)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " ms", ms);
    else if (ms > 86400000 && ms % 86400000 == 0)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " days", ms / 86400000);
    else
        snprintf(out.text, sizeof out.text, "%.*f s", ms % 1000 ? 1 : 0, (double)ms / 1000);
    return out;
}

struct units_text units_age(uint64_t ms)
{
    static const struct unit steps[] = {
        {"day", 86400000}, {"hour", 3600000}, {"minute", 60000}, {"second", 1000}};
    const struct unit *step = steps;
    while (ms < step->factor && step + 1 < steps + COUNT_OF(steps))
        step++;
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " %s%s", ms / step->factor, step->spellings,
             ms / step->factor == 1 ? "" : "s");
    return out;
}

struct units_text units_thousandths(uint64_t thousandths)
{
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%g", (double)thousandths / 1000);
    return out;
}

struct units_text units_count(uint64_t count)
{
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64, count);
    return out;
}
