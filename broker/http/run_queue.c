#include "broker/http/run_queue.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "artifacts/receipt/signed_json.h"
#include "base/mutex.h"
#include "broker/http/spool.h"
#include "broker/run/recovery.h"
#include "broker/view/describe.h"

struct feed {
    struct errand *errand;
    struct spool spool;
    struct errand_output output; /* under the mutex: what the followers may read of the spool */
    bool cut;
};

struct errand {
    struct task task; /* first, so that the pool's pointer is to the errand */
    TAILQ_ENTRY(errand) link;
    struct errands *all;
    struct caller caller;
    struct account *account;
    struct ticket ticket;
    struct order order; /* empty once it is done */
    int cancel;

    /* The rest is under the mutex. */
    pthread_cond_t changed;  /* its phase has changed */
    pthread_cond_t has_news; /* that, or it has more output */
    unsigned holders;
    enum errand_phase phase;
    struct claim place;
    struct claim memory;
    bool withdrawn; /* it has left the workers' queue, because it was cancelled */
    bool failed;
    struct error failure;
    struct feed feeds[2];
};

struct errands {
    struct server *server;
    /* Records the runs that are cancelled in the queue, since every worker may be busy for long. */
    struct pool *cancellations;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, errand) live;
    struct errand_counts counts;
    bool closed;
};

int errands_start(struct server *server, struct errands **out, struct error *err)
{
    struct errands *all = *out = malloc(sizeof *all);
    if (!all)
        return error_memory(err);
    *all = (struct errands){.server = server, .mutex = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&all->live);
    return pool_start(1, &all->cancellations, err);
}

void errands_free(struct errands *errands)
{
    if (errands)
        pool_stop(errands->cancellations);
    free(errands);
}

void errands_close(struct errands *errands)
{
    HOLD(&errands->mutex);
    errands->closed = true;
}

void errands_cancel_all(struct errands *errands)
{
    HOLD(&errands->mutex);
    for (struct errand *each = TAILQ_FIRST(&errands->live); each; each = TAILQ_NEXT(each, link))
        eventfd_write(each->cancel, 1);
}

/* Call it under the mutex. */
static void cancel(struct errand *errand)
{
    struct errands *all = errand->all;
    eventfd_write(errand->cancel, 1);
    if (errand->phase != ERRAND_QUEUED || errand->withdrawn ||
        !pool_withdraw(all->server->service.pool, &errand->task))
        return;
    errand->withdrawn = true;
    pool_add(all->cancellations, &errand->task);
}

void errands_cancel_revoked(struct errands *errands)
{
    HOLD(&errands->mutex);
    for (struct errand *each = TAILQ_FIRST(&errands->live); each; each = TAILQ_NEXT(each, link))
        if (account_is_revoked(each->account))
            cancel(each);
}

struct errand_counts errands_count(struct errands *errands)
{
    HOLD(&errands->mutex);
    return errands->counts;
}

void errand_release(struct errand **held)
{
    struct errand *errand = TAKE(*held);
    if (!errand)
        return;
    pthread_mutex_lock(&errand->all->mutex);
    bool last = --errand->holders == 0;
    pthread_mutex_unlock(&errand->all->mutex);
    if (!last)
        return;
    order_free(&errand->order);
    ticket_release(&errand->ticket);
    fd_close(&errand->cancel);
    spool_close(&errand->feeds[0].spool);
    spool_close(&errand->feeds[1].spool);
    account_release(&errand->account);
    pthread_cond_destroy(&errand->changed);
    pthread_cond_destroy(&errand->has_news);
    free(errand);
}

/* `failure` is for one that is done, and has no entry. */
static void advance(struct errand *errand, enum errand_phase phase, const struct error *failure)
{
    struct errands *all = errand->all;
    HOLD(&all->mutex);
    all->counts.running += (phase == ERRAND_RUNNING) - (errand->phase == ERRAND_RUNNING);
    errand->phase = phase;
    errand->failed = failure;
    if (failure)
        errand->failure = *failure;
    if (phase == ERRAND_DONE) {
        TAILQ_REMOVE(&all->live, errand, link);
        all->counts.held -= errand->place.amount;
        /* A slow follower may hold the errand for much longer. */
        order_free(&errand->order);
        claim_release(&errand->memory);
        claim_release(&errand->place);
    }
    pthread_cond_broadcast(&errand->changed);
    pthread_cond_broadcast(&errand->has_news);
}

