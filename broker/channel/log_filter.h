/* Chooses entries of the log by their labels, status, kind, time or text. An entry is the signed
 * record of one step. Parsing an entry and checking its signature is slow, so a search first rules
 * out most entries by looking at their summaries. */
#pragma once

#include "artifacts/log/summary_search.h"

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
    const struct log_filter *filter;
    struct summary_search search;
    /* Each thread has a set with a key for each long script that lacks the filter's text. */
    struct digest_set searched[THREADS_MAX_WORKERS];
};

#define OWNED_LOG_MATCHER OWNED(log_matcher_free) struct log_matcher

void log_matcher_free(struct log_matcher *matcher);
int log_matcher_prepare(struct log_matcher *matcher, struct store *store,
                        const struct log_filter *filter, struct error *err);
/* Works like log_step_back, but passes over the entries that cannot match. On a channel it stops at
 * every drop and rename, since those decide where the history goes on. */
int log_matcher_search_back(struct log_matcher *matcher, const char *channel, int64_t *place,
                            struct digest *digest, struct error *err);
/* Returns 1 if a checked entry matches, and 0 if it does not. */
int log_matcher_matches(struct log_matcher *matcher, const struct entry *entry, struct error *err);
