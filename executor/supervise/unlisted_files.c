#include "executor/supervise/unlisted_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/os/dir.h"
#include "executor/supervise/amounts.h"
#include "executor/supervise/proc_stats.h"

enum {
    SLICE_MS = 5,
    /* The kernel spends about this much on an open file with its inode, and on a mapping. */
    FILE_RECORD_BYTES = 1024,
    MAPPING_RECORD_BYTES = 200,
    USUAL_PIPE_PAGES = 16,
};

struct seen_file {
    dev_t device;
    ino_t inode;
    bool measured;
    uint64_t mapped_end; /* the highest mapped offset, for a file that could not be measured */
};

struct unlisted_files_walk {
    const struct unlisted_files_query *query;
    struct unlisted_files sum;
    void *seen; /* a search tree of struct seen_file */
    dev_t shared_memory_device;
    uint64_t anonymous_bytes; /* the size of the shared anonymous mappings that were not measured */
    uint64_t faults;
    uint64_t slice_end;
    bool stopped;
};

static void add(uint64_t *sum, uint64_t bytes)
{
    *sum += smaller(bytes, INT64_MAX - *sum);
}

static uint64_t pages(uint64_t count)
{
    return count * (uint64_t)getpagesize();
}

static bool continues(struct unlisted_files_walk *walk)
{
    const struct unlisted_files_query *query = walk->query;
    if (query->keep_going && !walk->stopped && clock_ms() > walk->slice_end) {
        walk->stopped = !query->keep_going(query->context);
        walk->slice_end = clock_ms() + SLICE_MS;
    }
    return !walk->stopped;
}

static int compare_files(const void *left, const void *right)
{
    const struct seen_file *a = left;
    const struct seen_file *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return a->inode < b->inode ? -1 : a->inode > b->inode;
}

/* Returns the file's record, or NULL if it has been measured already or memory ran out. */
static struct seen_file *find_unmeasured(struct unlisted_files_walk *walk, dev_t device,
                                         ino_t inode)
{
    OWNED_MEMORY struct seen_file *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (struct seen_file){.device = device, .inode = inode};
    struct seen_file **found = tsearch(fresh, &walk->seen, compare_files);
    if (found && *found == fresh) {
        add(&walk->sum.kernel_memory, FILE_RECORD_BYTES);
        return TAKE(fresh);
    }
    return found && !(*found)->measured ? *found : NULL;
}

/* Descriptors that cannot be examined may be full pipes, or memfds of any size. */
static void add_hidden_descriptors(struct unlisted_files_walk *walk, uint64_t count)
{
    add(&walk->sum.kernel_memory, count * pages(USUAL_PIPE_PAGES));
    if (count > 0)
        walk->sum.unmeasured_bound = INT64_MAX;
}

/* Returns the memory that a pipe holds. In the worst case each byte has a page to itself. A named
 * pipe is assumed to be full, because opening it could wake a writer that waits for a reader. */
