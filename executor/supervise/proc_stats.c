#include "executor/supervise/proc_stats.h"

#include <ctype.h>
#include <string.h>

#include "base/io.h"
#include "base/os/dir.h"

enum {
    STATUS_BYTES = 4096,
};

static int next_numbered(DIR *stream)
{
    for (const struct dirent *entry; stream && (entry = dir_next(stream));) {
        int dir = isdigit((uint8_t)entry->d_name[0]) ? dir_open(dirfd(stream), entry->d_name) : -1;
        if (dir >= 0)
            return dir;
    }
    return -1;
}

static bool read_live_status(int task, char *status, size_t room)
{
    return io_read_setting(task, "status", status, room) == 0 && strstr(status, "\nRssAnon:");
}

/* Opens the folder of a live thread, and reads that thread's status. A process keeps running after
 * its first thread has exited, but its own folder then shows no memory or files. */
static int open_live_thread(int process, char *status, size_t room)
{
    if (read_live_status(process, status, room))
        return dir_open(process, ".");
    OWNED_FD tasks = dir_open(process, "task");
    OWNED_DIR_STREAM *stream = dir_stream(tasks);
    for (int task; (task = next_numbered(stream)) >= 0; close(task))
        if (read_live_status(task, status, room))
            return task;
    return -1;
}

static void add_memory(int process, bool exact, struct proc_stats *proc_stats)
{
    char text[STATUS_BYTES];
    OWNED_FD thread = open_live_thread(process, text, sizeof text);
    if (thread < 0)
        return;
    uint64_t tables = io_setting_field(text, "VmPTE:");
    uint64_t own = io_setting_field(text, "RssAnon:") + io_setting_field(text, "VmSwap:");
    uint64_t shared = io_setting_field(text, "RssShmem:");
    if (exact && io_read_setting(thread, "smaps_rollup", text, sizeof text) == 0 &&
        strstr(text, "\nPss_Anon:")) {
        own = io_setting_field(text, "Pss_Anon:") + io_setting_field(text, "SwapPss:");
        shared = io_setting_field(text, "Pss_Shmem:");
    }
    proc_stats->own_memory += (tables + own) * 1024;
    proc_stats->shared_memory += shared * 1024;
}

static uint64_t sum_columns(const char *line, unsigned first, unsigned last)
{
    uint64_t sum = 0;
    for (unsigned column = 0; column <= last; column++) {
        line += strspn(line, " ");
        if (column >= first)
            sum += strtoull(line, NULL, 10);
        line += strcspn(line, " \n");
    }
    return sum;
}

/* Adds up columns of /proc/PID/stat, which are counted from the column after the process's name. */
static uint64_t sum_stat_columns(int process, unsigned first, unsigned last)
{
    char text[1024];
    io_read_setting(process, "stat", text, sizeof text);
    const char *after_name = strrchr(text, ')');
    return after_name ? sum_columns(after_name + 1, first, last) : 0;
}

uint64_t proc_stats_faults(const struct proc_stats_process *process)
{
    return sum_stat_columns(process->dir, 7, 10);
}

struct proc_stats proc_stats_read(int proc, bool exact)
{
    uint64_t ticks = 0;
    struct proc_stats proc_stats = {0};
    OWNED_DIR_STREAM *stream = dir_stream(proc);
    for (int process; (process = next_numbered(stream)) >= 0; close(process)) {
        /* These are the user and system time of the process and of the children that it has waited
         * for. */
        ticks += sum_stat_columns(process, 11, 14);
        add_memory(process, exact, &proc_stats);
    }
    proc_stats.cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return proc_stats;
}

void proc_stats_each(int proc,
                     bool (*visit)(void *context, const struct proc_stats_process *process),
                     void *context)
{
    OWNED_DIR_STREAM *stream = dir_stream(proc);
    bool continues = true;
    for (int dir; continues && (dir = next_numbered(stream)) >= 0; close(dir)) {
        char status[STATUS_BYTES];
        OWNED_FD thread = open_live_thread(dir, status, sizeof status);
        if (thread < 0)
            continue;
        struct proc_stats_process process = {.is_init = io_setting_field(status, "Tgid:") == 1,
                                             .dir = dir,
                                             .thread = thread,
                                             .status = status};
        continues = visit(context, &process);
    }
}

/* A thread that waits in vfork cannot be stopped, but it cannot run before its child does. */
static bool thread_is_stopped(int thread)
{
    char text[1024];
    io_read_setting(thread, "stat", text, sizeof text);
    const char *after_name = strrchr(text, ')');
    if (!after_name || strchr("TtZX", after_name[2]))
        return true;
    return after_name[2] == 'D' && io_read_setting(thread, "wchan", text, sizeof text) == 0 &&
           (strstr(text, "fork") || strstr(text, "clone"));
}

static bool check_stopped(void *all_stopped, const struct proc_stats_process *process)
{
    bool *stopped = all_stopped;
    OWNED_FD tasks = process->is_init ? -1 : dir_open(process->dir, "task");
    OWNED_DIR_STREAM *stream = dir_stream(tasks);
    for (int thread; *stopped && (thread = next_numbered(stream)) >= 0; close(thread))
        *stopped = thread_is_stopped(thread);
    return *stopped;
}

bool proc_stats_all_stopped(int proc)
{
    bool stopped = true;
    proc_stats_each(proc, check_stopped, &stopped);
    return stopped;
}

bool proc_stats_is_alive(const struct proc_stats_process *process)
{
    char status[STATUS_BYTES];
    return read_live_status(process->thread, status, sizeof status);
}

uint64_t proc_stats_sum_table(int table, unsigned first, unsigned last)
{
    OWNED_BUFFER text = {0};
    struct sink sink = sink_to_buffer(&text);
    struct error ignored;
    if (table < 0 || lseek(table, 0, SEEK_SET) < 0 ||
        io_drain(table, SIZE_MAX, &sink, &ignored) < 0)
        return 0;
    uint64_t sum = 0;
    for (const char *line = buffer_text(&text); (line = strchr(line, '\n')) && *++line;)
        sum += sum_columns(line, first, last);
    return sum;
}
