#include "executor/init/docker_init.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <mntent.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/auto_cleanup.h"
#include "base/os/dir.h"

#define HOME_POINT "/home/sandbox"
#define VAR_TMP_POINT "/var/tmp"

/* This is where home and /var/tmp are mounted, once the image's links have been followed. */
static char home[PATH_MAX] = HOME_POINT;
static char var_tmp[PATH_MAX] = VAR_TMP_POINT;
/* These are the mount points of the volume, followed by NULLs. Overlaid folders are added. */
static const char *volume[32] = {"/outbox", home, "/tmp", var_tmp, "/dev/shm"};

bool join_supervisor(struct init_spec *spec)
{
    static const struct sockaddr_un address = {.sun_family = AF_UNIX,
                                               .sun_path = INIT_CONTROL_PATH};
    int control = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    int error_fd = -1;
    return connect(control, (const struct sockaddr *)&address, sizeof address) == 0 &&
           dup2(control, INIT_FD_CONTROL) >= 0 &&
           init_receive(INIT_FD_CONTROL, spec, sizeof *spec, &error_fd, 1, 0) == sizeof *spec &&
           dup2(error_fd, STDERR_FILENO) >= 0;
}

static bool report_fault(const char *subject, const char *fault)
{
    fprintf(stderr, "%s %s\n", subject, fault);
    return false;
}

static bool is_of_volume(const char *path)
{
    for (size_t i = 0; volume[i]; i++)
        if (strcmp(path, volume[i]) == 0)
            return true;
    return false;
}

static bool only_volume_is_writable(const struct init_spec *spec)
{
    FILE *table = setmntent("/proc/self/mounts", "r");
    bool safe = table || report_fault("/proc", "cannot be read");
    for (const struct mntent *mount; safe && (mount = getmntent(table));) {
        struct stat top;
        if (spec->gvisor_user && is_of_volume(mount->mnt_dir) &&
            (strcmp(mount->mnt_type, "overlay") == 0 || strcmp(mount->mnt_type, "tmpfs") == 0))
            safe =
                report_fault(mount->mnt_dir, "would not reach the host; give runsc no --overlay, "
                                             "and no --overlay2=all");
        if (hasmntopt(mount, "rw") && !is_of_volume(mount->mnt_dir) &&
            stat(mount->mnt_dir, &top) == 0 && !S_ISCHR(top.st_mode) &&
            (top.st_mode & (S_IWGRP | S_IWOTH) || top.st_uid == (spec->gvisor_user ?: getuid())) &&
            (spec->gvisor_user || access(mount->mnt_dir, W_OK) == 0))
            safe = report_fault(mount->mnt_dir, "was left writable by the daemon");
    }
    endmntent(table);
    return safe;
}

static bool is_unprivileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, held) == 0 && !held[0].permitted && !held[1].permitted &&
           geteuid() != 0;
}

/* Returns whether a mount point is, or lies beneath, a symbolic link. gVisor mounts over the link
 * as well as over its target, and then only a listing of the parent folder shows the link. */
static bool is_linked(const char *point)
{
    char path[PATH_MAX];
    if (!realpath(point, path) || strcmp(path, point) != 0)
        return true;
    const char *name = strrchr(point, '/') + 1;
    path[name - point] = '\0';
    bool linked = false;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        linked |= entry->d_type == DT_LNK && strcmp(entry->d_name, name) == 0;
    if (folder)
        closedir(folder);
    return linked;
}

/* Some images link /home or /var/tmp to another folder. That is allowed, unless the link leads into
 * another mount or puts the folder over one. Any other mount point must not be linked at all. */
static bool is_misplaced(const char *point, char *const *points)
{
    char *real = strcmp(point, HOME_POINT) == 0      ? home
                 : strcmp(point, VAR_TMP_POINT) == 0 ? var_tmp
                                                     : NULL;
    if (!real)
        return is_linked(point);
    if (!realpath(point, real))
        return true;
    /* Two scratch folders may be one. */
    if (strcmp(real, point) == 0 || (real == var_tmp && strcmp(real, "/tmp") == 0))
        return false;
    for (; *points; points++)
        if (dir_contains(*points, real) || dir_contains(real, *points))
            return true;
    return false;
}

