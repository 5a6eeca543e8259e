#include "executor/supervise/limit_watchdog.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/threads.h"
#include "executor/supervise/activity.h"
#include "executor/supervise/amounts.h"
#include "executor/supervise/proc_stats.h"

enum {
    TICK_MS = 10,
    /* Sparse files and hard links take no disk space, so the volume is also counted routinely. The
     * interval is at least this long, and grows to keep counting to a twentieth of the time. */
    ROUTINE_COUNT_MS = 250,
    ROUTINE_COUNT_SHARE = 20,
    /* After a slow count, the command runs for at most this long before the next count is
     * allowed. */
    MAX_COUNT_REST_MS = 100,
    /* Counting the memory that no process maps may take up to a fifth of the time. */
    HELD_COUNT_SHARE = 4,
    /* A command whose CPU is sampled may save up this much time, as a cgroup's period would let
     * it. */
    CPU_BURST_MS = 100,
    /* The usage that the container's /proc shows is brought up to date this often. */
    SHOW_USAGE_MS = 100,
    /* The watchdog's CPU time is not charged to the command, so its work for fallocate is bounded.
     * The counts that precede refusals may take up to a tenth of the time. */
    MAX_SPACE_ANSWERS_PER_TICK = 8,
    SPACE_COUNT_SHARE = 9,
};

struct watchdog {
    const struct exec_request *request;
    struct container *container;
    struct disk_usage *quota;
    struct exec_outcome *outcome;
    bool decided; /* The watchdog has decided the status. */
    bool paused;  /* The watchdog has paused the container. */
    uint64_t deadline;
    uint64_t started;

    uint64_t count_allowed;
    uint64_t count_due;
    uint64_t space_count_allowed;

    /* Room is made on another thread, so that the watchdog keeps enforcing every limit. */
    struct thread room_maker;
    atomic_bool room_maker_done;
    bool room_made;
    uint64_t least_free_bytes; /* how far the free space may fall while room is made */

    uint64_t sample_due;
    uint64_t sampled_at;
    struct proc_stats mapped; /* at the last sample */
    struct kernel_memory held;
    uint64_t held_due;
    bool over_memory;
    /* CPU time is sampled to limit it, or only to report it if the cgroup cannot. */
    bool samples_cpu;
    uint64_t cpu_seen_ms;
    bool cpu_dropped;
    int64_t cpu_credit_us;

    uint64_t setup_cpu_ms; /* what the cgroup had counted before the command started */
    uint64_t show_due;
    struct activity activity;
};

static uint64_t limit_of(const struct watchdog *watchdog, enum limit limit)
{
    return watchdog->container->spec.limits.of[limit];
}

static bool is_sampled(const struct watchdog *watchdog, enum controller controller)
{
    return !cgroup_has(watchdog->container->cgroup, controller);
}

static bool is_between_commands(const struct watchdog *watchdog)
{
    return watchdog->container->spec.session_ms && watchdog->container->command_count == 0;
}

static void decide(struct watchdog *watchdog, enum exec_status status)
{
    if (!watchdog->decided)
        watchdog->outcome->status = status;
    watchdog->decided = true;
}

/* The watchdog holds at most one pause. Pausing again stops any process that has woken itself. */
static void pause_container(struct watchdog *watchdog)
{
    const struct engine *engine = watchdog->container->engine;
    engine->pause(watchdog->container);
    if (watchdog->paused)
        engine->resume(watchdog->container);
    watchdog->paused = true;
}

static void resume_container(struct watchdog *watchdog)
{
    if (watchdog->paused)
        watchdog->container->engine->resume(watchdog->container);
    watchdog->paused = false;
}

static struct unlisted_files_query files_query(struct watchdog *watchdog,
                                               bool (*keep_going)(void *))
{
    return (struct unlisted_files_query){.proc = watchdog->container->init.views[INIT_VIEW_PROC],
                                         .volume = watchdog->quota->device,
                                         .keep_going = keep_going,
                                         .context = watchdog};
}

/* Shared memory that is held may be mapped too, and must not count twice. */
static uint64_t memory_used(const struct watchdog *watchdog)
{
    return watchdog->mapped.own_memory + watchdog->held.kernel +
           larger(watchdog->mapped.shared_memory,
                  watchdog->held.measured + watchdog->held.estimated);
}

