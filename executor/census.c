#include "executor/census.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/io.h"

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

/* A process whose first thread has exited shows nothing of its memory or files, and runs on. So
 * this returns the folder of a thread that is alive, with its status. */
static int open_live_thread(int process, char *status, size_t room)
{
    if (read_live_status(process, status, room))
        return dir_open(process, ".");
    OWNED_FD tasks = dir_open(process, "task");
    OWNED_STREAM *stream = dir_stream(tasks);
    for (int task; (task = next_numbered(stream)) >= 0; close(task))
        if (read_live_status(task, status, room))
            return task;
    return -1;
}

static void add_memory(int process, bool exact, struct census *census)
{
    char text[4096];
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
    census->own_memory += (tables + own) * 1024;
    census->shared_memory += shared * 1024;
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

/* Its own user and system time, and that of the children it has waited for. */
static uint64_t ticks_of(int process)
{
    char text[1024];
    io_read_setting(process, "stat", text, sizeof text);
    const char *after_name = strrchr(text, ')');
    return after_name ? sum_columns(after_name + 1, 11, 14) : 0;
}

struct census census_take(int proc, bool exact)
{
    uint64_t ticks = 0;
    struct census census = {0};
    OWNED_STREAM *stream = dir_stream(proc);
    for (int process; (process = next_numbered(stream)) >= 0; close(process)) {
        ticks += ticks_of(process);
        add_memory(process, exact, &census);
    }
    census.cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return census;
}

struct held {
    uint64_t on_volume;
    uint64_t inode;
    uint64_t bytes;
};

static void list_unnamed(int process, dev_t volume, struct buffer *list)
{
    char text[4096];
    OWNED_FD thread = open_live_thread(process, text, sizeof text);
    OWNED_FD fds = dir_open(thread, "fd");
    OWNED_STREAM *stream = dir_stream(fds);
    for (const struct dirent *entry; stream && (entry = dir_next(stream));) {
        struct stat file;
        if (fstatat(fds, entry->d_name, &file, 0) < 0 || file.st_nlink > 0 ||
            !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
            continue;
        bool on_volume = file.st_dev == volume;
        uint64_t bytes = on_volume ? dir_occupied(&file) : (uint64_t)file.st_blocks * 512;
        buffer_append(list, &(struct held){on_volume, file.st_ino, bytes}, sizeof(struct held));
    }
}

static int compare_held(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct held, bytes));
}

struct unnamed census_unnamed(int proc, dev_t volume)
{
    OWNED_BUFFER list = {0};
    OWNED_STREAM *stream = dir_stream(proc);
    for (int process; (process = next_numbered(stream)) >= 0; close(process))
        list_unnamed(process, volume, &list);

    struct unnamed total = {0};
    struct held *files = (struct held *)list.data;
    size_t count = list.size / sizeof *files;
    if (count > 0)
        qsort(files, count, sizeof *files, compare_held);
    for (size_t i = 0; i < count; i++) {
        uint64_t *sum = files[i].on_volume ? &total.on_volume : &total.in_memory;
        if (i == 0 || compare_held(&files[i - 1], &files[i]) != 0)
            *sum = files[i].bytes > INT64_MAX - *sum ? INT64_MAX : *sum + files[i].bytes;
    }
    return total;
}

uint64_t census_segments(int table)
{
    enum {
        RESIDENT = 14,
        SWAPPED = 15,
    };
    OWNED_BUFFER text = {0};
    struct sink sink = sink_to_buffer(&text);
    struct error ignored;
    if (table < 0 || lseek(table, 0, SEEK_SET) < 0 ||
        io_drain(table, SIZE_MAX, &sink, &ignored) < 0)
        return 0;
    uint64_t bytes = 0;
    for (const char *line = buffer_text(&text); (line = strchr(line, '\n')) && *++line;)
        bytes += sum_columns(line, RESIDENT, SWAPPED);
    return bytes;
}