/* Nobody's reading holds up the code, and nothing that goes wrong here is the run's concern. */
static int write_to_feed(void *context, const void *data, size_t size, struct error *err)
{
    struct feed *feed = context;
    struct errands *all = feed->errand->all;
    feed->cut = feed->cut || feed->output.size + size > ERRAND_MAX_OUTPUT ||
                spool_write(&feed->spool, all->server->owner, data, size, err) < 0;
    if (feed->cut)
        return 0;
    HOLD(&all->mutex);
    feed->output =
        (struct errand_output){.file = feed->spool.file, .size = feed->output.size + size};
    pthread_cond_broadcast(&feed->errand->has_news);
    return 0;
}

static int check_not_cancelled(void *context, struct error *err)
{
    const struct errand *errand = context;
    return io_is_ready(errand->cancel) ? io_cancelled(err) : 0;
}

/* Edits that wait for the run's channel go first, or a long queue of runs would starve them. */
static void wait_for_edits(struct errand *errand)
{
    const char *channel = errand->order.request.channel;
    struct store_interrupt interrupt = {.check = check_not_cancelled, .context = errand};
    OWNED_NAME_LOCK place = {0};
    if (channel)
        name_lock_take(&place, &errand->all->server->names, channel, interrupt, &(struct error){0});
}

static int execute(struct errand *errand, struct entry *entry, struct error *err)
{
    const struct sink live[] = {{write_to_feed, &errand->feeds[0]},
                                {write_to_feed, &errand->feeds[1]}};
    struct run_request request = errand->order.request;
    request.live[0] = &live[0];
    request.live[1] = &live[1];
    request.cancel_fd = errand->cancel;

    OWNED_LOAN loan = {0};
    if (loan_begin(errand->all->server->service.handles, &errand->caller, &loan, err) < 0)
        return -1;
    loan.broker.ticket = &errand->ticket;
    /* The token may have been revoked since the server last looked. */
    if (account_check_token(errand->account, loan.broker.store, err) < 0)
        eventfd_write(errand->cancel, 1);
    if (run_execute(&loan.broker, &request, entry, err) == 0)
        return 0;
    /* If it has left an intent, no other process need ever come by to record it. */
    recovery_of_held(&loan.broker, errand->ticket.self.id, &(struct error){0});
    return -1;
}

static void work(struct task *task)
{
    OWNED_ERRAND *errand = (struct errand *)task;
    advance(errand, ERRAND_RUNNING, NULL);
    wait_for_edits(errand);

    struct error err;
    uint64_t began = clock_ms();
    OWNED_ENTRY entry = {0};
    bool recorded = execute(errand, &entry, &err) == 0;
    ticket_release(&errand->ticket);
    metrics_count_run(&errand->all->server->metrics, recorded ? entry.outcome.status : "refused",
                      clock_ms() - began);
    advance(errand, ERRAND_DONE, recorded ? NULL : &err);
}

static struct errand *find(struct errands *all, const char *id)
{
    for (struct errand *each = TAILQ_FIRST(&all->live); each; each = TAILQ_NEXT(each, link))
        if (strcmp(each->ticket.self.id, id) == 0)
            return each;
    return NULL;
}

/* Returns the one that has its ticket: an earlier one, or itself. */
static struct errand *enter(struct errand *fresh)
{
    HOLD(&fresh->all->mutex);
    struct errand *found = find(fresh->all, fresh->ticket.self.id);
    if (!found)
        TAILQ_INSERT_TAIL(&fresh->all->live, fresh, link);
    (found ?: fresh)->holders++;
    return found ?: fresh;
}

static int take_place(struct errand *errand, struct error *err)
{
    struct errands *all = errand->all;
    struct claim place = {.account = errand->account, .resource = RESOURCE_RUNS, .amount = 1};
    struct claim memory = {.account = errand->account,
                           .resource = RESOURCE_QUEUE_MEMORY,
                           .amount = sizeof *errand + order_memory(&errand->order)};
    HOLD(&all->mutex);
    if (all->closed)
        return error_set(err, ERROR_REFUSED, "the server is shutting down; try again");
    if (!claim_try(&errand->memory, memory) || !claim_try(&errand->place, place))
        return error_set(err, ERROR_BUSY,
                         "this caller's share of the queue is full, with %" PRIu64
                         " runs; try again in a moment",
                         account_held(errand->account, RESOURCE_RUNS));
    all->counts.held++;
    return 0;
}

/* Returns 1 if it is in the log already. */
static int accept_run(struct errand *errand, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY made = {0};
    struct broker ticketed = *broker;
    ticketed.ticket = &errand->ticket;
    int found = ticket_claim(broker, &errand->ticket, &made, err);
    if (found != 0 || take_place(errand, err) < 0)
        return found ?: -1;
    if ((errand->order.waits ? run_check : run_announce)(&ticketed, &errand->order.request, err) <
        0)
        return -1;
    errand->ticket.announced = !errand->order.waits;
    return 0;
}