/* Returns the sampled figure, or the cgroup's if there is one. */
static uint64_t memory_in_use(const struct watchdog *watchdog)
{
    return is_sampled(watchdog, CONTROLLER_MEMORY) ? memory_used(watchdog)
                                                   : cgroup_memory(watchdog->container->cgroup);
}

static void check_memory(struct watchdog *watchdog)
{
    uint64_t limit = limit_of(watchdog, LIMIT_MEMORY);
    if (memory_used(watchdog) > limit) {
        /* The parts of that figure were measured at different times, so all are measured again.
         * Measuring is slow, and the pause keeps the usage from growing in that time. */
        pause_container(watchdog);
        watchdog->mapped = proc_stats_read(watchdog->container->init.views[INIT_VIEW_PROC], true);
        kernel_memory_count(&watchdog->held, watchdog->container->init.views,
                            files_query(watchdog, NULL));
    }
    watchdog->outcome->peak_memory = larger(watchdog->outcome->peak_memory, memory_used(watchdog));
    /* The limit must be exceeded in two samples in a row, because a child between vfork and exec
     * doubles its parent's figure. */
    if (memory_used(watchdog) > limit && watchdog->over_memory)
        decide(watchdog, EXEC_MEMORY_LIMIT);
    watchdog->over_memory = memory_used(watchdog) > limit;
}

/* Adds the CPU time since the last sample to the outcome, and returns it. */
static uint64_t count_cpu(struct watchdog *watchdog)
{
    uint64_t seen_ms = watchdog->mapped.cpu_ms;
    /* The sum drops permanently when a process exits that nobody waits for. The sum also dips for
     * one sample when a child is reaped during that sample, and such a child must not be charged
     * twice. */
    uint64_t spent_ms = excess(seen_ms, watchdog->cpu_seen_ms);
    watchdog->cpu_dropped = seen_ms < watchdog->cpu_seen_ms && !watchdog->cpu_dropped;
    if (!watchdog->cpu_dropped)
        watchdog->cpu_seen_ms = seen_ms;
    watchdog->outcome->cpu_ms += spent_ms;
    return spent_ms;
}

static void check_cpu(struct watchdog *watchdog, uint64_t now, uint64_t spent_ms)
{
    uint64_t rate = limit_of(watchdog, LIMIT_CPUS);
    watchdog->cpu_credit_us +=
        (int64_t)((now - watchdog->sampled_at) * rate) - (int64_t)spent_ms * 1000;
    if (watchdog->cpu_credit_us > (int64_t)(CPU_BURST_MS * rate))
        watchdog->cpu_credit_us = (int64_t)(CPU_BURST_MS * rate);

    /* Code can wake itself from a pause that is made with signals. The code then only spends the
     * CPU time of its whole timeout sooner, and the run ends at that point. */
    if (watchdog->outcome->cpu_ms > rate * watchdog->request->timeout_ms / 1000 + CPU_BURST_MS)
        decide(watchdog, EXEC_TIMEOUT);
    else if (watchdog->cpu_credit_us < 0 && (spent_ms > 0 || !watchdog->paused))
        pause_container(watchdog);
}

static void sample(struct watchdog *watchdog, uint64_t now)
{
    watchdog->mapped = proc_stats_read(watchdog->container->init.views[INIT_VIEW_PROC], false);
    if (is_sampled(watchdog, CONTROLLER_MEMORY))
        check_memory(watchdog);
    uint64_t spent_ms = count_cpu(watchdog);
    if (is_sampled(watchdog, CONTROLLER_CPU))
        check_cpu(watchdog, now, spent_ms);
    watchdog->sampled_at = now;
    watchdog->sample_due = watchdog->over_memory ? now : now + 3 * (clock_ms() - now);
}