/* Returns whether a mount shows the file that the broker checked. An overlay changes the inode and
 * the device, so the ctime is compared. A ctime that is later than the broker's reading is
 * accepted, because the file may have changed since. */
static bool has_expected_ctime(const char *point, char *expected)
{
    long long seconds = strtoll(expected, &expected, 10);
    long long nanoseconds = strtoll(expected, &expected, 10);
    struct stat status;
    return stat(point, &status) == 0 &&
           ((status.st_ctim.tv_sec == seconds && status.st_ctim.tv_nsec == nanoseconds) ||
            status.st_ctim.tv_sec >= strtoll(expected, NULL, 10));
}

static void add_to_volume(const char *point)
{
    size_t count = 0;
    while (volume[count])
        count++;
    if (count + 1 < COUNT_OF(volume))
        volume[count] = point;
}

bool join_check_container(const struct init_spec *spec, char *const *points)
{
    for (char *const *all = points; *points; points++) {
        if (strcmp(*points, INIT_OVERLAID_POINT) == 0)
            add_to_volume(points[-1]);
        else if (**points != '/' && !has_expected_ctime(points[-1], *points))
            return report_fault(points[-1],
                                "is another file to the daemon; copy it in with -i NAME=PATH");
        if (**points == '/' && is_misplaced(*points, all))
            return report_fault(*points, INIT_LINKED_POINT);
    }
    if (!spec->gvisor_user && !is_unprivileged())
        return report_fault("the container", "was given privileges by the daemon");
    return only_volume_is_writable(spec);
}

static int compare_files(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(uint64_t));
}

/* gVisor reports a link count even for a deleted file, so only the name in /proc shows the
 * deletion. */
static bool is_deleted(const char *link, struct stat *file)
{
    static const char mark[] = " (deleted)";
    char name[PATH_MAX + sizeof mark];
    ssize_t size = readlink(link, name, sizeof name - 1) - (ssize_t)strlen(mark);
    if (size < 0 || memcmp(name + size, mark, strlen(mark)) != 0 || stat(link, file) < 0)
        return false;
    struct stat other;
    name[(size_t)size + strlen(mark)] = '\0';
    /* The file's real name ends in " (deleted)". */
    if (lstat(name, &other) == 0 && other.st_ino == file->st_ino)
        return false;
    for (size_t i = 0; volume[i]; i++)
        if (stat(volume[i], &other) == 0 && other.st_dev == file->st_dev)
            return S_ISREG(file->st_mode);
    return false;
}

static void count_held(const char *pid, void **seen, uint64_t *bytes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%s/fd", pid);
    DIR *fds = opendir(path);
    for (const struct dirent *fd; fds && (fd = readdir(fds));) {
        struct stat file;
        snprintf(path, sizeof path, "/proc/%s/fd/%s", pid, fd->d_name);
        uint64_t *key = is_deleted(path, &file) ? calloc(2, sizeof *key) : NULL;
        if (!key)
            continue;
        key[0] = file.st_dev;
        key[1] = file.st_ino;
        uint64_t size = dir_round_to_blocks((uint64_t)file.st_size);
        uint64_t **found = tsearch(key, seen, compare_files);
        if (found && *found == key)
            *bytes = size > INT64_MAX - *bytes ? INT64_MAX : *bytes + size;
        else
            free(key);
    }
    if (fds)
        closedir(fds);
}

uint64_t join_count_deleted(void)
{
    uint64_t bytes = 0;
    void *seen = NULL;
    DIR *proc = opendir("/proc");
    for (const struct dirent *process; proc && (process = readdir(proc));)
        if (isdigit((uint8_t)process->d_name[0]))
            count_held(process->d_name, &seen, &bytes);
    if (proc)
        closedir(proc);
    tdestroy(seen, free);
    return bytes;
}
