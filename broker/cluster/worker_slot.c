#include "broker/cluster/worker_slot.h"

#include <openssl/crypto.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/mutex.h"
#include "net/egress/journal.h"

struct seat {
    LIST_ENTRY(seat) link;
    struct seats *all;
    struct seat_terms terms;
    atomic_uint holders;
    int wake;

    /* The rest is under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct seat_state state;
    struct protocol_word holder;
    uint64_t news;
    uint64_t journal_bytes;
    bool cancelled;
    bool closed;
    int result;
    struct digest account;
};

void seat_terms_free(struct seat_terms *terms)
{
    buffer_free(&terms->assignment);
    cargo_free(&terms->cargo);
}

void seat_release(struct seat **held)
{
    struct seat *seat = TAKE(*held);
    if (!seat || --seat->holders > 0)
        return;
    seat_terms_free(&seat->terms);
    fd_close(&seat->wake);
    pthread_cond_destroy(&seat->changed);
    free(seat);
}

const struct seat_terms *seat_terms(const struct seat *seat)
{
    return &seat->terms;
}

int seat_open(struct seats *seats, struct seat_terms *terms, struct seat **seat, struct error *err)
{
    OWNED_FD wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0 || !(*seat = malloc(sizeof **seat)))
        return error_errno(err, errno, "cannot wait for a worker");
    **seat = (struct seat){.all = seats,
                           .terms = *terms,
                           .holders = 1,
                           .wake = fd_take(&wake),
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER,
                           .result = -1};
    *terms = (struct seat_terms){0};
    HOLD(&seats->mutex);
    LIST_INSERT_HEAD(&seats->open, *seat, link);
    return 0;
}

struct seat_state seat_await(struct seat *seat, int cancel_fd, unsigned ms)
{
    struct pollfd events[] = {{seat->wake, .events = POLLIN}, {cancel_fd, .events = POLLIN}};
    poll(events, COUNT_OF(events), (int)ms);
    eventfd_read(seat->wake, &(eventfd_t){0});
    HOLD(&seat->mutex);
    return seat->state;
}

static void advance(struct seat *seat, enum seat_stage stage)
{
    seat->state.stage = stage;
    seat->state.heard_ms = clock_ms();
    eventfd_write(seat->wake, 1);
    pthread_cond_broadcast(&seat->changed);
}

void seat_admit(struct seat *seat)
{
    HOLD(&seat->mutex);
    advance(seat, SEAT_ADMITTED);
}

void seat_cancel(struct seat *seat)
{
    HOLD(&seat->mutex);
    seat->cancelled = true;
}

int seat_close(struct seat *seat, struct digest *account)
{
    pthread_mutex_lock(&seat->all->mutex);
    LIST_REMOVE(seat, link);
    pthread_mutex_unlock(&seat->all->mutex);
    HOLD(&seat->mutex);
    seat->closed = true;
    pthread_cond_broadcast(&seat->changed);
    *account = seat->account;
    return fd_take(&seat->result);
}

static int fail(struct seat *seat, const struct error *cause)
{
    if (!seat->state.failed)
        seat->state.failure = *cause;
    seat->state.failed = true;
    eventfd_write(seat->wake, 1);
    return -1;
}

void seat_fail(struct seat *seat, const struct error *cause)
{
    HOLD(&seat->mutex);
    fail(seat, cause);
}

static bool is_word(const char *given, const struct protocol_word *word)
{
    return CRYPTO_memcmp(given, word->text, WORKER_WORD_DIGITS) == 0;
}

static struct seat *find(struct seats *seats, const char *id, const char *token)
{
    HOLD(&seats->mutex);
    for (struct seat *each = LIST_FIRST(&seats->open); each; each = LIST_NEXT(each, link)) {
        if (strcmp(each->terms.run.id, id) == 0 && is_word(token, &each->terms.token)) {
            each->holders++;
            return each;
        }
    }
    return NULL;
}

static int check_live(const struct seat *seat, struct error *err)
{
    if (seat->state.stage == SEAT_DELIVERED)
        return error_set(err, ERROR_CONFLICT, "the run has its result already");
    if (seat->closed || seat->state.failed)
        return error_set(err, ERROR_CONFLICT, "the run has ended");
    return 0;
}

static int recognise(struct seat *seat, const char *holder, const char *version, struct error *err)
{
    HOLD(&seat->mutex);
    if (!seat->holder.text[0])
        memcpy(seat->holder.text, holder, WORKER_WORD_DIGITS);
    if (!is_word(holder, &seat->holder))
        return error_set(err, ERROR_DENIED, "the run has another worker");
    if (strcmp(version, protocol_version().text) == 0)
        return check_live(seat, err);
    error_record(err, ERROR_CONFLICT,
                 "the worker is version %.*s, and the broker %s; give both the same image",
                 WORKER_WORD_DIGITS, version, protocol_version().text);
    return fail(seat, err);
}

int seat_find(struct seats *seats, const char *id, const char *bearer, const char *version,
              struct seat **seat, struct error *err)
{
    bool sound = strlen(bearer) == 2 * WORKER_WORD_DIGITS + 1;
    if (!seats || !sound || !(*seat = find(seats, id, bearer)))
        return error_set(err, ERROR_DENIED,
                         "that is not the credential of a run that is under way");
    return recognise(*seat, bearer + WORKER_WORD_DIGITS + 1, version, err);
}

static int check_admitted(const struct seat *seat, struct error *err)
{
    if (check_live(seat, err) < 0)
        return -1;
    return seat->state.stage == SEAT_ADMITTED
               ? 0
               : error_set(err, ERROR_BUSY, "the worker has not been admitted");
}

int seat_check_admitted(struct seat *seat, struct error *err)
{
    HOLD(&seat->mutex);
    return check_admitted(seat, err);
}

int seat_claim(struct seat *seat, const char *pod, struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_BEAT_MS);
    HOLD(&seat->mutex);
    if (seat->state.stage == SEAT_OPEN) {
        snprintf(seat->state.pod, sizeof seat->state.pod, "%s", pod);
        advance(seat, SEAT_CLAIMED);
    }
    while (seat->state.stage == SEAT_CLAIMED && !seat->closed &&
           pthread_cond_clockwait(&seat->changed, &seat->mutex, CLOCK_MONOTONIC, &until) == 0)
        ;
    return check_admitted(seat, err);
}

int seat_hear(struct seat *seat, const struct news *news, struct error *err)
{
    HOLD(&seat->mutex);
    if (check_admitted(seat, err) < 0)
        return -1;
    seat->state.heard_ms = clock_ms();
    if (news->number <= seat->news)
        return seat->cancelled;
    seat->journal_bytes += news->parts[NEWS_JOURNAL].size;
    if (news->number != ++seat->news || seat->journal_bytes > JOURNAL_MAX_BYTES) {
        error_record(err, ERROR_INVALID, "the worker's news has a gap, or too long a journal");
        return fail(seat, err);
    }
    seat->state.started |= news->started;
    for (size_t i = 0; i < NEWS_PARTS; i++)
        if (news->parts[i].size > 0 &&
            sink_write(&seat->terms.parts[i], news->parts[i].data, news->parts[i].size, err) < 0)
            return fail(seat, err);
    return seat->cancelled;
}

int seat_deliver(struct seat *seat, int *file, const struct digest *account, struct error *err)
{
    HOLD(&seat->mutex);
    if (check_admitted(seat, err) < 0)
        return -1;
    seat->result = fd_take(file);
    seat->account = *account;
    advance(seat, SEAT_DELIVERED);
    return 0;
}