/* Returns after one report from the init, after a cancellation, or at the time `until`. */
static void wait_until(struct watchdog *watchdog, uint64_t until)
{
    struct pollfd events[] = {
        {.fd = watchdog->container->init.control, .events = POLLIN},
        {.fd = watchdog->request->cancel_fd, .events = POLLIN},
    };
    if (poll(events, COUNT_OF(events), (int)excess(until, clock_ms())) <= 0)
        return;
    MUTEX_GUARD(&watchdog->container->mutex);
    if (events[0].revents)
        init_client_receive(&watchdog->container->init);
    else
        decide(watchdog, EXEC_CANCELLED);
}

static bool continues(const struct watchdog *watchdog)
{
    return !watchdog->container->init.ended && !watchdog->decided;
}

/* Checks every limit except the disk quota. */
static void check_processes(struct watchdog *watchdog)
{
    uint64_t now = clock_ms();
    if (cgroup_ran_out_of_memory(watchdog->container->cgroup))
        decide(watchdog, EXEC_MEMORY_LIMIT);
    if (continues(watchdog) && now >= watchdog->deadline)
        decide(watchdog, EXEC_TIMEOUT);
    if (continues(watchdog) && now >= watchdog->sample_due &&
        (is_sampled(watchdog, CONTROLLER_MEMORY) || watchdog->samples_cpu))
        sample(watchdog, now);
    if (continues(watchdog) && watchdog->cpu_credit_us >= 0 && !watchdog->room_maker.running)
        resume_container(watchdog);
}

/* A memfd shows in no process's figures, but it does show in the host's total, so a jump in that
 * total makes a count due. */
static bool held_count_is_due(const struct watchdog *watchdog)
{
    if (!is_sampled(watchdog, CONTROLLER_MEMORY))
        return false;
    uint64_t growth = kernel_memory_host_growth(&watchdog->held);
    return clock_ms() >= watchdog->held_due ||
           (growth > MIB && memory_used(watchdog) + growth > limit_of(watchdog, LIMIT_MEMORY));
}

static bool during_held_count(void *context)
{
    struct watchdog *watchdog = context;
    wait_until(watchdog, 0);
    check_processes(watchdog);
    disk_usage_poll(watchdog->quota);
    /* The count cannot be interrupted to deal with the disk, so the container is paused until both
     * are done. */
    if (disk_usage_is_at_reserve(watchdog->quota))
        pause_container(watchdog);
    return continues(watchdog);
}

/* Returns the size of the deleted files that the container holds open on the volume. */
static uint64_t count_deleted(struct watchdog *watchdog, bool (*keep_going)(void *))
{
    struct unlisted_files_query query = files_query(watchdog, keep_going);
    if (query.proc >= 0)
        return unlisted_files_count(&query).on_volume;
    MUTEX_GUARD(&watchdog->container->mutex);
    return init_client_deleted_bytes(&watchdog->container->init);
}

static void count_held_memory(struct watchdog *watchdog)
{
    if (!continues(watchdog) || !held_count_is_due(watchdog))
        return;
    uint64_t began = clock_ms();
    /* The count updates a copy, because check_memory may make a count of its own during this
     * count. */
    struct kernel_memory held = watchdog->held;
    kernel_memory_count(&held, watchdog->container->init.views,
                        files_query(watchdog, during_held_count));
    watchdog->held = held;
    watchdog->held_due = clock_ms() + larger(TICK_MS, HELD_COUNT_SHARE * (clock_ms() - began));
}

static bool during_count(void *context)
{
    struct watchdog *watchdog = context;
    wait_until(watchdog, 0);
    count_held_memory(watchdog);
    check_processes(watchdog);
    return continues(watchdog) && !disk_usage_poll(watchdog->quota) &&
           !disk_usage_wants_room(watchdog->quota) && !disk_usage_is_at_reserve(watchdog->quota);
}

static void *make_room(void *context)
{
    struct watchdog *watchdog = context;
    watchdog->room_made = disk_usage_make_room(watchdog->quota);
    watchdog->room_maker_done = true;
    return NULL;
}

/* Keeps the container paused while room is made, and ends the command if the disk is then still at
 * its reserve. */
