/* Searches the log from its newest entry back, by testing the entries' summaries (see summary.h).
 */
#pragma once

#include "artifacts/log/summary.h"
#include "base/threads.h"

/* Describes an entry that is to be tested. */
struct summary_candidate {
    struct digest entry;
    struct summary summary;
    /* The test may read through this handle only. Tests that run at the same time have different
     * handles, and different numbers below THREADS_MAX_WORKERS. */
    struct store *store;
    size_t worker;
};

/* Returns 1 if the entry is wanted, or 0. */
typedef int summary_test(void *context, const struct summary_candidate *candidate,
                         struct error *err);

struct summary_search {
    struct store *store;
    const char *channel; /* or NULL, for the whole log */
    summary_test *test;
    void *context;
    bool reads_content; /* The test is slow, so a long search is shared among the spare cores. */
    /* These start as NULL. They keep the threads' caches warm from one match to the next. */
    struct store *handles[THREADS_MAX_WORKERS];
};

void summary_search_free(struct summary_search *search);
/* Works like log_step_back, but passes over the entries that the test does not want. `*place` must
 * not be beyond the log's size. */
int summary_search_back(struct summary_search *search, int64_t *place, struct digest *digest,
                        struct error *err);
