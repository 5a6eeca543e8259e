/* Starts and ends a session, and signs the entries for both. */
#include <stdio.h>
#include <sys/eventfd.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "base/mutex.h"
#include "broker/channel/channel.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/core/idempotency.h"
#include "broker/session/holder_private.h"
#include "executor/supervise/session_container.h"

void holder_stop(struct holder *holder, const char *reason)
{
    MUTEX_GUARD(&holder->mutex);
    holder->reason = holder->reason ?: reason;
    eventfd_write(holder->stop_fd, 1);
}

static int set_event(struct holder *holder, const char *event, struct error *err)
{
    const struct session_terms *terms = &holder->run.admitted.new_session;
    json_decref(holder->run.session);
    holder->run.session =
        json_pack("{ss ss sI sI}", "id", holder->start.id, "event", event, "idleMs",
                  (json_int_t)terms->idle_ms, "lifetimeMs", (json_int_t)terms->lifetime_ms);
    return holder->run.session ? 0 : error_memory(err);
}

/* The channel is locked by now, and has no other session. */
static int plan(struct run *run, struct error *err)
{
    struct holder *holder = (struct holder *)run;
    holder->listener = session_registry_claim(
        run->broker, holder->request.channel ?: holder->start.id, holder->end.self.id,
        run->admitted.new_session.most_sessions, &holder->claim, err);
    if (holder->listener < 0 || set_event(holder, "end", err) < 0)
        return -1;
    return site_local.plan(run, err);
}

/* Fills in and commits the run's entry, which for the moment is the session's start. */
static int commit_start(struct holder *holder, struct error *err)
{
    struct run *run = &holder->run;
    struct entry *start = run->entry;
    OWNED_JOURNAL_POSITION end = {0};
    entry_start(start, ENTRY_RUN, holder->end.origin);
    start->self = holder->start;
    memcpy(start->channel, holder->end.channel, sizeof start->channel);
    status_from_exec(&start->outcome, &(struct exec_outcome){.status = EXEC_EXITED});
    if (channel_follow_head(run->broker, start, NULL, err) < 0 ||
        run_describe_execution(run, true, err) < 0 || set_event(holder, "start", err) < 0 ||
        run_describe_request(run, err) < 0 || run_seal_nothing(run, err) < 0 ||
        seal_state(run->broker, start, &start->parent_state, &run->skipped, NULL, err) < 0 ||
        network_seal_so_far(&run->network, start, &end, err) < 0)
        return -1;
    start->advanced = start->channel[0] && !holder->request.drill;
    if (log_append(run->broker->store, start, err) < 0)
        return -1;
    network_mark_sealed(&run->network, &end);
    skipped_free(&run->skipped);
    run->skipped = (struct skipped){0};
    return 0;
}

/* Takes ownership of `ports`, and returns the object that describes the session, or NULL. */
static json_t *begin(struct holder *holder, json_t *ports, struct error *err)
{
    struct run *run = &holder->run;
    json_auto_t *owned = ports;
    OWNED_ENTRY start = {0};
    run->entry = &start;
    run->broker = holder->starter;
    int result = commit_start(holder, err);
    run->entry = &holder->end;
    run->broker = &holder->broker;
    if (result < 0)
        return NULL;
    run->outcome.started = true; /* A session that has a start must get its end. */

    struct timespec expiry;
    uint64_t lifetime_ms = run->admitted.new_session.lifetime_ms;
    clock_gettime(CLOCK_REALTIME, &expiry);
    uint64_t ms = (uint64_t)expiry.tv_nsec / 1000000 + lifetime_ms;
    expiry = (struct timespec){.tv_sec = expiry.tv_sec + (time_t)(ms / 1000),
                               .tv_nsec = (long)(ms % 1000 * 1000000)};
    json_t *description =
        json_pack("{ss ss ss ss sO}", "id", start.self.id, "channel", start.channel, "started",
                  start.started.text, "expires", clock_format(expiry).text, "ports", owned);
    if (!description)
        error_record(err, ERROR_SYSTEM, "out of memory");
    return description;
}

/* Says why the commands that were running have ended, and makes an ordinary end a success. */
static void conclude(struct holder *holder)
{
    struct exec_outcome *outcome = &holder->run.outcome;
    enum exec_status status = outcome->status;
    holder_stop(holder, status == EXEC_TIMEOUT ? "lifetime" : "limit");
    holder->ending = *outcome;
    holder->ending.stat_tree = NULL;
    if (status == EXEC_TIMEOUT || status == EXEC_CANCELLED) {
        snprintf(holder->ending.detail, sizeof holder->ending.detail, "%s",
                 status == EXEC_TIMEOUT ? "the session reached its --lifetime"
                                        : "the session was stopped");
        outcome->status = EXEC_EXITED;
    } else {
        size_t size = strlen(outcome->detail);
        snprintf(holder->ending.detail + size, sizeof holder->ending.detail - size,
                 "%sthe session has ended", size > 0 ? "; " : "");
    }
    /* A put can still change the files. */
    stat_tree_free(&outcome->stat_tree);
}

