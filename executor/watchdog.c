#include "executor/watchdog.h"

#include <poll.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "executor/census.h"

enum {
    TICK_MS = 10,
    START_PATIENCE_MS = 30000,
    /* Sparse files and hard links take no disk, so the volume is also counted now and then: this
     * often, or as seldom as keeps counting to a twentieth of the time. */
    ROUTINE_COUNT_MS = 250,
    ROUTINE_COUNT_SHARE = 20,
    /* The longest that a job is left to run, after a slow count, before the next is allowed. */
    MAX_COUNT_REST_MS = 100,
    /* CPU time that a sampled job may save up, as a cgroup's period would let it. */
    CPU_BURST_MS = 100,
};

struct watchdog {
    const struct job *job;
    struct container *container;
    struct volume *volume;
    struct outcome *outcome;
    bool verdict; /* the watchdog has decided the status */
    uint64_t started;

    uint64_t count_allowed;
    uint64_t count_due;

    uint64_t sample_due;
    uint64_t sampled_at;
    uint64_t memory;      /* mapped by processes, at the last sample */
    uint64_t held_memory; /* in memfds and detached segments, at the last count */
    uint64_t host_shared; /* the host's shared memory, at the last count */
    bool over_memory;
    uint64_t cpu_seen_ms;
    bool cpu_dropped;
    int64_t cpu_credit_us;
};

static uint64_t limit_of(const struct watchdog *dog, enum limit limit)
{
    return dog->job->limits.of[limit];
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
    if (!dog->verdict)
        dog->outcome->status = status;
    dog->verdict = true;
}

static uint64_t host_shared_memory(void)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 ? (uint64_t)host.sharedram * host.mem_unit : 0;
}

static bool count_once(struct watchdog *dog, enum volume_pace pace)
{
    const int *views = dog->container->views;
    dog->host_shared = host_shared_memory();
    struct unnamed unnamed = census_unnamed(views[INIT_VIEW_PROC], dog->volume->device);
    dog->held_memory = unnamed.in_memory + census_detached_segments(views[INIT_VIEW_SYSV_SHM]);
    return volume_count(dog->volume, pace, unnamed.on_volume);
}

/* A routine count tries without a pause first, since code can notice one that is made of signals.
 */
static void count(struct watchdog *dog, bool urgent)
{
    uint64_t began = clock_ms();
    if (urgent || !count_once(dog, VOLUME_RUNNING)) {
        container_pause(dog->container);
        count_once(dog, VOLUME_STILL);
    }
    uint64_t now = clock_ms();
    uint64_t took = now - began;
    dog->count_allowed = now + (took < MAX_COUNT_REST_MS ? took : MAX_COUNT_REST_MS);
    dog->count_due = now + larger(ROUTINE_COUNT_MS, ROUTINE_COUNT_SHARE * took);
}

/* A memfd shows in no process's figures, but it does in the host's, as a file does in statvfs. */
static bool may_hide_memory(const struct watchdog *dog)
{
    uint64_t shared = is_sampled(dog, CONTROLLER_MEMORY) ? host_shared_memory() : 0;
    return shared > dog->host_shared + MIB &&
           dog->memory + dog->held_memory + (shared - dog->host_shared) >
               limit_of(dog, LIMIT_MEMORY);
}

static void check_volume(struct watchdog *dog, uint64_t now)
{
    bool urgent = volume_poll(dog->volume) || may_hide_memory(dog);
    if (!dog->volume->excess[0] && now >= (urgent ? dog->count_allowed : dog->count_due))
        count(dog, urgent);
    if (dog->volume->excess[0])
        decide(dog, JOB_OUTBOX_LIMIT);
}

static void check_memory(struct watchdog *dog, uint64_t quick)
{
    uint64_t limit = limit_of(dog, LIMIT_MEMORY);
    dog->memory = quick;
    if (quick + dog->held_memory > limit) {
        /* The exact figure is slow to take, and a hog must not grow meanwhile. */
        container_pause(dog->container);
        dog->memory = census_take(dog->container->views[INIT_VIEW_PROC], true).memory;
    }
    uint64_t total = dog->memory + dog->held_memory;
    dog->outcome->peak_memory = larger(dog->outcome->peak_memory, total);
    /* Twice running, because a child between vfork and exec doubles its parent's figure. */
    if (total > limit && dog->over_memory)
        decide(dog, JOB_MEMORY_LIMIT);
    dog->over_memory = total > limit;
}

static void check_cpu(struct watchdog *dog, uint64_t seen_ms, uint64_t now)
{
    /* The sum drops for good when a process goes that nobody waits for. It also dips for one sample
     * when a child is reaped in the middle of it, and that child must not be charged twice. */
    uint64_t spent_ms = seen_ms > dog->cpu_seen_ms ? seen_ms - dog->cpu_seen_ms : 0;
    uint64_t rate = limit_of(dog, LIMIT_CPUS);
    dog->cpu_dropped = seen_ms < dog->cpu_seen_ms && !dog->cpu_dropped;
    if (!dog->cpu_dropped)
        dog->cpu_seen_ms = seen_ms;
    dog->outcome->cpu_ms += spent_ms;
    dog->cpu_credit_us += (int64_t)((now - dog->sampled_at) * rate) - (int64_t)spent_ms * 1000;
    if (dog->cpu_credit_us > (int64_t)(CPU_BURST_MS * rate))
        dog->cpu_credit_us = (int64_t)(CPU_BURST_MS * rate);

    /* Code can wake itself from a pause made of signals. Then it only spends its whole allowance
     * sooner, and the run ends there. */
    if (dog->outcome->cpu_ms > rate * limit_of(dog, LIMIT_TIMEOUT) / 1000 + CPU_BURST_MS)
        decide(dog, JOB_TIMEOUT);
    else if (dog->cpu_credit_us < 0 && (spent_ms > 0 || !dog->container->paused))
        container_pause(dog->container);
}

