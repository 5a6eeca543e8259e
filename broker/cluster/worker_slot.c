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
    struct worker_slot_setup setup;
    atomic_uint references;
    int wake;

    /* The rest is under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct worker_slot_state state;
    struct protocol_text worker_id;
    uint64_t update;
    uint64_t journal_bytes;
    bool cancelled;
    bool closed;
    int result;
    struct digest report;
};

void worker_slot_setup_free(struct worker_slot_setup *setup)
{
    buffer_free(&setup->assignment);
    transfer_set_free(&setup->transfer_set);
}

void worker_slot_release(struct worker_slot **held)
{
    struct worker_slot *slot = TAKE(*held);
    if (!slot || --slot->references > 0)
        return;
    worker_slot_setup_free(&slot->setup);
    fd_close(&slot->wake);
    pthread_cond_destroy(&slot->changed);
    free(slot);
}

const struct worker_slot_setup *worker_slot_setup(const struct worker_slot *slot)
{
    return &slot->setup;
}

int worker_slot_open(struct worker_slots *slots, struct worker_slot_setup *setup,
                     struct worker_slot **slot, struct error *err)
{
    OWNED_FD wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0 || !(*slot = malloc(sizeof **slot)))
        return error_errno(err, errno, "cannot wait for a worker");
    **slot = (struct worker_slot){.all = slots,
                                  .setup = *setup,
                                  .references = 1,
                                  .wake = fd_take(&wake),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER,
                                  .result = -1};
    *setup = (struct worker_slot_setup){0};
    MUTEX_GUARD(&slots->mutex);
    LIST_INSERT_HEAD(&slots->open, *slot, link);
    return 0;
}

struct worker_slot_state worker_slot_await(struct worker_slot *slot, int cancel_fd, unsigned ms)
{
    struct pollfd events[] = {{.fd = slot->wake, .events = POLLIN},
                              {.fd = cancel_fd, .events = POLLIN}};
    poll(events, COUNT_OF(events), (int)ms);
    eventfd_read(slot->wake, &(eventfd_t){0});
    MUTEX_GUARD(&slot->mutex);
    return slot->state;
}

static void advance(struct worker_slot *slot, enum worker_slot_stage stage)
{
    slot->state.stage = stage;
    slot->state.last_contact_ms = clock_ms();
    eventfd_write(slot->wake, 1);
    pthread_cond_broadcast(&slot->changed);
}

void worker_slot_admit(struct worker_slot *slot)
{
    MUTEX_GUARD(&slot->mutex);
    advance(slot, WORKER_SLOT_ADMITTED);
}

void worker_slot_cancel(struct worker_slot *slot)
{
    MUTEX_GUARD(&slot->mutex);
    slot->cancelled = true;
}

int worker_slot_close(struct worker_slot *slot, struct digest *report)
{
    pthread_mutex_lock(&slot->all->mutex);
    LIST_REMOVE(slot, link);
    pthread_mutex_unlock(&slot->all->mutex);
    MUTEX_GUARD(&slot->mutex);
    slot->closed = true;
    pthread_cond_broadcast(&slot->changed);
    *report = slot->report;
    return fd_take(&slot->result);
}

static int fail(struct worker_slot *slot, const struct error *cause)
{
    if (!slot->state.failed)
        slot->state.failure = *cause;
    slot->state.failed = true;
    eventfd_write(slot->wake, 1);
    return -1;
}

void worker_slot_fail(struct worker_slot *slot, const struct error *cause)
{
    MUTEX_GUARD(&slot->mutex);
    fail(slot, cause);
}

static bool equals_secret(const char *given, const struct protocol_text *word)
{
    return CRYPTO_memcmp(given, word->text, WORKER_SECRET_DIGITS) == 0;
}

static struct worker_slot *find(struct worker_slots *slots, const char *id, const char *token)
{
    MUTEX_GUARD(&slots->mutex);
    for (struct worker_slot *each = LIST_FIRST(&slots->open); each; each = LIST_NEXT(each, link)) {
        if (strcmp(each->setup.run.id, id) == 0 && equals_secret(token, &each->setup.token)) {
            each->references++;
            return each;
        }
    }
    return NULL;
}

static int check_live(const struct worker_slot *slot, struct error *err)
{
    if (slot->state.stage == WORKER_SLOT_DELIVERED)
        return error_set(err, ERROR_CONFLICT, "the run has its result already");
    if (slot->closed || slot->state.failed)
        return error_set(err, ERROR_CONFLICT, "the run has ended");
    return 0;
}

static int check_worker(struct worker_slot *slot, const char *worker_id, const char *version,
                        struct error *err)
{
    MUTEX_GUARD(&slot->mutex);
    if (!slot->worker_id.text[0])
        memcpy(slot->worker_id.text, worker_id, WORKER_SECRET_DIGITS);
    if (!equals_secret(worker_id, &slot->worker_id))
        return error_set(err, ERROR_DENIED, "the run has another worker");
    if (strcmp(version, protocol_version().text) == 0)
        return check_live(slot, err);
    error_record(err, ERROR_CONFLICT,
                 "the worker is version %.*s, and the broker %s; give both the same image",
                 WORKER_SECRET_DIGITS, version, protocol_version().text);
    return fail(slot, err);
}

int worker_slot_find(struct worker_slots *slots, const char *id, const char *bearer,
                     const char *version, struct worker_slot **slot, struct error *err)
{
    bool well_formed = strlen(bearer) == 2 * WORKER_SECRET_DIGITS + 1;
    if (!slots || !well_formed || !(*slot = find(slots, id, bearer)))
        return error_set(err, ERROR_DENIED,
                         "that is not the credential of a run that is under way");
    return check_worker(*slot, bearer + WORKER_SECRET_DIGITS + 1, version, err);
}

static int check_admitted(const struct worker_slot *slot, struct error *err)
{
    if (check_live(slot, err) < 0)
        return -1;
    return slot->state.stage == WORKER_SLOT_ADMITTED
               ? 0
               : error_set(err, ERROR_BUSY, "the worker has not been admitted");
}

int worker_slot_check_admitted(struct worker_slot *slot, struct error *err)
{
    MUTEX_GUARD(&slot->mutex);
    return check_admitted(slot, err);
}

int worker_slot_claim(struct worker_slot *slot, const char *pod, struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_HEARTBEAT_MS);
    MUTEX_GUARD(&slot->mutex);
    if (slot->state.stage == WORKER_SLOT_OPEN) {
        snprintf(slot->state.pod, sizeof slot->state.pod, "%s", pod);
        advance(slot, WORKER_SLOT_CLAIMED);
    }
    while (slot->state.stage == WORKER_SLOT_CLAIMED && !slot->closed &&
           pthread_cond_clockwait(&slot->changed, &slot->mutex, CLOCK_MONOTONIC, &until) == 0)
        ;
    return check_admitted(slot, err);
}

int worker_slot_take_update(struct worker_slot *slot, const struct worker_update *update,
                            struct error *err)
{
    MUTEX_GUARD(&slot->mutex);
    if (check_admitted(slot, err) < 0)
        return -1;
    slot->state.last_contact_ms = clock_ms();
    if (update->number <= slot->update)
        return slot->cancelled;
    slot->journal_bytes += update->parts[UPDATE_JOURNAL].size;
    if (update->number != ++slot->update || slot->journal_bytes > JOURNAL_MAX_BYTES) {
        error_record(err, ERROR_INVALID, "the worker's update has a gap, or too long a journal");
        return fail(slot, err);
    }
    slot->state.started |= update->started;
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        if (update->parts[i].size > 0 && sink_write(&slot->setup.parts[i], update->parts[i].data,
                                                    update->parts[i].size, err) < 0)
            return fail(slot, err);
    return slot->cancelled;
}

int worker_slot_deliver(struct worker_slot *slot, int *file, const struct digest *report,
                        struct error *err)
{
    MUTEX_GUARD(&slot->mutex);
    if (check_admitted(slot, err) < 0)
        return -1;
    slot->result = fd_take(file);
    slot->report = *report;
    advance(slot, WORKER_SLOT_DELIVERED);
    return 0;
}