static void check_reserve(struct watchdog *watchdog)
{
    struct disk_usage *quota = watchdog->quota;
    if (!watchdog->room_maker.running && disk_usage_wants_room(quota)) {
        pause_container(watchdog);
        disk_usage_poll(quota);
        watchdog->least_free_bytes = smaller(quota->disk.free_bytes, quota->disk.reserve_bytes) / 2;
        watchdog->room_maker_done = false;
        quota->nothing_to_free = thread_start(&watchdog->room_maker, make_room, watchdog) != 0;
    } else if (watchdog->room_maker.running && watchdog->room_maker_done) {
        thread_join(&watchdog->room_maker);
        quota->nothing_to_free = !watchdog->room_made;
        disk_usage_poll(quota);
    } else if (watchdog->room_maker.running) {
        pause_container(watchdog); /* The pause is repeated, because code can wake itself. */
    }
    if (!watchdog->room_maker.running || quota->disk.free_bytes < watchdog->least_free_bytes)
        disk_usage_check_reserve(quota);
}

/* A pause takes a moment to hold, and a file that is closed or moved in that moment may be counted
 * twice. So an excess is dropped if a second complete count does not find it. */
static void count_paused(struct watchdog *watchdog)
{
    pause_container(watchdog);
    disk_usage_count(watchdog->quota, NULL, count_deleted(watchdog, NULL));
    if (!watchdog->quota->excess[0])
        return;
    struct disk_usage again = *watchdog->quota;
    again.excess[0] = '\0';
    pause_container(watchdog);
    if (disk_usage_count(&again, NULL, count_deleted(watchdog, NULL)) && !again.excess[0]) {
        watchdog->quota->used = again.used;
        watchdog->quota->holes = again.holes;
        watchdog->quota->excess[0] = '\0';
    }
}

static void rest_after_count(struct watchdog *watchdog, uint64_t began)
{
    watchdog->count_allowed = clock_ms() + smaller(clock_ms() - began, MAX_COUNT_REST_MS);
}

enum space_answer {
    SPACE_LATER,
    SPACE_GRANTED,
    SPACE_REFUSED,
};

/* The last count may be out of date, so the volume is counted again before a refusal. */
static enum space_answer judge_disk_space(struct watchdog *watchdog, uint64_t bytes)
{
    uint64_t began = clock_ms();
    disk_usage_poll(watchdog->quota);
    if (!disk_usage_can_take(watchdog->quota, bytes)) {
        if (began < larger(watchdog->count_allowed, watchdog->space_count_allowed))
            return SPACE_LATER;
        count_paused(watchdog);
        rest_after_count(watchdog, began);
        watchdog->space_count_allowed =
            clock_ms() + larger(TICK_MS, SPACE_COUNT_SHARE * (clock_ms() - began));
    }
    return !watchdog->quota->excess[0] && disk_usage_can_take(watchdog->quota, bytes)
               ? SPACE_GRANTED
               : SPACE_REFUSED;
}

/* Sampled memory is counted before each answer, so that the figure includes the last allocation. */
static enum space_answer judge_memory(struct watchdog *watchdog, uint64_t bytes)
{
    if (is_sampled(watchdog, CONTROLLER_MEMORY) && clock_ms() < watchdog->held_due)
        return SPACE_LATER;
    count_held_memory(watchdog);
    return bytes <= excess(watchdog->container->machine.memory, memory_in_use(watchdog))
               ? SPACE_GRANTED
               : SPACE_REFUSED;
}

/* Returns whether the init waits to allocate space for the command, how much, and where. */
static bool space_is_wanted(struct watchdog *watchdog, uint64_t *bytes, bool *in_memory)
{
    MUTEX_GUARD(&watchdog->container->mutex);
    *bytes = watchdog->container->init.wanted_bytes;
    *in_memory = watchdog->container->init.wants_memory;
    return watchdog->container->init.wants_space;
}

/* Returns whether the init had a question about space, and has now been answered. */
static bool answer_space(struct watchdog *watchdog)
{
    uint64_t bytes;
    bool in_memory;
    if (watchdog->room_maker.running || !space_is_wanted(watchdog, &bytes, &in_memory))
        return false;
    enum space_answer answer =
        in_memory ? judge_memory(watchdog, bytes) : judge_disk_space(watchdog, bytes);
    if (answer == SPACE_LATER)
        return false;
    MUTEX_GUARD(&watchdog->container->mutex);
    init_client_answer_space(&watchdog->container->init, answer == SPACE_GRANTED);
    return true;
}

