#include "executor/supervise/watchdog.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/threads.h"
#include "executor/supervise/proc_stats.h"

enum {
    TICK_MS = 10,
    START_TIMEOUT_MS = 30000,
    /* Sparse files and hard links take no disk, so the volume is also counted now and then: this
     * often, or as seldom as keeps counting to a twentieth of the time. */
    ROUTINE_COUNT_MS = 250,
    ROUTINE_COUNT_SHARE = 20,
    /* The longest that a job is left to run, after a slow count, before the next is allowed. */
    MAX_COUNT_REST_MS = 100,
    /* Memory that no process maps is counted as often as keeps that to a fifth of the time. */
    HELD_COUNT_SHARE = 4,
    /* CPU time that a sampled job may save up, as a cgroup's period would let it. */
    CPU_BURST_MS = 100,
};

struct watchdog {
    const struct exec_request *request;
    struct container *container;
    struct disk_quota *quota;
    struct outcome *outcome;
    bool decided; /* the watchdog has decided the status */
    bool paused;  /* The watchdog has paused the container. */
    uint64_t deadline;
    uint64_t started;

    uint64_t count_allowed;
    uint64_t count_due;

    /* Room is made on a thread of its own, so that every limit is still watched meanwhile. */
    struct thread room_maker;
    atomic_bool room_maker_done;
    bool room_made;
    uint64_t least_free_bytes; /* that the disk may fall to meanwhile */

    uint64_t sample_due;
    uint64_t sampled_at;
    struct proc_stats mapped; /* at the last sample */
    struct held_memory held;
    uint64_t held_due;
    bool over_memory;
    bool samples_cpu; /* to limit it, or only to report it where the cgroup does not */
    uint64_t cpu_seen_ms;
    bool cpu_dropped;
    int64_t cpu_credit_us;
};

static uint64_t limit_of(const struct watchdog *dog, enum limit limit)
{
    return dog->container->spec.limits.of[limit];
}

