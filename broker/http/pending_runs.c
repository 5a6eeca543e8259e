#include "broker/http/pending_runs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "base/mutex.h"
#include "base/threads.h"
#include "broker/http/spool.h"
#include "broker/run/recovery.h"
#include "broker/service/request_once.h"
#include "broker/view/describe.h"

struct live_output {
    struct queued_run *queued_run;
    struct spool spool;
    struct queued_run_output output; /* The mutex guards this part that readers may read. */
    bool cut;
};

struct queued_run {
    struct task task; /* This must be first, because its address is cast to the run's. */
    TAILQ_ENTRY(queued_run) link;
    struct pending_runs *all;
    struct caller caller;
    struct account *account;
    struct reserved_id reserved_id;
    struct parsed_request parsed; /* This is emptied when the run is done. */
    int cancel;
    struct live_input input;

    /* The mutex guards the remaining fields. */
    pthread_cond_t changed;        /* This is signalled when the phase changes. */
    pthread_cond_t output_changed; /* This is signalled then too, and on new output. */
    unsigned references;
    enum queued_run_phase phase;
    struct claim run_claim;
    struct claim memory;
    bool withdrawn; /* The run was cancelled, and has left the workers' queue. */
    bool failed;
    struct error failure;
    struct live_output outputs[2];
};

struct pending_runs {
    struct server *server;
    /* Records the runs that are cancelled in the queue, since every worker may be busy for long. */
    struct run_scheduler *cancellations;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, queued_run) live;
    struct queued_run_counts counts;
    bool closed;
    size_t thread_count; /* counts the threads of commands in sessions */
    pthread_cond_t thread_ended;
};

int pending_runs_start(struct server *server, struct pending_runs **out, struct error *err)
{
    struct pending_runs *all = *out = malloc(sizeof *all);
    if (!all)
        return error_memory(err);
    *all = (struct pending_runs){.server = server,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .thread_ended = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&all->live);
    return run_scheduler_start(1, &all->cancellations, err);
}

void pending_runs_free(struct pending_runs *pending_runs)
{
    if (!pending_runs)
        return;
    run_scheduler_stop(pending_runs->cancellations);
    pthread_mutex_lock(&pending_runs->mutex);
    while (pending_runs->thread_count > 0)
        pthread_cond_wait(&pending_runs->thread_ended, &pending_runs->mutex);
    pthread_mutex_unlock(&pending_runs->mutex);
    free(pending_runs);
}

void pending_runs_close(struct pending_runs *pending_runs)
{
    MUTEX_GUARD(&pending_runs->mutex);
    pending_runs->closed = true;
}

void pending_runs_cancel_all(struct pending_runs *pending_runs)
{
    MUTEX_GUARD(&pending_runs->mutex);
    for (struct queued_run *each = TAILQ_FIRST(&pending_runs->live); each;
         each = TAILQ_NEXT(each, link))
        eventfd_write(each->cancel, 1);
}

/* The caller holds the mutex. */
static void cancel(struct queued_run *queued_run)
{
    struct pending_runs *all = queued_run->all;
    eventfd_write(queued_run->cancel, 1);
    if (queued_run->phase != QUEUED_RUN_QUEUED || queued_run->withdrawn ||
        !run_scheduler_withdraw(all->server->service.pool, &queued_run->task))
        return;
    queued_run->withdrawn = true;
    run_scheduler_add(all->cancellations, &queued_run->task);
}

void pending_runs_cancel_revoked(struct pending_runs *pending_runs)
{
    MUTEX_GUARD(&pending_runs->mutex);
    for (struct queued_run *each = TAILQ_FIRST(&pending_runs->live); each;
         each = TAILQ_NEXT(each, link))
        if (account_is_revoked(each->account))
            cancel(each);
}

struct queued_run_counts pending_runs_count(struct pending_runs *pending_runs)
{
    MUTEX_GUARD(&pending_runs->mutex);
    return pending_runs->counts;
}

void queued_run_release(struct queued_run **held)
{
    struct queued_run *queued_run = TAKE(*held);
    if (!queued_run)
        return;
    pthread_mutex_lock(&queued_run->all->mutex);
    bool last = --queued_run->references == 0;
    pthread_mutex_unlock(&queued_run->all->mutex);
    if (!last)
        return;
    parsed_request_free(&queued_run->parsed);
    reserved_id_release(&queued_run->reserved_id);
    fd_close(&queued_run->cancel);
    live_input_close(&queued_run->input);
    spool_close(&queued_run->outputs[0].spool);
    spool_close(&queued_run->outputs[1].spool);
    account_release(&queued_run->account);
    pthread_cond_destroy(&queued_run->changed);
    pthread_cond_destroy(&queued_run->output_changed);
    free(queued_run);
}