static void sample(struct watchdog *dog, uint64_t now)
{
    struct census census = census_take(dog->container->views[INIT_VIEW_PROC], false);
    if (is_sampled(dog, CONTROLLER_MEMORY))
        check_memory(dog, census.memory);
    if (is_sampled(dog, CONTROLLER_CPU))
        check_cpu(dog, census.cpu_ms, now);
    dog->sampled_at = now;
    dog->sample_due = dog->over_memory ? now : now + 3 * (clock_ms() - now);
}

static void tick(struct watchdog *dog, uint64_t now)
{
    if (cgroup_ran_out_of_memory(dog->container->cgroup))
        decide(dog, JOB_MEMORY_LIMIT);
    if (!dog->verdict)
        check_volume(dog, now);
    if (!dog->verdict && now >= dog->sample_due &&
        (is_sampled(dog, CONTROLLER_MEMORY) || is_sampled(dog, CONTROLLER_CPU)))
        sample(dog, clock_ms());
    if (!dog->verdict && dog->cpu_credit_us >= 0)
        container_resume(dog->container);
}

/* Returns after one piece of news, a cancellation, or `until`. */
static void wait_until(struct watchdog *dog, uint64_t until)
{
    struct pollfd events[] = {
        {.fd = dog->container->control, .events = POLLIN},
        {.fd = dog->job->cancel_fd, .events = POLLIN},
    };
    uint64_t now = clock_ms();
    if (poll(events, COUNT_OF(events), until > now ? (int)(until - now) : 0) <= 0)
        return;
    if (events[0].revents)
        container_listen(dog->container);
    else
        decide(dog, JOB_CANCELLED);
}

static void watch(struct watchdog *dog)
{
    struct container *container = dog->container;
    uint64_t patience = clock_ms() + START_PATIENCE_MS;
    while (!container->ready && !container->over && !dog->verdict && clock_ms() < patience)
        wait_until(dog, patience);

    dog->started = dog->sampled_at = clock_ms();
    dog->count_due = dog->started + ROUTINE_COUNT_MS;
    dog->host_shared = host_shared_memory();
    uint64_t deadline = dog->started + limit_of(dog, LIMIT_TIMEOUT);
    uint64_t next = dog->started + TICK_MS;
    while (container->ready && !container->over && !dog->verdict) {
        wait_until(dog, next < deadline ? next : deadline);
        uint64_t now = clock_ms();
        if (container->over)
            break;
        if (now >= deadline) {
            decide(dog, JOB_TIMEOUT);
        } else if (now >= next) {
            tick(dog, now);
            next = clock_ms() + (dog->over_memory ? 1 : TICK_MS);
        }
    }
}

static int conclude(struct watchdog *dog, struct error *err)
{
    const struct init_report *report = &dog->container->report;
    struct outcome *outcome = dog->outcome;
    if (cgroup_ran_out_of_memory(dog->container->cgroup))
        decide(dog, JOB_MEMORY_LIMIT);
    if (report->news == INIT_OVERDUE)
        decide(dog, JOB_TIMEOUT);
    if (!dog->verdict && (report->news == INIT_EXITED || report->news == INIT_SIGNALED)) {
        decide(dog, report->news == INIT_EXITED ? JOB_EXITED : JOB_SIGNALED);
        outcome->code = (int)report->code;
    }
    if (!dog->verdict)
        return error_set(err, ERROR_SYSTEM, "the container ended without a report");

    /* This overrides any other status: what is over the quota must not even be read. */
    if (!dog->volume->excess[0] && !volume_count(dog->volume, VOLUME_STILL, 0))
        return error_set(err, ERROR_SYSTEM, "cannot measure the outbox");
    if (dog->volume->excess[0]) {
        outcome->status = JOB_OUTBOX_LIMIT;
        snprintf(outcome->detail, sizeof outcome->detail, "%s", dog->volume->excess);
    }
    return 0;
}

int watchdog_run(const struct job *job, struct container *container, struct volume *volume,
                 struct outcome *outcome, struct error *err)
{
    struct watchdog dog = {job, container, volume, .outcome = outcome};
    watch(&dog);
    container_end(container);

    outcome->started = container->ready;
    outcome->wall_ms = clock_ms() - dog.started;
    outcome->cpu_ms = larger(outcome->cpu_ms, container->report.cpu_ms);
    uint64_t peak = cgroup_peak_memory(container->cgroup);
    outcome->peak_memory =
        peak ? peak : larger(outcome->peak_memory, container->report.peak_memory);
    return conclude(&dog, err);
}