static uint64_t pipe_memory(const struct unlisted_files_walk *walk, int fds, const char *name,
                            const struct stat *status)
{
    char target[sizeof "pipe:"] = "";
    bool anonymous = status->st_dev != walk->query->volume &&
                     readlinkat(fds, name, target, sizeof target - 1) > 0 &&
                     strcmp(target, "pipe:") == 0;
    /* The process may replace its descriptor at any time, so the file is first held with O_PATH and
     * checked, and only then opened. */
    OWNED_FD held_path = anonymous ? openat(fds, name, O_PATH | O_CLOEXEC) : -1;
    struct stat same;
    if (held_path < 0 || fstat(held_path, &same) < 0 || same.st_dev != status->st_dev)
        return pages(USUAL_PIPE_PAGES);
    OWNED_FD reader = open(io_fd_path(held_path).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int capacity = reader < 0 ? -1 : fcntl(reader, F_GETPIPE_SZ);
    int unread;
    if (capacity < 0 || ioctl(reader, FIONREAD, &unread) < 0)
        return pages(USUAL_PIPE_PAGES);
    return smaller((uint64_t)capacity, pages((uint64_t)unread + 1));
}

/* Returns how many descriptors have been sent to a socket and not yet received. */
static uint64_t descriptors_in_flight(int thread, const char *name)
{
    char path[sizeof "fdinfo/" + NAME_MAX];
    char text[256];
    snprintf(path, sizeof path, "fdinfo/%s", name);
    return io_read_setting(thread, path, text, sizeof text) < 0
               ? 0
               : io_setting_field(text, "scm_fds:");
}

/* A file of a writable overlay is on the volume, but shows the overlay's own device. */
static bool is_on_writable_overlay(int fds, const char *name)
{
    struct statfs system;
    OWNED_FD file = openat(fds, name, O_PATH | O_CLOEXEC);
    return file >= 0 && fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
           !(system.f_flags & ST_RDONLY);
}

static void add_descriptor(struct unlisted_files_walk *walk, int thread, int fds, const char *name)
{
    struct stat status;
    if (fstatat(fds, name, &status, 0) < 0)
        return;
    bool deleted = status.st_nlink == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    bool on_volume =
        deleted && (status.st_dev == walk->query->volume || is_on_writable_overlay(fds, name));
    bool in_memory = deleted || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    struct seen_file *file = on_volume || (in_memory && walk->query->with_memory)
                                 ? find_unmeasured(walk, status.st_dev, status.st_ino)
                                 : NULL;
    if (!file)
        return;
    file->measured = true;
    if (on_volume)
        add(&walk->sum.on_volume, occupied_without_holes(&status));
    else if (deleted)
        add(&walk->sum.shared_memory, (uint64_t)status.st_blocks * 512);
    else if (S_ISFIFO(status.st_mode))
        add(&walk->sum.kernel_memory, pipe_memory(walk, fds, name, &status));
    else
        add_hidden_descriptors(walk, descriptors_in_flight(thread, name));
}

static bool visit_descriptors(void *context, const struct proc_stats_process *process)
{
    struct unlisted_files_walk *walk = context;
    if (process->is_init)
        return true;
    OWNED_FD fds = dir_open(process->thread, "fd");
    /* Only root can list the descriptors of a process that is not dumpable. */
    if (fds < 0 && errno == EACCES && proc_stats_is_alive(process))
        add_hidden_descriptors(walk, io_setting_field(process->status, "FDSize:"));
    OWNED_DIR_STREAM *stream = dir_stream(fds);
    for (const struct dirent *entry; stream && continues(walk) && (entry = dir_next(stream));)
        add_descriptor(walk, process->thread, fds, entry->d_name);
    return continues(walk);
}

/* A line of /proc/PID/maps reads "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE NAME". */
static void add_mapping(struct unlisted_files_walk *walk, int process, char *line)
{
    unsigned long long start = strtoull(line, &line, 16);
    unsigned long long end = strtoull(line + 1, &line, 16);
    uint64_t offset = strtoull(line + strlen(" rw-s "), &line, 16);
    unsigned long major_number = strtoul(line, &line, 16);
    dev_t device = makedev(major_number, strtoul(line + 1, &line, 16));
    ino_t inode = strtoull(line, &line, 10);
    const char *name = line + strspn(line, " ");
    add(&walk->sum.kernel_memory, MAPPING_RECORD_BYTES);
    /* System V segments are counted from their own table. */
    if (device != walk->shared_memory_device || strncmp(name, "/SYSV", strlen("/SYSV")) == 0)
        return;
    struct seen_file *file = find_unmeasured(walk, device, inode);
    if (!file)
        return;

    /* The kernel lets only root reach the file behind a mapping. */
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "map_files/%llx-%llx", start, end);
    file->measured = fstatat(process, path, &status, 0) == 0;
    if (file->measured) {
        add(&walk->sum.shared_memory, (uint64_t)status.st_blocks * 512);
    } else if (offset + (end - start) > file->mapped_end) {
        bool is_memfd = strncmp(name, "/memfd:", strlen("/memfd:")) == 0;
        add(is_memfd ? &walk->sum.unmeasured_bound : &walk->anonymous_bytes,
            offset + (end - start) - file->mapped_end);
        file->mapped_end = offset + (end - start);
    }
}

static bool visit_mappings(void *context, const struct proc_stats_process *process)
{
    struct unlisted_files_walk *walk = context;
    OWNED_FD maps = openat(process->thread, "maps", O_RDONLY | O_CLOEXEC);
    FILE *stream = maps < 0 ? NULL : fdopen(maps, "r");
    if (stream) {
        fd_take(&maps);
        OWNED_MEMORY char *line = NULL;
        for (size_t room = 0;
             continues(walk) && getline(&line, &room, stream) > 0 && !feof(stream);)
            add_mapping(walk, process->dir, line);
        fclose(stream);
    }
    walk->faults += proc_stats_faults(process);
    return continues(walk);
}

/* Memfds and shared anonymous mappings are all files of one file system inside the kernel. */
static bool find_shared_memory_device(dev_t *device)
{
    OWNED_FD sample = io_memory_file("", 0);
    struct stat status;
    if (sample < 0 || fstat(sample, &status) < 0)
        return false;
    *device = status.st_dev;
    return true;
}

struct unlisted_files unlisted_files_count(const struct unlisted_files_query *query)
{
    struct unlisted_files_walk walk = {.query = query, .slice_end = clock_ms() + SLICE_MS};
    /* Descriptors come first, because a file that has a descriptor can be measured. */
    proc_stats_each(query->proc, visit_descriptors, &walk);
    if (query->with_memory && find_shared_memory_device(&walk.shared_memory_device))
        proc_stats_each(query->proc, visit_mappings, &walk);
    tdestroy(walk.seen, free);
    /* An anonymous mapping gets each of its pages from a fault. */
    add(&walk.sum.unmeasured_bound, smaller(walk.anonymous_bytes, pages(walk.faults)));
    return walk.sum;
}