static void *work_on_own_thread(void *context)
{
    struct queued_run *queued_run = context;
    struct pending_runs *all = queued_run->all;
    queued_run->task.work(&queued_run->task);
    MUTEX_GUARD(&all->mutex);
    all->thread_count--;
    pthread_cond_broadcast(&all->thread_ended);
    return NULL;
}

/* A command in a session needs no new container, and may be a server that runs for hours. So it
 * gets a thread of its own, and takes a worker only if there is none to be had. The caller holds
 * the mutex. */
static void schedule(struct queued_run *queued_run)
{
    struct thread thread = {0};
    if (queued_run->parsed.request.session &&
        thread_start(&thread, work_on_own_thread, queued_run) == 0) {
        pthread_detach(thread.id);
        queued_run->all->thread_count++;
    } else {
        run_scheduler_add(queued_run->all->server->service.pool, &queued_run->task);
    }
}

/* Moves the run to a phase. `failure` is given for a run that is done and has no entry. */
static void advance(struct queued_run *queued_run, enum queued_run_phase phase,
                    const struct error *failure)
{
    struct pending_runs *all = queued_run->all;
    MUTEX_GUARD(&all->mutex);
    all->counts.running +=
        (phase == QUEUED_RUN_RUNNING) - (queued_run->phase == QUEUED_RUN_RUNNING);
    queued_run->phase = phase;
    queued_run->failed = failure;
    if (failure)
        queued_run->failure = *failure;
    /* This is done under the mutex, so that `cancel` finds every queued run in the pool. */
    if (phase == QUEUED_RUN_QUEUED)
        schedule(queued_run);
    if (phase == QUEUED_RUN_DONE) {
        live_input_stop(&queued_run->input);
        TAILQ_REMOVE(&all->live, queued_run, link);
        all->counts.held -= queued_run->run_claim.amount;
        /* A slow reader of the output may keep the queued run for much longer. */
        parsed_request_free(&queued_run->parsed);
        claim_release(&queued_run->memory);
        claim_release(&queued_run->run_claim);
    }
    pthread_cond_broadcast(&queued_run->changed);
    pthread_cond_broadcast(&queued_run->output_changed);
}

/* Spools output, so that a slow reader never holds up the code. A failure only ends the live
 * output. */
static int write_live_output(void *context, const void *data, size_t size, struct error *err)
{
    struct live_output *live_output = context;
    struct pending_runs *all = live_output->queued_run->all;
    live_output->cut = live_output->cut ||
                       live_output->output.size + size > QUEUED_RUN_MAX_OUTPUT ||
                       spool_write(&live_output->spool, all->server->owner, data, size, err) < 0;
    if (live_output->cut)
        return 0;
    MUTEX_GUARD(&all->mutex);
    live_output->output = (struct queued_run_output){.file = live_output->spool.file,
                                                     .size = live_output->output.size + size};
    pthread_cond_broadcast(&live_output->queued_run->output_changed);
    return 0;
}

static int check_not_cancelled(void *context, struct error *err)
{
    const struct queued_run *queued_run = context;
    return io_is_ready(queued_run->cancel) ? io_cancelled(err) : 0;
}

/* Edits that wait for the run's channel go first, or a long queue of runs would starve them. */
static void wait_for_edits(struct queued_run *queued_run)
{
    const char *channel = queued_run->parsed.request.channel;
    struct store_interrupt interrupt = {.check = check_not_cancelled, .context = queued_run};
    OWNED_NAME_LOCK run_claim = {0};
    if (channel)
        name_lock_take(&run_claim, &queued_run->all->server->names, channel, interrupt,
                       &(struct error){0});
}

static int execute(struct queued_run *queued_run, struct entry *entry, struct error *err)
{
    const struct sink live[] = {{write_live_output, &queued_run->outputs[0]},
                                {write_live_output, &queued_run->outputs[1]}};
    struct run_request request = queued_run->parsed.request;
    request.live[0] = &live[0];
    request.live[1] = &live[1];
    request.cancel_fd = queued_run->cancel;

    OWNED_POOLED_BROKER pooled = {0};
    if (store_pool_acquire(queued_run->all->server->service.handles, &queued_run->caller, &pooled,
                           err) < 0)
        return -1;
    pooled.broker.reserved_id = &queued_run->reserved_id;
    /* The token may have been revoked since the server last looked. */
    if (account_check_token(queued_run->account, pooled.broker.store, err) < 0)
        eventfd_write(queued_run->cancel, 1);
    if (run_execute(&pooled.broker, &request, entry, err) == 0)
        return 0;
    /* The run may have left an intent, and no other process may ever come to record it. */
    recovery_of_locked_run(&pooled.broker, queued_run->reserved_id.self.id, &(struct error){0});
    return -1;
}