int errands_submit(struct errands *errands, const struct broker *broker, struct account *account,
                   const struct ticket *ticket, json_t *document, struct errand **out,
                   struct error *err)
{
    OWNED_ERRAND *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return error_memory(err);
    *fresh = (struct errand){
        .task = {.work = work, .owner = account},
        .all = errands,
        .caller = *broker->caller,
        .ticket = *ticket,
        .account = account_retain(account),
        .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .changed = PTHREAD_COND_INITIALIZER,
        .has_news = PTHREAD_COND_INITIALIZER,
        .holders = 1,
    };
    for (size_t i = 0; i < COUNT_OF(fresh->feeds); i++)
        fresh->feeds[i] =
            (struct feed){.errand = fresh, .spool = spool_new(account), .output.file = -1};
    if (fresh->cancel < 0)
        return error_errno(err, errno, "cannot take on a run");
    if (order_read(&fresh->order, document, errands->server->service.terms, err) < 0)
        return -1;
    *out = enter(fresh);
    if (*out != fresh)
        return ticket_check_same(&(*out)->ticket, &ticket->fingerprint, err);

    int found = accept_run(fresh, broker, err);
    if (found != 0) {
        ticket_release(&fresh->ticket);
        advance(fresh, ERRAND_DONE, found < 0 ? err : NULL);
        return found < 0 ? -1 : 0;
    }
    snprintf(fresh->task.lane, sizeof fresh->task.lane, "%s", fresh->order.request.channel ?: "");
    advance(fresh, ERRAND_QUEUED, NULL);
    pool_add(errands->server->service.pool, &TAKE(fresh)->task);
    return 0;
}

static bool is_in_view(const struct errand *errand, const struct broker *broker)
{
    return errand->phase != ERRAND_ARRIVING &&
           caller_sees_channel(broker,
                               errand->order.request.channel ?: errand->caller.token.prefix);
}

struct errand *errands_find(struct errands *errands, const struct broker *broker, const char *id)
{
    HOLD(&errands->mutex);
    struct errand *found = find(errands, id);
    if (!found || !is_in_view(found, broker))
        return NULL;
    found->holders++;
    return found;
}

static json_t *describe(const struct errand *errand, bool with_command)
{
    const struct run_request *request = &errand->order.request;
    return describe_pending(errand->ticket.self.id, errand->phase == ERRAND_RUNNING,
                            request->channel, caller_label(&errand->caller).text,
                            with_command ? request->argv : NULL);
}

json_t *errands_describe(struct errands *errands, const struct broker *broker)
{
    json_t *list = json_array();
    HOLD(&errands->mutex);
    for (struct errand *each = TAILQ_FIRST(&errands->live); each; each = TAILQ_NEXT(each, link))
        if (is_in_view(each, broker))
            value_push(&list, describe(each, false));
    return list;
}

json_t *errand_describe(struct errand *errand)
{
    HOLD(&errand->all->mutex);
    return errand->phase == ERRAND_DONE ? json_null() : describe(errand, true);
}

const char *errand_id(const struct errand *errand)
{
    return errand->ticket.self.id;
}

int errand_await(struct errand *errand, enum errand_phase phase, struct store_interrupt interrupt,
                 struct error *err)
{
    HOLD(&errand->all->mutex);
    while (errand->phase < phase) {
        if (interrupt.check(interrupt.context, err) < 0)
            return -1;
        struct timespec until = clock_after_ms(WAIT_CHECK_MS);
        pthread_cond_clockwait(&errand->changed, &errand->all->mutex, CLOCK_MONOTONIC, &until);
    }
    if (errand->failed)
        *err = errand->failure;
    return errand->failed ? -1 : 0;
}

void errand_cancel(struct errand *errand)
{
    HOLD(&errand->all->mutex);
    cancel(errand);
}

bool errand_watch(struct errand *errand, struct errand_output seen[static 2], unsigned ms)
{
    struct timespec until = clock_after_ms(ms);
    const struct feed *feeds = errand->feeds;
    HOLD(&errand->all->mutex);
    while (errand->phase != ERRAND_DONE && feeds[0].output.size == seen[0].size &&
           feeds[1].output.size == seen[1].size &&
           pthread_cond_clockwait(&errand->has_news, &errand->all->mutex, CLOCK_MONOTONIC,
                                  &until) == 0)
        ;
    seen[0] = feeds[0].output;
    seen[1] = feeds[1].output;
    return errand->phase == ERRAND_DONE;
}
