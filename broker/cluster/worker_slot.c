#include "broker/cluster/worker_slot.h"

#include <openssl/crypto.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/mutex.h"
#include "net/egress/journal.h"

struct worker_slot {
    LIST_ENTRY(worker_slot) link;
    struct worker_slots *all;
    struct worker_slot_terms terms;
    atomic_uint holders;
    int wake;

    /* The rest is under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct worker_slot_state state;
    struct protocol_word holder;
    uint64_t news;
    uint64_t journal_bytes;
    bool cancelled;
    bool closed;
    int result;
    struct digest account;
};

void worker_slot_terms_free(struct worker_slot_terms *terms)
{
    buffer_free(&terms->assignment);
    transfer_set_free(&terms->transfer_set);
}

void worker_slot_release(struct worker_slot **held)
{
    struct worker_slot *worker_slot = TAKE(*held);
    if (!worker_slot || --worker_slot->holders > 0)
        return;
    worker_slot_terms_free(&worker_slot->terms);
    fd_close(&worker_slot->wake);
    pthread_cond_destroy(&worker_slot->changed);
    free(worker_slot);
}

const struct worker_slot_terms *worker_slot_terms(const struct worker_slot *worker_slot)
{
    return &worker_slot->terms;
}

int worker_slot_open(struct worker_slots *worker_slots, struct worker_slot_terms *terms,
                     struct worker_slot **worker_slot, struct error *err)
{
    OWNED_FD wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0 || !(*worker_slot = malloc(sizeof **worker_slot)))
        return error_errno(err, errno, "cannot wait for a worker");
    **worker_slot = (struct worker_slot){.all = worker_slots,
                                         .terms = *terms,
                                         .holders = 1,
                                         .wake = fd_take(&wake),
                                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .result = -1};
    *terms = (struct worker_slot_terms){0};
    HOLD(&worker_slots->mutex);
    LIST_INSERT_HEAD(&worker_slots->open, *worker_slot, link);
    return 0;
}

struct worker_slot_state worker_slot_await(struct worker_slot *worker_slot, int cancel_fd,
                                           unsigned ms)
{
    struct pollfd events[] = {{worker_slot->wake, .events = POLLIN}, {cancel_fd, .events = POLLIN}};
    poll(events, COUNT_OF(events), (int)ms);
    eventfd_read(worker_slot->wake, &(eventfd_t){0});
    HOLD(&worker_slot->mutex);
    return worker_slot->state;
}

static void advance(struct worker_slot *worker_slot, enum worker_slot_stage stage)
{
    worker_slot->state.stage = stage;
    worker_slot->state.heard_ms = clock_ms();
    eventfd_write(worker_slot->wake, 1);
    pthread_cond_broadcast(&worker_slot->changed);
}

void worker_slot_admit(struct worker_slot *worker_slot)
{
    HOLD(&worker_slot->mutex);
    advance(worker_slot, WORKER_SLOT_ADMITTED);
}

void worker_slot_cancel(struct worker_slot *worker_slot)
{
    HOLD(&worker_slot->mutex);
    worker_slot->cancelled = true;
}

int worker_slot_close(struct worker_slot *worker_slot, struct digest *account)
{
    pthread_mutex_lock(&worker_slot->all->mutex);
    LIST_REMOVE(worker_slot, link);
    pthread_mutex_unlock(&worker_slot->all->mutex);
    HOLD(&worker_slot->mutex);
    worker_slot->closed = true;
    pthread_cond_broadcast(&worker_slot->changed);
    *account = worker_slot->account;
    return fd_take(&worker_slot->result);
}

static int fail(struct worker_slot *worker_slot, const struct error *cause)
{
    if (!worker_slot->state.failed)
        worker_slot->state.failure = *cause;
    worker_slot->state.failed = true;
    eventfd_write(worker_slot->wake, 1);
    return -1;
}

void worker_slot_fail(struct worker_slot *worker_slot, const struct error *cause)
{
    HOLD(&worker_slot->mutex);
    fail(worker_slot, cause);
}

static bool is_word(const char *given, const struct protocol_word *word)
{
    return CRYPTO_memcmp(given, word->text, WORKER_WORD_DIGITS) == 0;
}

static struct worker_slot *find(struct worker_slots *worker_slots, const char *id,
                                const char *token)
{
    HOLD(&worker_slots->mutex);
    for (struct worker_slot *each = LIST_FIRST(&worker_slots->open); each;
         each = LIST_NEXT(each, link)) {
        if (strcmp(each->terms.run.id, id) == 0 && is_word(token, &each->terms.token)) {
            each->holders++;
            return each;
        }
    }
    return NULL;
}

static int check_live(const struct worker_slot *worker_slot, struct error *err)
{
    if (worker_slot->state.stage == WORKER_SLOT_DELIVERED)
        return error_set(err, ERROR_CONFLICT, "the run has its result already");
    if (worker_slot->closed || worker_slot->state.failed)
        return error_set(err, ERROR_CONFLICT, "the run has ended");
    return 0;
}

static int recognise(struct worker_slot *worker_slot, const char *holder, const char *version,
                     struct error *err)
{
    HOLD(&worker_slot->mutex);
    if (!worker_slot->holder.text[0])
        memcpy(worker_slot->holder.text, holder, WORKER_WORD_DIGITS);
    if (!is_word(holder, &worker_slot->holder))
        return error_set(err, ERROR_DENIED, "the run has another worker");
    if (strcmp(version, protocol_version().text) == 0)
        return check_live(worker_slot, err);
    error_record(err, ERROR_CONFLICT,
                 "the worker is version %.*s, and the broker %s; give both the same image",
                 WORKER_WORD_DIGITS, version, protocol_version().text);
    return fail(worker_slot, err);
}

int worker_slot_find(struct worker_slots *worker_slots, const char *id, const char *bearer,
                     const char *version, struct worker_slot **worker_slot, struct error *err)
{
    bool sound = strlen(bearer) == 2 * WORKER_WORD_DIGITS + 1;
    if (!worker_slots || !sound || !(*worker_slot = find(worker_slots, id, bearer)))
        return error_set(err, ERROR_DENIED,
                         "that is not the credential of a run that is under way");
    return recognise(*worker_slot, bearer + WORKER_WORD_DIGITS + 1, version, err);
}

static int check_admitted(const struct worker_slot *worker_slot, struct error *err)
{
    if (check_live(worker_slot, err) < 0)
        return -1;
    return worker_slot->state.stage == WORKER_SLOT_ADMITTED
               ? 0
               : error_set(err, ERROR_BUSY, "the worker has not been admitted");
}

int worker_slot_check_admitted(struct worker_slot *worker_slot, struct error *err)
{
    HOLD(&worker_slot->mutex);
    return check_admitted(worker_slot, err);
}

int worker_slot_claim(struct worker_slot *worker_slot, const char *pod, struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_BEAT_MS);
    HOLD(&worker_slot->mutex);
    if (worker_slot->state.stage == WORKER_SLOT_OPEN) {
        snprintf(worker_slot->state.pod, sizeof worker_slot->state.pod, "%s", pod);
        advance(worker_slot, WORKER_SLOT_CLAIMED);
    }
    while (worker_slot->state.stage == WORKER_SLOT_CLAIMED && !worker_slot->closed &&
           pthread_cond_clockwait(&worker_slot->changed, &worker_slot->mutex, CLOCK_MONOTONIC,
                                  &until) == 0)
        ;
    return check_admitted(worker_slot, err);
}

int worker_slot_hear(struct worker_slot *worker_slot, const struct news *news, struct error *err)
{
    HOLD(&worker_slot->mutex);
    if (check_admitted(worker_slot, err) < 0)
        return -1;
    worker_slot->state.heard_ms = clock_ms();
    if (news->number <= worker_slot->news)
        return worker_slot->cancelled;
    worker_slot->journal_bytes += news->parts[NEWS_JOURNAL].size;
    if (news->number != ++worker_slot->news || worker_slot->journal_bytes > JOURNAL_MAX_BYTES) {
        error_record(err, ERROR_INVALID, "the worker's news has a gap, or too long a journal");
        return fail(worker_slot, err);
    }
    worker_slot->state.started |= news->started;
    for (size_t i = 0; i < NEWS_PARTS; i++)
        if (news->parts[i].size > 0 && sink_write(&worker_slot->terms.parts[i], news->parts[i].data,
                                                  news->parts[i].size, err) < 0)
            return fail(worker_slot, err);
    return worker_slot->cancelled;
}

int worker_slot_deliver(struct worker_slot *worker_slot, int *file, const struct digest *account,
                        struct error *err)
{
    HOLD(&worker_slot->mutex);
    if (check_admitted(worker_slot, err) < 0)
        return -1;
    worker_slot->result = fd_take(file);
    worker_slot->account = *account;
    advance(worker_slot, WORKER_SLOT_DELIVERED);
    return 0;
}
