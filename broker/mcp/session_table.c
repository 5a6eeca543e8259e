#include "broker/mcp/session_table.h"

#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "base/mutex.h"

enum {
    /* Beyond this many channels, the table forgets the news and the ended commands of the channel
     * that has gone longest without a call. */
    MAX_ROWS = 32,
};

struct row {
    struct channel_session session; /* comes first, so that it can be cast to its row */
    TAILQ_ENTRY(row) link;
    bool is_borrowed; /* If so, only the borrower may look at `session`, apart from its channel. */
    bool has_place;   /* The row counts towards MAX_LIVE_SESSIONS. */
};

struct session_table {
    struct session_settings settings;
    pthread_mutex_t mutex; /* guards the list, and each row's two flags */
    pthread_cond_t given_back;
    TAILQ_HEAD(, row) rows; /* The row that has gone longest without a call is first. */
    size_t row_count;
};

int session_table_new(const struct broker *broker, const struct run_request *terms,
                      struct session_table **out, struct error *err)
{
    struct session_table *table = *out = malloc(sizeof *table);
    if (!table)
        return error_memory(err);
    *table = (struct session_table){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .given_back = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&table->rows);
    return session_settings_read(&table->settings, broker, terms, err);
}

static void remove_row(struct session_table *table, struct row *row)
{
    TAILQ_REMOVE(&table->rows, row, link);
    table->row_count--;
    channel_session_free(&row->session);
    free(row);
}

void session_table_free(struct session_table *table)
{
    if (!table)
        return;
    struct row *row;
    TAILQ_FOREACH (row, &table->rows, link)
        if (row->session.holder)
            holder_thread_cancel(row->session.holder); /* so that they all end at once */
    for (struct row *next = TAILQ_FIRST(&table->rows); (row = next);) {
        next = TAILQ_NEXT(row, link);
        remove_row(table, row);
    }
    free(table);
}

const struct session_settings *session_table_settings(const struct session_table *table)
{
    return &table->settings;
}

static struct row *find_row(const struct session_table *table, const char *channel)
{
    struct row *row;
    TAILQ_FOREACH (row, &table->rows, link)
        if (strcmp(row->session.channel, channel) == 0)
            break;
    return row;
}

static struct row *add_row(struct session_table *table, const char *channel)
{
    struct row *row = calloc(1, sizeof *row);
    if (!row)
        return NULL;
    snprintf(row->session.channel, sizeof row->session.channel, "%s", channel);
    TAILQ_INSERT_TAIL(&table->rows, row, link);
    table->row_count++;
    return row;
}

static struct row *borrow_row(struct session_table *table, const char *channel)
{
    MUTEX_GUARD(&table->mutex);
    struct row *row;
    while ((row = find_row(table, channel)) && row->is_borrowed)
        pthread_cond_wait(&table->given_back, &table->mutex);
    row = row ?: add_row(table, channel);
    if (row)
        row->is_borrowed = true;
    return row;
}

struct channel_session *session_table_borrow(struct session_table *table,
                                             const struct broker *broker, const char *channel,
                                             struct error *err)
{
    struct row *row = borrow_row(table, channel);
    if (!row) {
        error_record(err, ERROR_SYSTEM, "out of memory");
        return NULL;
    }
    if (channel_session_is_lost(&row->session))
        channel_session_end(&row->session, broker, NULL);
    return &row->session;
}

static struct row *find_forgettable(const struct session_table *table)
{
    struct row *row;
    TAILQ_FOREACH (row, &table->rows, link)
        if (!row->is_borrowed && !row->has_place)
            break;
    return row;
}

void session_table_give_back(struct session_table *table, struct channel_session *session)
{
    struct row *row = (struct row *)session;
    MUTEX_GUARD(&table->mutex);
    row->is_borrowed = false;
    row->has_place = session->holder;
    TAILQ_REMOVE(&table->rows, row, link);
    TAILQ_INSERT_TAIL(&table->rows, row, link);
    struct row *unwanted = !entry_link_is_set(&session->started) ? row
                           : table->row_count > MAX_ROWS         ? find_forgettable(table)
                                                                 : NULL;
    if (unwanted)
        remove_row(table, unwanted);
    pthread_cond_broadcast(&table->given_back);
}

/* Says how readily a row gives up its place. Of equals, the first in the list does. */
enum readiness {
    NEVER,
    AS_LAST_RESORT,
    IF_NEEDED,
    AT_NO_LOSS,
};

static enum readiness readiness_of(const struct row *row, const struct broker *broker)
{
    if (!row->has_place || row->is_borrowed)
        return NEVER;
    if (channel_session_is_lost(&row->session))
        return AT_NO_LOSS;
    if (channel_session_count_running(&row->session) > 0)
        return NEVER;
    return strcmp(row->session.channel, caller_prefix(broker)) == 0 ? AS_LAST_RESORT : IF_NEEDED;
}

/* Gives the row a place. If that place was another row's, `displaced` gets that row as borrowed,
 * and the caller must end its session. */
static int take_place(struct session_table *table, struct row *taker, const struct broker *broker,
                      struct row **displaced, struct error *err)
{
    MUTEX_GUARD(&table->mutex);
    OWNED_BUFFER names = {0};
    size_t taken = 0;
    enum readiness best = NEVER;
    struct row *row;
    struct row *chosen = NULL;
    TAILQ_FOREACH (row, &table->rows, link) {
        if (!row->has_place || row == taker)
            continue;
        taken++;
        if (caller_sees_channel(broker, row->session.channel))
            buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", row->session.channel);
        enum readiness readiness = readiness_of(row, broker);
        chosen = readiness > best ? row : chosen;
        best = readiness > best ? readiness : best;
    }
    if (taken >= MAX_LIVE_SESSIONS && !chosen)
        return error_set(err, ERROR_BUSY,
                         "only %d channels can have a session at once, and a command runs in each "
                         "(%s); end one channel's commands with stop_command, or work on one of "
                         "those channels",
                         MAX_LIVE_SESSIONS, buffer_text(&names));
    if (taken >= MAX_LIVE_SESSIONS) {
        chosen->has_place = false;
        chosen->is_borrowed = true;
        *displaced = chosen;
    }
    taker->has_place = true;
    return 0;
}

int session_table_start(struct session_table *table, struct channel_session *session,
                        const struct broker *broker, const struct limits *limits, int cancel_fd,
                        struct error *err)
{
    struct row *displaced = NULL;
    if (session->holder)
        return 0;
    if (channel_session_check_free(session, broker, err) < 0 ||
        take_place(table, (struct row *)session, broker, &displaced, err) < 0)
        return -1;
    if (displaced) {
        struct channel_session *other = &displaced->session;
        if (!channel_session_is_lost(other) && caller_sees_channel(broker, other->channel))
            buffer_printf(&session->news,
                          "The session of %s was ended, because only %d channels can have one at "
                          "once. ",
                          other->channel, MAX_LIVE_SESSIONS);
        channel_session_end(other, broker, "another channel needed its place");
        session_table_give_back(table, other);
    }
    return channel_session_start(session, broker, &table->settings, limits, cancel_fd, err);
}
