#include "broker/mcp/line_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/shared_library.h"
#include "base/units.h"

enum {
    /* Together these two bound the time of one item of a pattern, which nothing can interrupt. */
    MAX_PATTERN_BYTES = 1000,
    MAX_LINE_BYTES = 256 * KIB,
    MAX_BACKTRACKS = 1000 * 1000,
    MAX_HEAP_KIB = 16 * 1024,
};

/* clang-format off */
#define PCRE_EACH(DO) \
    DO(code_free) DO(compile) DO(get_error_message) DO(get_ovector_pointer) DO(match) \
    DO(match_context_create) DO(match_context_free) DO(match_data_create) DO(match_data_free) \
    DO(set_callout) DO(set_heap_limit) DO(set_match_limit)
/* clang-format on */

#define DECLARE(name) __typeof__(pcre2_##name##_8) *name;
#define SYMBOL(name) "pcre2_" #name "_8\0"

static struct {
    PCRE_EACH(DECLARE)
} pcre;

struct line_pattern {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *found;
    const struct store *store;
    struct error *err; /* of the match that is under way */
};

static int load(struct error *err)
{
    static struct shared_library library = {
        .files = "libpcre2-8.so.0\0", .functions = PCRE_EACH(SYMBOL), .table = &pcre};
    if (shared_library_load(&library, err) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "PCRE2 cannot be loaded (%s); use grep in run_command, or ask the operator to "
                     "install libpcre2-8-0",
                     err->message);
}

static int check_interrupt(pcre2_callout_block *block, void *context)
{
    const struct line_pattern *pattern = context;
    return store_check_interrupt(pattern->store, pattern->err) < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

int line_pattern_compile(const char *text, const struct store *store, struct line_pattern **out,
                         struct error *err)
{
    if (strlen(text) > MAX_PATTERN_BYTES)
        return error_set(err, ERROR_INVALID, "pattern is over %d bytes; shorten it",
                         MAX_PATTERN_BYTES);
    if (load(err) < 0)
        return -1;
    OWNED_LINE_PATTERN *pattern = calloc(1, sizeof *pattern);
    if (!pattern || !(pattern->limits = pcre.match_context_create(NULL)) ||
        !(pattern->found = pcre.match_data_create(1, NULL)))
        return error_memory(err);
    int problem;
    size_t place;
    pattern->store = store;
    pattern->code =
        pcre.compile((PCRE2_SPTR)text, strlen(text),
                     PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT, &problem,
                     &place, NULL);
    if (!pattern->code) {
        PCRE2_UCHAR reason[200] = "";
        pcre.get_error_message(problem, reason, sizeof reason);
        return error_set(err, ERROR_INVALID,
                         "pattern is not a regular expression: %s, at byte %zu; put a backslash "
                         "before a character such as ( or [ to find it as it is",
                         (const char *)reason, place);
    }
    pcre.set_callout(pattern->limits, check_interrupt, pattern);
    pcre.set_heap_limit(pattern->limits, MAX_HEAP_KIB);
    pcre.set_match_limit(pattern->limits, MAX_BACKTRACKS);
    *out = TAKE(pattern);
    return 0;
}

void line_pattern_free(struct line_pattern **owner)
{
    struct line_pattern *pattern = TAKE(*owner);
    if (!pattern)
        return;
    pcre.code_free(pattern->code);
    pcre.match_context_free(pattern->limits);
    pcre.match_data_free(pattern->found);
    free(pattern);
}

int line_pattern_match(struct line_pattern *pattern, const char *line, size_t size, size_t *start,
                       struct error *err)
{
    if (size > MAX_LINE_BYTES)
        return LINE_TOO_COSTLY;
    pattern->err = err;
    int result = pcre.match(pattern->code, (PCRE2_SPTR)line, size, 0, PCRE2_NO_UTF_CHECK,
                            pattern->found, pattern->limits);
    if (result == PCRE2_ERROR_CALLOUT)
        return -1;
    if (result < 0)
        return result == PCRE2_ERROR_NOMATCH ? LINE_DIFFERS : LINE_TOO_COSTLY;
    *start = pcre.get_ovector_pointer(pattern->found)[0];
    return LINE_MATCHES;
}