/* Waits until the time `until`, and answers questions about space meanwhile. Returns early if an
 * answer needed a pause, so that the container is resumed. */
static void pass_tick(struct watchdog *watchdog, uint64_t until)
{
    bool was_paused = watchdog->paused;
    for (unsigned answers = 0; continues(watchdog);) {
        if (answers < MAX_SPACE_ANSWERS_PER_TICK)
            answers += answer_space(watchdog);
        if (clock_ms() >= until || watchdog->paused != was_paused)
            return;
        wait_until(watchdog, until);
    }
}

/* Code can notice a pause that is made with signals, so a container that is near no limit is never
 * paused. */
static void check_disk(struct watchdog *watchdog)
{
    uint64_t began = clock_ms();
    bool urgent = disk_usage_poll(watchdog->quota);
    /* Between a session's commands, the count before each seal takes the place of this one. */
    if (!urgent && began >= watchdog->count_due && !is_between_commands(watchdog)) {
        urgent = disk_usage_seems_over(watchdog->quota, count_deleted(watchdog, during_held_count),
                                       during_count, watchdog);
        watchdog->count_due =
            clock_ms() + larger(ROUTINE_COUNT_MS, ROUTINE_COUNT_SHARE * (clock_ms() - began));
    }
    if (urgent && continues(watchdog) && !watchdog->quota->excess[0] &&
        began >= watchdog->count_allowed) {
        count_paused(watchdog);
        rest_after_count(watchdog, began);
    }
    if (continues(watchdog) && !watchdog->quota->excess[0])
        check_reserve(watchdog);
    if (watchdog->quota->excess[0])
        decide(watchdog, EXEC_OUTBOX_LIMIT);
}

static uint64_t cpu_used_ms(const struct watchdog *watchdog)
{
    return larger(watchdog->outcome->cpu_ms,
                  excess(cgroup_cpu_ms(watchdog->container->cgroup), watchdog->setup_cpu_ms));
}

static void show_usage(struct watchdog *watchdog)
{
    if (!continues(watchdog) || clock_ms() < watchdog->show_due)
        return;
    machine_files_update(&watchdog->container->machine, memory_in_use(watchdog),
                         cpu_used_ms(watchdog));
    watchdog->show_due = clock_ms() + SHOW_USAGE_MS;
}

/* Takes on an excess that was found by the count before a session's seal. */
static void adopt_excess(struct watchdog *watchdog)
{
    MUTEX_GUARD(&watchdog->container->mutex);
    if (!watchdog->container->found_excess[0])
        return;
    memcpy(watchdog->quota->excess, watchdog->container->found_excess,
           sizeof watchdog->quota->excess);
    decide(watchdog, EXEC_OUTBOX_LIMIT);
}

/* Code that does not run cannot pass a limit. So while a session is idle, the watchdog only looks
 * for signs that its code has begun to run. */
static void wait_while_idle(struct watchdog *watchdog)
{
    struct container *container = watchdog->container;
    adopt_excess(watchdog);
    while (continues(watchdog) && is_between_commands(watchdog) && !watchdog->paused &&
           !watchdog->over_memory && !watchdog->room_maker.running &&
           clock_ms() < watchdog->deadline &&
           !space_is_wanted(watchdog, &(uint64_t){0}, &(bool){false}) &&
           activity_is_idle(&watchdog->activity, container)) {
        wait_until(watchdog, smaller(clock_ms() + ACTIVITY_TICK_MS, watchdog->deadline));
        adopt_excess(watchdog);
    }
}

