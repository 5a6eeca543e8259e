#include "executor/supervise/activity.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/clock.h"
#include "base/io.h"
#include "executor/supervise/amounts.h"
#include "executor/supervise/proc_stats.h"

#define NOTABLE_GROWTH (16 * MIB)

enum {
    /* A container is measured once for each such amount of CPU time that it uses. */
    NOTABLE_CPU_MS = 10,
    /* If it uses more than a twentieth of a core, it is measured all the time for this long. */
    BUSY_SHARE = 20,
    BUSY_MS = 500,
    /* Reading every process may take about a thousandth of the time. */
    SAMPLE_MS = 500,
    SAMPLE_SHARE = 1000,
    MAX_SAMPLE_MS = 5000,
    RELEASE_THAWER_MS = 1000,
};

/* Returns whether `now` is notably more than `least`, which keeps the lowest figure since then. */
static bool has_grown(uint64_t *least, uint64_t now)
{
    bool grown = excess(now, *least) > NOTABLE_GROWTH;
    *least = grown ? now : smaller(*least, now);
    return grown;
}

/* The host's free memory would not show a growing process, because a host that has run for a while
 * takes such memory from its cache of files. */
static uint64_t host_memory_in_use(void)
{
    static const char *const kinds[] = {"AnonPages:", "Shmem:", "SUnreclaim:", "PageTables:"};
    char text[2048];
    io_read_setting(AT_FDCWD, "/proc/meminfo", text, sizeof text);
    uint64_t kib = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        kib += io_setting_field(text, kinds[i]);
    return kib * 1024;
}

static bool host_lost_room(struct activity *activity, const struct container *container)
{
    struct statvfs disk = {0};
    fstatvfs(container->quota.dir, &disk);
    bool lost_disk =
        has_grown(&activity->host_disk, (disk.f_blocks - disk.f_bavail) * disk.f_frsize);
    return has_grown(&activity->host_memory, host_memory_in_use()) || lost_disk;
}

/* A reading is timed by this clock, because on a busy host its wall time is mostly waiting. */
static uint64_t own_cpu_us(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

/* Returns whether the container has used a notable amount of CPU time since it last did. */
static bool has_run(struct activity *activity, const struct container *container, uint64_t now)
{
    bool is_counted = cgroup_counts_cpu(container->cgroup);
    if (!is_counted && !host_lost_room(activity, container) && now < activity->next_check_ms)
        return false;
    uint64_t began_us = own_cpu_us();
    uint64_t cpu_ms = is_counted
                          ? cgroup_cpu_ms(container->cgroup)
                          : proc_stats_read(container->init.views[INIT_VIEW_PROC], false).cpu_ms;
    uint64_t rest_ms = SAMPLE_SHARE * (own_cpu_us() - began_us) / 1000;
    activity->next_check_ms = now + smaller(larger(SAMPLE_MS, rest_ms), MAX_SAMPLE_MS);
    /* A sampled sum drops when a process ends that nobody waits for. */
    uint64_t spent_ms = excess(cpu_ms, activity->cpu_ms) + excess(activity->cpu_ms, cpu_ms);
    if (spent_ms < NOTABLE_CPU_MS)
        return false;
    if (spent_ms > NOTABLE_CPU_MS && spent_ms * BUSY_SHARE > now - activity->checked_ms)
        activity->active_until_ms = now + BUSY_MS;
    activity->cpu_ms = cpu_ms;
    activity->checked_ms = now;
    return true;
}

bool activity_is_idle(struct activity *activity, struct container *container)
{
    uint64_t now = clock_ms();
    if (now < activity->active_until_ms || has_run(activity, container, now) ||
        cgroup_ran_out_of_memory(container->cgroup)) {
        activity->idle_since_ms = 0;
        return false;
    }
    activity->idle_since_ms = activity->idle_since_ms ?: now;
    if (now > activity->idle_since_ms + RELEASE_THAWER_MS)
        container_release_thawer(container);
    return true;
}