static bool is_sampled(const struct watchdog *dog, enum controller controller)
{
    return !cgroup_has(dog->container->cgroup, controller);
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void decide(struct watchdog *dog, enum job_status status)
{
    if (!dog->decided)
        dog->outcome->status = status;
    dog->decided = true;
}

/* The watchdog holds at most one pause. Pausing again stops any process that has woken itself. */
static void pause_container(struct watchdog *dog)
{
    const struct engine *engine = dog->container->engine;
    engine->pause(dog->container);
    if (dog->paused)
        engine->resume(dog->container);
    dog->paused = true;
}

static void resume_container(struct watchdog *dog)
{
    if (dog->paused)
        dog->container->engine->resume(dog->container);
    dog->paused = false;
}

static struct held_files_query files_query(struct watchdog *dog, bool (*keep_going)(void *))
{
    return (struct held_files_query){.proc = dog->container->init.views[INIT_VIEW_PROC],
                                     .volume = dog->quota->device,
                                     .keep_going = keep_going,
                                     .context = dog};
}

/* Shared memory that is held may be mapped too, and must not count twice. */
static uint64_t memory_used(const struct watchdog *dog)
{
    return dog->mapped.own_memory + dog->held.kernel +
           larger(dog->mapped.shared_memory, dog->held.measured + dog->held.estimated);
}

static void check_memory(struct watchdog *dog)
{
    uint64_t limit = limit_of(dog, LIMIT_MEMORY);
    if (memory_used(dog) > limit) {
        /* The parts of that figure were taken at different times, so all are taken again. That is
         * slow, and a hog must not grow meanwhile. */
        pause_container(dog);
        dog->mapped = proc_stats_take(dog->container->init.views[INIT_VIEW_PROC], true);
        held_memory_count(&dog->held, dog->container->init.views, files_query(dog, NULL));
    }
    dog->outcome->peak_memory = larger(dog->outcome->peak_memory, memory_used(dog));
    /* Twice running, because a child between vfork and exec doubles its parent's figure. */
    if (memory_used(dog) > limit && dog->over_memory)
        decide(dog, JOB_MEMORY_LIMIT);
    dog->over_memory = memory_used(dog) > limit;
}

/* Adds the CPU time since the last sample to the outcome, and returns it. */
static uint64_t count_cpu(struct watchdog *dog)
{
    uint64_t seen_ms = dog->mapped.cpu_ms;
    /* The sum drops for good when a process goes that nobody waits for. It also dips for one sample
     * when a child is reaped in the middle of it, and that child must not be charged twice. */
    uint64_t spent_ms = seen_ms > dog->cpu_seen_ms ? seen_ms - dog->cpu_seen_ms : 0;
    dog->cpu_dropped = seen_ms < dog->cpu_seen_ms && !dog->cpu_dropped;
    if (!dog->cpu_dropped)
        dog->cpu_seen_ms = seen_ms;
    dog->outcome->cpu_ms += spent_ms;
    return spent_ms;
}

static void check_cpu(struct watchdog *dog, uint64_t now, uint64_t spent_ms)
{
    uint64_t rate = limit_of(dog, LIMIT_CPUS);
    dog->cpu_credit_us += (int64_t)((now - dog->sampled_at) * rate) - (int64_t)spent_ms * 1000;
    if (dog->cpu_credit_us > (int64_t)(CPU_BURST_MS * rate))
        dog->cpu_credit_us = (int64_t)(CPU_BURST_MS * rate);

    /* Code can wake itself from a pause made of signals. Then it only spends its whole allowance
     * sooner, and the run ends there. */
    if (dog->outcome->cpu_ms > rate * dog->request->timeout_ms / 1000 + CPU_BURST_MS)
        decide(dog, JOB_TIMEOUT);
    else if (dog->cpu_credit_us < 0 && (spent_ms > 0 || !dog->paused))
        pause_container(dog);
}

static void sample(struct watchdog *dog, uint64_t now)
{
    dog->mapped = proc_stats_take(dog->container->init.views[INIT_VIEW_PROC], false);
    if (is_sampled(dog, CONTROLLER_MEMORY))
        check_memory(dog);
    uint64_t spent_ms = count_cpu(dog);
    if (is_sampled(dog, CONTROLLER_CPU))
        check_cpu(dog, now, spent_ms);
    dog->sampled_at = now;
    dog->sample_due = dog->over_memory ? now : now + 3 * (clock_ms() - now);
}

/* Returns after one piece of news, a cancellation, or `until`. */
static void wait_until(struct watchdog *dog, uint64_t until)
{
    struct pollfd events[] = {
        {.fd = dog->container->init.control, .events = POLLIN},
        {.fd = dog->request->cancel_fd, .events = POLLIN},
    };
    uint64_t now = clock_ms();
    if (poll(events, COUNT_OF(events), until > now ? (int)(until - now) : 0) <= 0)
        return;
    HOLD(&dog->container->mutex);
    if (events[0].revents)
        init_client_receive(&dog->container->init);
    else
        decide(dog, JOB_CANCELLED);
}

static bool continues(const struct watchdog *dog)
{
    return !dog->container->init.ended && !dog->decided;
}

/* Every limit but the volume's. */
static void check_processes(struct watchdog *dog)
{
    uint64_t now = clock_ms();
    if (cgroup_ran_out_of_memory(dog->container->cgroup))
        decide(dog, JOB_MEMORY_LIMIT);
    if (continues(dog) && now >= dog->deadline)
        decide(dog, JOB_TIMEOUT);
    if (continues(dog) && now >= dog->sample_due &&
        (is_sampled(dog, CONTROLLER_MEMORY) || dog->samples_cpu))
        sample(dog, now);
    if (continues(dog) && dog->cpu_credit_us >= 0 && !dog->room_maker.running)
        resume_container(dog);
}

/* A memfd shows in no process's figures, but it does in the host's, as a file does in statvfs. */
static bool held_count_is_due(const struct watchdog *dog)
{
    if (!is_sampled(dog, CONTROLLER_MEMORY))
        return false;
    uint64_t growth = held_memory_host_growth(&dog->held);
    return clock_ms() >= dog->held_due ||
           (growth > MIB && memory_used(dog) + growth > limit_of(dog, LIMIT_MEMORY));
}

static bool during_held_count(void *context)
{
    struct watchdog *dog = context;
    wait_until(dog, 0);
    check_processes(dog);
    disk_quota_poll(dog->quota);
    /* The count cannot be broken off to deal with the disk, so the job waits for both. */
    if (disk_quota_is_at_reserve(dog->quota))
        pause_container(dog);
    return continues(dog);
}

/* What the job holds of the volume in deleted files. */
static uint64_t count_deleted(struct watchdog *dog, bool (*keep_going)(void *))
{
    struct held_files_query query = files_query(dog, keep_going);
    if (query.proc >= 0)
        return held_files_count(&query).on_volume;
    HOLD(&dog->container->mutex);
    return init_client_deleted_bytes(&dog->container->init);
}

static void count_held_memory(struct watchdog *dog)
{
    if (!continues(dog) || !held_count_is_due(dog))
        return;
    uint64_t began = clock_ms();
    /* Into a copy, because check_memory may make a count of its own meanwhile. */
    struct held_memory held = dog->held;
    held_memory_count(&held, dog->container->init.views, files_query(dog, during_held_count));
    dog->held = held;
    dog->held_due = clock_ms() + larger(TICK_MS, HELD_COUNT_SHARE * (clock_ms() - began));
}

static bool during_count(void *context)
{
    struct watchdog *dog = context;
    wait_until(dog, 0);
    count_held_memory(dog);
    check_processes(dog);
    return continues(dog) && !disk_quota_poll(dog->quota) && !disk_quota_wants_room(dog->quota) &&
           !disk_quota_is_at_reserve(dog->quota);
}

static void *make_room(void *context)
{
    struct watchdog *dog = context;
    dog->room_made = disk_quota_make_room(dog->quota);
    dog->room_maker_done = true;
    return NULL;
}

/* Keeps the job paused while room is made, and ends it if the disk is then still at its reserve. */
static void check_reserve(struct watchdog *dog)
{
    struct disk_quota *quota = dog->quota;
    if (!dog->room_maker.running && disk_quota_wants_room(quota)) {
        pause_container(dog);
        disk_quota_poll(quota);
        const struct disk *disk = &quota->disk;
        dog->least_free_bytes =
            (disk->free_bytes < disk->reserve_bytes ? disk->free_bytes : disk->reserve_bytes) / 2;
        dog->room_maker_done = false;
        quota->nothing_to_free = thread_start(&dog->room_maker, make_room, dog) != 0;
    } else if (dog->room_maker.running && dog->room_maker_done) {
        thread_join(&dog->room_maker);
        quota->nothing_to_free = !dog->room_made;
        disk_quota_poll(quota);
    } else if (dog->room_maker.running) {
        pause_container(dog); /* again, since code can wake itself from signals */
    }
    if (!dog->room_maker.running || quota->disk.free_bytes < dog->least_free_bytes)
        disk_quota_check_reserve(quota);
}

/* A pause takes a moment to hold, and a file that is closed or moved in that moment may be counted
 * twice. So an excess is dropped if a second complete count does not find it. */
static void count_paused(struct watchdog *dog)
{
    pause_container(dog);
    disk_quota_count(dog->quota, NULL, count_deleted(dog, NULL));
    if (!dog->quota->excess[0])
        return;
    struct disk_quota again = *dog->quota;
    again.excess[0] = '\0';
    pause_container(dog);
    if (disk_quota_count(&again, NULL, count_deleted(dog, NULL)) && !again.excess[0]) {
        dog->quota->used = again.used;
        dog->quota->excess[0] = '\0';
    }
}

/* Code can notice a pause that is made of signals, so a job that is near no limit gets none. */
static void check_disk(struct watchdog *dog)
{
    uint64_t began = clock_ms();
    bool urgent = disk_quota_poll(dog->quota);
    if (!urgent && began >= dog->count_due) {
        urgent = disk_quota_seems_over(dog->quota, count_deleted(dog, during_held_count),
                                       during_count, dog);
        dog->count_due =
            clock_ms() + larger(ROUTINE_COUNT_MS, ROUTINE_COUNT_SHARE * (clock_ms() - began));
    }
    if (urgent && continues(dog) && !dog->quota->excess[0] && began >= dog->count_allowed) {
        count_paused(dog);
        uint64_t took = clock_ms() - began;
        dog->count_allowed = clock_ms() + (took < MAX_COUNT_REST_MS ? took : MAX_COUNT_REST_MS);
    }
    if (continues(dog) && !dog->quota->excess[0])
        check_reserve(dog);
    if (dog->quota->excess[0])
        decide(dog, JOB_OUTBOX_LIMIT);
}

static void watch(struct watchdog *dog)
{
    uint64_t start_deadline = clock_ms() + START_TIMEOUT_MS;
    while (!dog->container->init.ready && continues(dog) && clock_ms() < start_deadline)
        wait_until(dog, clock_ms() + TICK_MS);

    dog->started = dog->sampled_at = clock_ms();
    dog->deadline = dog->started + dog->request->timeout_ms;
    dog->count_due = dog->started + ROUTINE_COUNT_MS;
    dog->cpu_credit_us = (int64_t)(CPU_BURST_MS * limit_of(dog, LIMIT_CPUS));
    uint64_t setup_cpu_ms = cgroup_cpu_ms(dog->container->cgroup);
    dog->samples_cpu = !cgroup_counts_cpu(dog->container->cgroup);
    while (dog->container->init.ready && continues(dog)) {
        uint64_t next = clock_ms() + (dog->over_memory ? 1 : TICK_MS);
        wait_until(dog, next < dog->deadline ? next : dog->deadline);
        if (continues(dog))
            check_disk(dog);
        count_held_memory(dog);
        check_processes(dog);
    }

    /* A throttled init may be killed before it can say what was used. */
    uint64_t cpu_ms = larger(cgroup_cpu_ms(dog->container->cgroup), setup_cpu_ms) - setup_cpu_ms;
    dog->outcome->cpu_ms = larger(dog->outcome->cpu_ms, cpu_ms);
}

/* An excess overrides any other status, because what is over the quota must not even be read. */
static int check_final_usage(struct disk_quota *quota, struct outcome *outcome, struct error *err)
{
    bool measured = false;
    if (!quota->excess[0]) {
        disk_quota_poll(quota);
        if (disk_quota_is_at_reserve(quota) && disk_quota_wants_room(quota)) {
            disk_quota_make_room(quota);
            disk_quota_poll(quota);
        }
        disk_quota_check_reserve(quota);
    }
    if (!quota->excess[0]) {
        outcome->stat_tree = stat_tree_take(quota->dir, quota->used.entries);
        measured = disk_quota_count(quota, outcome->stat_tree, 0);
    }
    if (measured && !quota->excess[0])
        return 0;

    bool fits = disk_quota_outbox_fits(quota, outcome->stat_tree);
    if (!quota->excess[0])
        return fits ? 0 : error_set(err, ERROR_SYSTEM, "cannot measure the outbox");
    outcome->status = JOB_OUTBOX_LIMIT;
    outcome->outbox_fits = fits;
    outcome->filled_disk = disk_quota_has_filled_disk(quota, outcome->stat_tree);
    snprintf(outcome->detail, sizeof outcome->detail, "%s", quota->excess);
    return 0;
}

static int conclude(struct watchdog *dog, struct error *err)
{
    const struct init_report *report = &dog->container->init.report;
    struct outcome *outcome = dog->outcome;
    if (dog->container->ran_out_of_memory || cgroup_ran_out_of_memory(dog->container->cgroup))
        decide(dog, JOB_MEMORY_LIMIT);
    if (report->type == INIT_OVERDUE)
        decide(dog, JOB_TIMEOUT);
    if (!dog->decided && (report->type == INIT_EXITED || report->type == INIT_SIGNALED)) {
        decide(dog, report->type == INIT_EXITED ? JOB_EXITED : JOB_SIGNALED);
        outcome->code = (int)report->code;
    }
    if (!dog->decided)
        return error_set(err, ERROR_SYSTEM, "the container ended without a report");
    return check_final_usage(dog->quota, outcome, err);
}

int watchdog_run(struct container *container, const struct exec_request *request,
                 struct held_memory baseline, struct outcome *outcome, struct error *err)
{
    struct watchdog dog = {.request = request,
                           .container = container,
                           .quota = &container->quota,
                           .outcome = outcome,
                           .held = baseline};
    watch(&dog);
    /* These figures are read before the stop, because a daemon is slow to remove a container and
     * removes the cgroup with it. */
    outcome->wall_ms = clock_ms() - dog.started;
    uint64_t peak = cgroup_peak_memory(container->cgroup);
    container_stop(container);
    thread_join(&dog.room_maker);

    const struct init_report *report = &container->init.report;
    outcome->cpu_ms = larger(outcome->cpu_ms, report->cpu_ms);
    outcome->peak_memory = peak ?: larger(outcome->peak_memory, report->peak_memory);
    return conclude(&dog, err);
}