static void work(struct task *task)
{
    OWNED_QUEUED_RUN *queued_run = (struct queued_run *)task;
    advance(queued_run, QUEUED_RUN_RUNNING, NULL);
    wait_for_edits(queued_run);

    struct error err;
    uint64_t began = clock_ms();
    OWNED_ENTRY entry = {0};
    bool recorded = execute(queued_run, &entry, &err) == 0;
    reserved_id_release(&queued_run->reserved_id);
    metrics_count_run(&queued_run->all->server->metrics,
                      recorded ? entry.outcome.status : "refused", clock_ms() - began);
    advance(queued_run, QUEUED_RUN_DONE, recorded ? NULL : &err);
}

static struct queued_run *find(struct pending_runs *all, const char *id)
{
    for (struct queued_run *each = TAILQ_FIRST(&all->live); each; each = TAILQ_NEXT(each, link))
        if (strcmp(each->reserved_id.self.id, id) == 0)
            return each;
    return NULL;
}

/* Retains and returns the run that has this reserved id, which is `fresh` unless one came
 * earlier. */
static struct queued_run *find_or_insert(struct queued_run *fresh)
{
    MUTEX_GUARD(&fresh->all->mutex);
    struct queued_run *found = find(fresh->all, fresh->reserved_id.self.id);
    if (!found)
        TAILQ_INSERT_TAIL(&fresh->all->live, fresh, link);
    (found ?: fresh)->references++;
    return found ?: fresh;
}

static int claim_queue_space(struct queued_run *queued_run, struct error *err)
{
    struct pending_runs *all = queued_run->all;
    struct claim run_claim = {
        .account = queued_run->account, .resource = RESOURCE_RUNS, .amount = 1};
    struct claim memory = {.account = queued_run->account,
                           .resource = RESOURCE_QUEUE_MEMORY,
                           .amount =
                               sizeof *queued_run + parsed_request_memory(&queued_run->parsed)};
    MUTEX_GUARD(&all->mutex);
    if (all->closed)
        return error_set(err, ERROR_REFUSED, "the server is shutting down; try again");
    if (!claim_try(&queued_run->memory, memory) || !claim_try(&queued_run->run_claim, run_claim))
        return error_set(err, ERROR_BUSY,
                         "this caller's share of the queue is full, with %" PRIu64
                         " runs; try again in a moment",
                         account_held(queued_run->account, RESOURCE_RUNS));
    all->counts.held++;
    return 0;
}

/* Returns 1 if the run is in the log already, 0 if it is accepted, or -1. */
static int accept_run(struct queued_run *queued_run, const struct broker *broker, struct error *err)
{
    OWNED_ENTRY made = {0};
    struct broker with_id = *broker;
    with_id.reserved_id = &queued_run->reserved_id;
    int found = reserved_id_claim(broker, &queued_run->reserved_id, &made, err);
    if (found != 0 || claim_queue_space(queued_run, err) < 0)
        return found ?: -1;
    if ((queued_run->parsed.waits ? run_check : run_announce)(&with_id, &queued_run->parsed.request,
                                                              err) < 0)
        return -1;
    queued_run->reserved_id.announced = !queued_run->parsed.waits;
    return 0;
}

int pending_runs_submit(struct pending_runs *pending_runs, const struct broker *broker,
                        struct account *account, const struct reserved_id *reserved_id,
                        json_t *document, struct queued_run **out, struct error *err)
{
    OWNED_QUEUED_RUN *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return error_memory(err);
    *fresh = (struct queued_run){
        .task = {.work = work, .owner = account},
        .all = pending_runs,
        .caller = *broker->caller,
        .reserved_id = *reserved_id,
        .account = account_retain(account),
        .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .changed = PTHREAD_COND_INITIALIZER,
        .output_changed = PTHREAD_COND_INITIALIZER,
        .references = 1,
    };
    for (size_t i = 0; i < COUNT_OF(fresh->outputs); i++)
        fresh->outputs[i] = (struct live_output){
            .queued_run = fresh, .spool = spool_new(account), .output.file = -1};
    if (fresh->cancel < 0)
        return error_errno(err, errno, "cannot take on a run");
    if (parsed_request_read(&fresh->parsed, document, pending_runs->server->service.terms, err) < 0)
        return -1;
    struct run_request *request = &fresh->parsed.request;
    if ((request->streams_stdin || request->terminal) &&
        live_input_open(&fresh->input, request, err) < 0)
        return -1;
    *out = find_or_insert(fresh);
    if (*out != fresh)
        return reserved_id_check_same(&(*out)->reserved_id, &reserved_id->fingerprint, err);

    int found = accept_run(fresh, broker, err);
    if (found != 0) {
        reserved_id_release(&fresh->reserved_id);
        advance(fresh, QUEUED_RUN_DONE, found < 0 ? err : NULL);
        return found < 0 ? -1 : 0;
    }
    snprintf(fresh->task.lane, sizeof fresh->task.lane, "%s", fresh->parsed.request.channel ?: "");
    advance(TAKE(fresh), QUEUED_RUN_QUEUED, NULL);
    return 0;
}

