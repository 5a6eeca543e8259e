#include "artifacts/log/summary_search.h"

#include <inttypes.h>

#include "artifacts/log/log.h"
#include "artifacts/store/store_private.h"

enum {
    /* A thread searches this many positions at a time. */
    BLOCK = 512,
};

#define SUMMARIES "SELECT entry, position, summary FROM log LEFT JOIN summaries USING (position) "
#define NO_SUMMARIES "SELECT entry, position, NULL FROM log "
#define IN_RANGE "WHERE position >= ? AND position < ? "
#define ON_CHANNEL "AND channel = ? "
#define NEWEST_FIRST "ORDER BY position DESC"

static int query(struct store *store, const char *channel, int64_t start, int64_t end,
                 sqlite3_stmt **row, struct error *err)
{
    static const char *const queries[2][2] = {
        {SUMMARIES IN_RANGE NEWEST_FIRST, SUMMARIES IN_RANGE ON_CHANNEL NEWEST_FIRST},
        {NO_SUMMARIES IN_RANGE NEWEST_FIRST, NO_SUMMARIES IN_RANGE ON_CHANNEL NEWEST_FIRST},
    };
    return db_query(store->db, row, err, queries[store->is_outdated][channel != NULL],
                    channel ? "iit" : "ii", start, end, channel);
}

static int read_row(sqlite3_stmt *row, struct buffer *stored, struct summary_candidate *candidate,
                    struct error *err)
{
    OWNED_BUFFER statement = {0};
    buffer_truncate(stored, 0);
    db_column_append(row, 2, stored);
    if (db_column_bytes(row, 0, &candidate->entry, sizeof candidate->entry, err) < 0 ||
        buffer_check(stored, err) < 0)
        return -1;
    if (stored->size == 0 &&
        (log_read_statement(candidate->store, &candidate->entry, &statement, err) < 0 ||
         summary_encode(&statement, stored, err) < 0))
        return -1;
    return summary_decode(stored, &candidate->summary, err);
}

/* Searches back from `*place` as far as `start`. The candidate needs only its store and worker. */
static int search_range(const struct summary_search *search, int64_t start, int64_t *place,
                        struct summary_candidate *candidate, struct error *err)
{
    struct store *store = candidate->store;
    OWNED_BUFFER stored = {0};
    OWNED_ROW *row = NULL;
    int found = query(store, search->channel, start, *place, &row, err);
    for (; found > 0 && (search->channel || sqlite3_column_int64(row, 1) == *place - 1);
         found = db_next(store->db, row, err)) {
        *place = sqlite3_column_int64(row, 1);
        if (read_row(row, &stored, candidate, err) < 0 || store_check_interrupt(store, err) < 0)
            return -1;
        int wanted = search->test(search->context, candidate, err);
        if (wanted != 0)
            return wanted;
    }
    if (found >= 0 && !search->channel && *place > start)
        return error_set(err, ERROR_DAMAGED, "entry %" PRId64 " was removed from the log",
                         *place - 1);
    return found;
}

/* Block 0 is the newest. The search has the result of the first block that finds an entry or
 * fails. */
struct shared_search {
    struct summary_search *search;
    int64_t end;
    pthread_mutex_t lock; /* guards the remaining fields */
    size_t first_block;
    int result;
    int64_t place;
    struct digest digest;
    struct error *err;
};

static int open_handle(struct shared_search *shared, size_t worker, struct error *err)
{
    struct store **handle = &shared->search->handles[worker];
    if (*handle)
        return 0;
    if (store_open_sibling(shared->search->store, handle, err) < 0)
        return -1;
    /* Only the thread that began the search asks whether its caller has gone. */
    if (worker > 0)
        store_set_interrupt(*handle, (struct store_interrupt){0});
    /* Content is found through the index of chunks, which is larger than the default cache. */
    return db_script((*handle)->db, "PRAGMA cache_size = -16000", err);
}

static void search_block(void *context, size_t block, size_t worker)
{
    struct shared_search *shared = context;
    pthread_mutex_lock(&shared->lock);
    bool is_needed = block < shared->first_block;
    pthread_mutex_unlock(&shared->lock);
    if (!is_needed)
        return;

    struct error err = {0};
    int64_t place = shared->end - (int64_t)block * BLOCK;
    int result = open_handle(shared, worker, &err);
    struct summary_candidate candidate = {.store = shared->search->handles[worker],
                                          .worker = worker};
    if (result == 0)
        result = search_range(shared->search, place > BLOCK ? place - BLOCK : 0, &place, &candidate,
                              &err);

    pthread_mutex_lock(&shared->lock);
    if (result != 0 && block < shared->first_block) {
        shared->first_block = block;
        shared->result = result;
        shared->place = place;
        shared->digest = candidate.entry;
        *shared->err = err;
    }
    pthread_mutex_unlock(&shared->lock);
}

int summary_search_back(struct summary_search *search, int64_t *place, struct digest *digest,
                        struct error *err)
{
    /* A match that is near is not worth starting threads for. */
    int64_t start = search->reads_content && *place > BLOCK ? *place - BLOCK : 0;
    struct summary_candidate candidate = {.store = search->store};
    int result = search_range(search, start, place, &candidate, err);
    *digest = candidate.entry;
    if (result != 0 || start == 0)
        return result;

    struct shared_search shared = {.search = search,
                                   .end = start,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .first_block = SIZE_MAX,
                                   .err = err};
    threads_share((size_t)(start + BLOCK - 1) / BLOCK, search_block, &shared);
    *place = shared.place;
    *digest = shared.digest;
    return shared.result;
}

void summary_search_free(struct summary_search *search)
{
    for (size_t i = 0; i < COUNT_OF(search->handles); i++)
        store_close(TAKE(search->handles[i]));
}
