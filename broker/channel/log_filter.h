/* Chooses entries of the log by their labels, status, kind, time or text. An entry is the signed
 * record of one step. Parsing an entry and checking its signature is slow, so a search first rules
 * out most entries by looking at their unparsed statements. */
#pragma once

#include "artifacts/receipt/entry.h"

/* An entry must meet every condition that is set. A zeroed filter has none. */
struct log_filter {
    const struct buffer *labels; /* a list of KEY=VALUE */
    const char *status;          /* a run object's status, "success" or "unsuccessful" */
    const char *kind;
    struct timestamp since; /* The entry must have finished at this time or later. */
    const char *text;       /* The run's command or its script must contain this. */
    /* The entry's statement must have this digest, in hex, or be one that cannot list all its
     * files. */
    const char *digest;
};

/* The filter may be NULL. */
bool log_filter_is_set(const struct log_filter *filter);
int log_filter_check(const struct log_filter *filter, struct error *err);
int log_filter_check_status(const char *status, struct error *err);
int log_filter_check_digest(const char *hex, struct error *err);
int log_filter_check_kind(const char *kind, struct error *err);

/* A zeroed matcher is empty. */
struct log_matcher {
    struct store *store;
    const struct log_filter *filter;
    struct buffer required; /* lists the strings that a matching statement must contain */
    struct buffer phrase;   /* the filter's text, as a statement would have it */
};

#define OWNED_LOG_MATCHER OWNED(log_matcher_free) struct log_matcher

void log_matcher_free(struct log_matcher *matcher);
int log_matcher_prepare(struct log_matcher *matcher, struct store *store,
                        const struct log_filter *filter, struct error *err);
/* Takes a struct log_matcher, and returns 0 only if the statement's entry cannot match. It returns
 * 1 for every drop and rename, since those decide where a history goes on. */
int log_matcher_may_match(const void *context, const struct buffer *statement, struct error *err);
/* Returns 1 if the entry matches, and 0 if it does not. */
int log_matcher_matches(const struct log_matcher *matcher, const struct entry *entry,
                        struct error *err);
