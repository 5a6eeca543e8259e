#include "executor/setup/machine_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "base/clock.h"

#define MEMINFO "meminfo"
#define STAT "stat"
#define CPUINFO "cpuinfo"
#define CPU_FOLDER "cpu"

enum {
    MS_PER_TICK = 10, /* the unit of /proc/stat */
};

const struct machine_mount *machine_files_mounts(const struct machine_files *files)
{
    static const struct machine_mount mounts[] = {
        {CPU_FOLDER, "/sys/devices/system/cpu"},
        {CPUINFO, "/proc/cpuinfo"},
        {STAT, "/proc/stat"},
        {MEMINFO, "/proc/meminfo"},
        {NULL, NULL},
    };
    return files->cpus ? mounts : &mounts[COUNT_OF(mounts) - 2];
}

static uint64_t count_cpus(const struct limits *limits)
{
    uint64_t cpus = (limits->of[LIMIT_CPUS] + 999) / 1000;
    cpu_set_t allowed[8];
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0 &&
        (uint64_t)CPU_COUNT_S(sizeof allowed, allowed) < cpus)
        cpus = (uint64_t)CPU_COUNT_S(sizeof allowed, allowed);
    return cpus < (uint64_t)get_nprocs() ? cpus : 0;
}

/* `ps` adds each process's start to this time. */
static uint64_t find_boot_time(void)
{
    struct timespec now;
    struct timespec up;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &up);
    return (uint64_t)(now.tv_sec - up.tv_sec - (now.tv_nsec < up.tv_nsec));
}

/* A mounted file cannot be replaced, so it is overwritten in place. Its text must never shrink. */
static bool overwrite(int file, const struct buffer *text)
{
    if (file < 0)
        return false;
    errno = text->failed ? ENOMEM : ENOSPC;
    return !text->failed && pwrite(file, text->data, text->size, 0) == (ssize_t)text->size;
}

static bool write_meminfo(const struct machine_files *files, uint64_t used)
{
    used = used < files->memory ? used : files->memory;
    uint64_t unused = files->memory - used;
    /* These are the lines that `free`, `vmstat`, psutil and the like expect. The page cache is
     * shown as free, because the kernel drops it to stay within the limit. */
    const struct {
        const char *key;
        uint64_t bytes;
    } lines[] = {
        {"MemTotal:", files->memory},
        {"MemFree:", unused},
        {"MemAvailable:", unused},
        {"Buffers:", 0},
        {"Cached:", 0},
        {"SwapCached:", 0},
        {"Active:", used},
        {"Inactive:", 0},
        {"Active(anon):", used},
        {"Inactive(anon):", 0},
        {"Active(file):", 0},
        {"Inactive(file):", 0},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Dirty:", 0},
        {"Writeback:", 0},
        {"AnonPages:", used},
        {"Mapped:", 0},
        {"Shmem:", 0},
        {"Slab:", 0},
        {"SReclaimable:", 0},
        {"SUnreclaim:", 0},
        {"CommitLimit:", files->memory},
        {"Committed_AS:", used},
    };
    OWNED_BUFFER text = {0};
    int width = snprintf(NULL, 0, "%8" PRIu64, files->memory / 1024);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buffer_printf(&text, "%-16s%*" PRIu64 " kB\n", lines[i].key, width, lines[i].bytes / 1024);
    return overwrite(files->meminfo, &text);
}

/* The run's CPU time is shown as user time, spread evenly over the CPUs. */
static bool write_stat(struct machine_files *files, uint64_t cpu_ms)
{
    uint64_t busy = cpu_ms / files->cpus / MS_PER_TICK;
    uint64_t passed = (clock_ms() - files->filled_ms) / MS_PER_TICK;
    if (passed > busy + files->idle_ticks)
        files->idle_ticks = passed - busy;
    uint64_t idle = files->idle_ticks;
    OWNED_BUFFER text = {0};
    buffer_printf(&text, "cpu  %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", busy * files->cpus,
                  idle * files->cpus);
    for (uint64_t cpu = 0; cpu < files->cpus; cpu++)
        buffer_printf(&text, "cpu%" PRIu64 " %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", cpu, busy,
                      idle);
    buffer_printf(&text,
                  "intr 0\nctxt 0\nbtime %" PRIu64 "\nprocesses 0\nprocs_running 1\n"
                  "procs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
                  files->boot_time);
    return overwrite(files->stat, &text);
}

bool machine_files_update(struct machine_files *files, uint64_t memory_used, uint64_t cpu_ms)
{
    return write_meminfo(files, memory_used) && (!files->cpus || write_stat(files, cpu_ms));
}

/* Copies one line of the host's /proc/cpuinfo, and makes `cpu` a core of its own in one socket. */
static void add_cpuinfo_line(struct buffer *text, const char *line, uint64_t cpu, uint64_t cpus)
{
    const struct {
        const char *key;
        uint64_t value;
    } replaced[] = {
        {"processor\t", cpu},  {"core id\t", cpu},        {"apicid\t", cpu},
        {"hart\t", cpu},       {"initial apicid\t", cpu}, {"siblings\t", cpus},
        {"cpu cores\t", cpus}, {"physical id\t", 0},
    };
    for (size_t i = 0; i < COUNT_OF(replaced); i++) {
        if (strncmp(line, replaced[i].key, strlen(replaced[i].key)) == 0) {
            buffer_printf(text, "%.*s: %" PRIu64 "\n", (int)strcspn(line, ":\n"), line,
                          replaced[i].value);
            return;
        }
    }
    buffer_printf(text, "%.*s\n", (int)strcspn(line, "\n"), line);
}