static bool is_in_view(const struct queued_run *queued_run, const struct broker *broker)
{
    return queued_run->phase != QUEUED_RUN_ARRIVING &&
           caller_sees_channel(broker, queued_run->parsed.request.channel
                                           ?: queued_run->caller.token.prefix);
}

struct queued_run *pending_runs_find(struct pending_runs *pending_runs, const struct broker *broker,
                                     const char *id)
{
    MUTEX_GUARD(&pending_runs->mutex);
    struct queued_run *found = find(pending_runs, id);
    if (!found || !is_in_view(found, broker))
        return NULL;
    found->references++;
    return found;
}

static json_t *describe(const struct queued_run *queued_run, bool with_command)
{
    const struct run_request *request = &queued_run->parsed.request;
    json_t *out = describe_pending(
        queued_run->reserved_id.self.id, queued_run->phase == QUEUED_RUN_RUNNING, request->channel,
        caller_label(&queued_run->caller).text, with_command ? request->argv : NULL);
    labels_sign(request->labels, &out);
    if (request->session) {
        value_set(&out, "session", json_string(request->session));
        value_set(&out, "session_event", json_string("command"));
    }
    return out;
}

json_t *pending_runs_describe(struct pending_runs *pending_runs, const struct broker *broker,
                              bool with_command)
{
    json_t *list = json_array();
    MUTEX_GUARD(&pending_runs->mutex);
    for (struct queued_run *each = TAILQ_FIRST(&pending_runs->live); each;
         each = TAILQ_NEXT(each, link))
        if (is_in_view(each, broker))
            value_push(&list, describe(each, with_command));
    return list;
}

json_t *queued_run_describe(struct queued_run *queued_run)
{
    MUTEX_GUARD(&queued_run->all->mutex);
    return queued_run->phase == QUEUED_RUN_DONE ? json_null() : describe(queued_run, true);
}

const char *queued_run_id(const struct queued_run *queued_run)
{
    return queued_run->reserved_id.self.id;
}

int queued_run_await(struct queued_run *queued_run, enum queued_run_phase phase,
                     struct store_interrupt interrupt, struct error *err)
{
    pthread_mutex_t *mutex = &queued_run->all->mutex;
    MUTEX_GUARD(mutex);
    while (queued_run->phase < phase)
        if (wait_unless_interrupted(&queued_run->changed, mutex, interrupt, err) < 0)
            return -1;
    if (queued_run->failed)
        *err = queued_run->failure;
    return queued_run->failed ? -1 : 0;
}

struct live_input *queued_run_input(struct queued_run *queued_run, const struct caller *caller,
                                    struct error *err)
{
    if (strcmp(caller_label(caller).text, caller_label(&queued_run->caller).text) == 0)
        return &queued_run->input;
    error_record(err, ERROR_DENIED, "only the caller that started a run can give it input");
    return NULL;
}

void queued_run_cancel(struct queued_run *queued_run)
{
    MUTEX_GUARD(&queued_run->all->mutex);
    cancel(queued_run);
}

bool queued_run_watch(struct queued_run *queued_run, struct queued_run_output seen[static 2],
                      unsigned ms)
{
    struct timespec until = clock_after_ms(ms);
    const struct live_output *outputs = queued_run->outputs;
    MUTEX_GUARD(&queued_run->all->mutex);
    while (queued_run->phase != QUEUED_RUN_DONE && outputs[0].output.size == seen[0].size &&
           outputs[1].output.size == seen[1].size &&
           pthread_cond_clockwait(&queued_run->output_changed, &queued_run->all->mutex,
                                  CLOCK_MONOTONIC, &until) == 0)
        ;
    seen[0] = outputs[0].output;
    seen[1] = outputs[1].output;
    return queued_run->phase == QUEUED_RUN_DONE;
}