static void watch(struct watchdog *watchdog)
{
    uint64_t start_deadline = clock_ms() + WATCHDOG_START_TIMEOUT_MS;
    while (!watchdog->container->init.ready && continues(watchdog) && clock_ms() < start_deadline)
        wait_until(watchdog, clock_ms() + TICK_MS);

    watchdog->started = watchdog->sampled_at = clock_ms();
    watchdog->deadline = watchdog->started + watchdog->request->timeout_ms;
    watchdog->count_due = watchdog->started + ROUTINE_COUNT_MS;
    watchdog->cpu_credit_us = (int64_t)(CPU_BURST_MS * limit_of(watchdog, LIMIT_CPUS));
    watchdog->show_due = watchdog->started + TICK_MS;
    watchdog->setup_cpu_ms = cgroup_cpu_ms(watchdog->container->cgroup);
    watchdog->samples_cpu = !cgroup_counts_cpu(watchdog->container->cgroup);
    while (watchdog->container->init.ready && continues(watchdog)) {
        uint64_t next = clock_ms() + (watchdog->over_memory ? 1 : TICK_MS);
        pass_tick(watchdog, smaller(next, watchdog->deadline));
        if (continues(watchdog))
            check_disk(watchdog);
        count_held_memory(watchdog);
        check_processes(watchdog);
        show_usage(watchdog);
        if (watchdog->container->spec.session_ms)
            wait_while_idle(watchdog);
    }

    /* A throttled init may be killed before it can say what was used. */
    watchdog->outcome->cpu_ms = cpu_used_ms(watchdog);
}

/* An excess overrides any other status, because an outbox that is over the quota must not even be
 * read. */
static int check_final_usage(struct disk_usage *quota, struct exec_outcome *outcome,
                             struct error *err)
{
    bool measured = false;
    if (!quota->excess[0]) {
        disk_usage_poll(quota);
        if (disk_usage_is_at_reserve(quota) && disk_usage_wants_room(quota)) {
            disk_usage_make_room(quota);
            disk_usage_poll(quota);
        }
        disk_usage_check_reserve(quota);
    }
    if (!quota->excess[0]) {
        outcome->stat_tree = stat_tree_gather(quota->dir, quota->used.entries);
        measured = disk_usage_count(quota, outcome->stat_tree, 0);
    }
    if (measured && !quota->excess[0])
        return 0;

    unsigned fit = disk_usage_trees_that_fit(quota, outcome->stat_tree);
    if (!quota->excess[0])
        return fit == WORKSPACE_TREE_COUNT
                   ? 0
                   : error_set(err, ERROR_SYSTEM, "cannot measure the outbox");
    outcome->status = EXEC_OUTBOX_LIMIT;
    outcome->trees_that_fit = fit;
    outcome->filled_disk = disk_usage_has_filled_disk(quota, outcome->stat_tree);
    snprintf(outcome->detail, sizeof outcome->detail, "%s", quota->excess);
    return 0;
}

static int conclude(struct watchdog *watchdog, struct error *err)
{
    const struct init_report *report = &watchdog->container->init.report;
    struct exec_outcome *outcome = watchdog->outcome;
    if (watchdog->container->ran_out_of_memory ||
        cgroup_ran_out_of_memory(watchdog->container->cgroup))
        decide(watchdog, EXEC_MEMORY_LIMIT);
    if (report->type == INIT_OVERDUE)
        decide(watchdog, EXEC_TIMEOUT);
    if (!watchdog->decided)
        watchdog->decided = init_client_read_exit(report, outcome);
    if (!watchdog->decided)
        return error_set(err, ERROR_SYSTEM, "the container ended without a report");
    return check_final_usage(watchdog->quota, outcome, err);
}

int watchdog_run(struct container *container, const struct exec_request *request,
                 struct kernel_memory baseline, struct exec_outcome *outcome, struct error *err)
{
    struct watchdog watchdog = {.request = request,
                                .container = container,
                                .quota = &container->quota,
                                .outcome = outcome,
                                .held = baseline};
    watch(&watchdog);
    /* These figures are read before the stop, because a daemon is slow to remove a container and
     * removes the cgroup with it. */
    outcome->wall_ms = clock_ms() - watchdog.started;
    uint64_t peak = cgroup_peak_memory(container->cgroup);
    container_stop(container);
    thread_join(&watchdog.room_maker);

    const struct init_report *report = &container->init.report;
    outcome->cpu_ms = larger(outcome->cpu_ms, report->cpu_ms);
    outcome->peak_memory = peak ?: larger(outcome->peak_memory, report->peak_memory);
    return conclude(&watchdog, err);
}