/* Every CPU is described as the host's first is, because programs look for its features there. */
static bool write_cpuinfo(int file, uint64_t cpus)
{
    char first[8192];
    if (io_read_setting(AT_FDCWD, "/proc/cpuinfo", first, sizeof first) < 0)
        return false;
    const char *end = strstr(first, "\n\n") ?: strchr(first, '\0');
    OWNED_BUFFER text = {0};
    for (uint64_t cpu = 0; cpu < cpus; cpu++) {
        for (const char *line = first; line < end; line += strcspn(line, "\n") + 1)
            add_cpuinfo_line(&text, line, cpu, cpus);
        buffer_printf(&text, "\n");
    }
    return overwrite(file, &text);
}

static bool write_new(int dir, const char *name, const struct buffer *text)
{
    OWNED_FD file = io_create_file(dir, name, 0444);
    return overwrite(file, text);
}

static bool write_cpu_range(int dir, const char *name, uint64_t count)
{
    OWNED_BUFFER text = {0};
    buffer_printf(&text, count > 1 ? "0-%" PRIu64 "\n" : "%" PRIu64 "\n", count - 1);
    return write_new(dir, name, &text);
}

/* Writes the CPUs from `first` to `last` as the kernel does, in hexadecimal words of 32 bits. */
static bool write_cpu_mask(int dir, const char *name, uint64_t first, uint64_t last)
{
    OWNED_BUFFER text = {0};
    for (uint64_t word = last / 32 + 1; word-- > 0;) {
        uint32_t bits = 0;
        for (uint64_t cpu = first; cpu <= last; cpu++)
            bits |= (uint32_t)(cpu / 32 == word) << cpu % 32;
        buffer_printf(&text, "%08" PRIx32 "%s", bits, word > 0 ? "," : "\n");
    }
    return write_new(dir, name, &text);
}

static bool make_folder(int dir, const char *name)
{
    return mkdirat(dir, name, 0755) == 0 && fchmodat(dir, name, 0755, 0) == 0;
}

/* `lscpu` counts cores from these files, and scikit-learn starts one thread for each core. */
static bool write_topology(int dir, uint64_t cpu, uint64_t cpus)
{
    char name[32];
    snprintf(name, sizeof name, CPU_FOLDER "/cpu%" PRIu64, cpu);
    OWNED_FD own = make_folder(dir, name) ? dir_open(dir, name) : -1;
    return own >= 0 && make_folder(own, "topology") &&
           write_cpu_mask(own, "topology/thread_siblings", cpu, cpu) &&
           write_cpu_mask(own, "topology/core_siblings", 0, cpus - 1);
}

/* The `possible` CPUs stay the host's. sched_getcpu still returns the host's numbers, and programs
 * use those to index arrays that have one element for each possible CPU. */
static bool write_cpu_folder(int dir, uint64_t cpus)
{
    bool made = write_cpu_range(dir, CPU_FOLDER "/online", cpus) &&
                write_cpu_range(dir, CPU_FOLDER "/present", cpus) &&
                write_cpu_range(dir, CPU_FOLDER "/possible", (uint64_t)get_nprocs_conf());
    for (uint64_t cpu = 0; made && cpu < cpus; cpu++)
        made = write_topology(dir, cpu, cpus);
    return made;
}

int machine_files_make(struct machine_files *files, const struct container_spec *spec,
                       struct error *err)
{
    uint64_t limit = spec->limits.of[LIMIT_MEMORY];
    uint64_t installed = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
    files->memory = limit < installed ? limit : installed;
    files->cpus = count_cpus(&spec->limits);
    int dir = files->dir = dir_open(AT_FDCWD, spec->folder);
    bool made = dir >= 0 && (files->meminfo = io_create_file(dir, MEMINFO, 0444)) >= 0;
    if (made && files->cpus)
        made = (files->stat = io_create_file(dir, STAT, 0444)) >= 0 &&
               (files->cpuinfo = io_create_file(dir, CPUINFO, 0444)) >= 0 &&
               make_folder(dir, CPU_FOLDER);
    return made ? 0 : error_errno(err, errno, "cannot prepare the container");
}

int machine_files_fill(struct machine_files *files, struct error *err)
{
    files->boot_time = find_boot_time();
    files->filled_ms = clock_ms();
    bool filled = machine_files_update(files, 0, 0);
    if (filled && files->cpus)
        filled =
            write_cpuinfo(files->cpuinfo, files->cpus) && write_cpu_folder(files->dir, files->cpus);
    return filled ? 0 : error_errno(err, errno, "cannot prepare the container");
}

void machine_files_close(struct machine_files *files)
{
    fd_close(&files->meminfo);
    fd_close(&files->stat);
    fd_close(&files->cpuinfo);
    fd_close(&files->dir);
}