static int keep_alive(struct run *run, struct container *container, struct error *err)
{
    struct holder *holder = (struct holder *)run;
    holder->container = container;
    holder->most_bytes = run->admitted.limits.of[LIMIT_OUTBOX_SIZE];
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        holder->most_bytes += run->workspace.trees[tree].usage.bytes;
    if (session_container_await(container, err) < 0)
        return -1;
    json_t *ports = holder_open_ports(holder, err);
    json_auto_t *description = ports ? begin(holder, ports, err) : NULL;
    if (!description || session_registry_publish(&holder->claim, description, err) < 0 ||
        holder_listen_start(holder, err) < 0)
        return -1;
    fd_close(&run->channel_lock);
    holder->settings->on_ready(holder->settings->context, description);

    int result = session_container_watch(container, holder->stop_fd, &run->outcome, err);
    conclude(holder);
    if (holder->settings->on_ending)
        holder->settings->on_ending(holder->settings->context, holder->end.self.id);
    holder->has_failed = result < 0;
    if (result < 0)
        holder->failure = *err;
    holder_listen_finish(holder);
    return result;
}

/* Runs the session, and then makes the run's entry follow the session's last command. */
static int execute(struct run *run, struct error *err)
{
    struct holder *holder = (struct holder *)run;
    struct entry *end = run->entry;
    int result = site_local.execute(run, err);
    if (!run->outcome.started)
        return result;
    holder->request.cancel_fd = -1; /* What ended the session must not also cut its seal short. */
    end->started = clock_now();
    value_set(&end->execution, "ended", json_string(holder->reason ?: "limit"));
    value_set(&end->execution, "pause", json_string(session_container_pause_name(PAUSE_ENDED)));
    struct error failure;
    if (lease_savepoint(&run->lease, &failure) == 0 &&
        channel_follow_head(run->broker, end, run->channel_lock < 0 ? &run->channel_lock : NULL,
                            &failure) == 0 &&
        run_seal_nothing(run, &failure) == 0 && holder_follow_parent(holder, end, &failure) == 0)
        return result;
    if (result == 0)
        *err = failure;
    return -1;
}

static void holder_free(struct holder *holder)
{
    /* The session must be gone before the channel's lock is released, or the next run would be
     * refused. */
    session_registry_withdraw(&holder->claim);
    run_free(&holder->run);
    entry_free(&holder->end);
    fd_close(&holder->listener);
    for (size_t i = 0; i < SESSION_MAX_PORTS; i++)
        fd_close(&holder->port_listeners[i]);
    fd_close(&holder->stop_fd);
    fd_close(&holder->ended_fd);
    fd_close(&holder->abort_fd);
    if (!holder->settings->owns_process)
        fd_close(&holder->claim.file);
}

int holder_run(const struct broker *broker, const struct holder_settings *settings,
               struct error *err)
{
    struct site site = site_local;
    site.plan = plan;
    site.execute = execute;
    OWNED(holder_free)
    struct holder holder = {.request = *settings->request,
                            .broker = *broker,
                            .starter = broker,
                            .settings = settings,
                            .claim = {.folder = -1, .file = -1},
                            .listener = -1,
                            .stop_fd = eventfd(0, EFD_CLOEXEC),
                            .ended_fd = eventfd(0, EFD_CLOEXEC),
                            .abort_fd = eventfd(0, EFD_CLOEXEC),
                            .store_mutex = PTHREAD_MUTEX_INITIALIZER,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < SESSION_MAX_PORTS; i++)
        holder.port_listeners[i] = -1;
    holder.broker.reserved_id = NULL;
    holder.run = run_new(&holder.broker, &holder.request, &holder.end);
    holder.run.site = &site;
    holder.run.use_container = keep_alive;
    if (broker->reserved_id)
        holder.start = broker->reserved_id->self;
    else
        entry_new_id(&holder.start);
    if (holder.stop_fd < 0 || holder.ended_fd < 0 || holder.abort_fd < 0)
        return error_errno(err, errno, "cannot prepare the session");
    if (run_take_steps(&holder.run, err) < 0)
        return -1;
    /* A failed download has an entry, although no session began. */
    return holder.last_used_ms ? 0 : error_set(err, ERROR_SYSTEM, "%s", holder.end.outcome.error);
}
