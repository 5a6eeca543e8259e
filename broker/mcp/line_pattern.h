/* Matches lines of text against a regular expression that a model wrote. PCRE2 does the matching,
 * and is loaded when it is first needed.
 *
 * The model may be hostile, so the pattern, each line, and the memory and the backtracking of each
 * match are limited. The store's interrupt is also checked before every item of the pattern, so the
 * caller's time limit holds within a match. */
#pragma once

#include "artifacts/store/store.h"

struct line_pattern;

#define OWNED_LINE_PATTERN OWNED(line_pattern_free) struct line_pattern

int line_pattern_compile(const char *text, const struct store *store, struct line_pattern **out,
                         struct error *err);
void line_pattern_free(struct line_pattern **owner);

enum line_match {
    LINE_DIFFERS,
    LINE_MATCHES,
    LINE_TOO_COSTLY, /* The line or the work on it was over a limit, so the answer is unknown. */
};

/* `line` must be UTF-8. Returns an enum line_match, or -1 if the interrupt failed. For a match,
 * `start` gets its offset. */
int line_pattern_match(struct line_pattern *pattern, const char *line, size_t size, size_t *start,
                       struct error *err);
