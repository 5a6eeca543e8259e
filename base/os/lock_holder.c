#include "base/os/lock_holder.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"

/* A descriptor's fdinfo has one line for each of its locks, which ends in the device, the inode
 * and the range: "lock: 1: POSIX  ADVISORY  WRITE 4321 fe:01:1234 120 120". */
static bool lists_lock(const char *fdinfo, ino_t inode, const struct lock_query *query)
{
    char text[4096];
    char wanted[64];
    int size = snprintf(wanted, sizeof wanted, ":%llu ", (unsigned long long)inode);
    if (query->one_byte)
        snprintf(wanted + size, sizeof wanted - (size_t)size, "%lld ", (long long)query->byte);
    io_read_setting(AT_FDCWD, fdinfo, text, sizeof text);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "lock:") == line && strstr(line, wanted) &&
            (query->include_shared || strstr(line, " WRITE ")))
            return true;
    return false;
}

/* The device in fdinfo differs from st_dev on Btrfs and overlayfs, so this asks stat. */
static bool is_on_device(pid_t pid, const char *descriptor, dev_t device)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%s", pid, descriptor);
    return stat(path, &status) == 0 && status.st_dev == device;
}

static void describe_process(pid_t pid, struct lock_holder *holder)
{
    char path[64];
    char text[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    io_read_setting(AT_FDCWD, path, text, sizeof text - 1);
    const char *word = text + strlen(text) + 1;
    /* A flag that has no "=" is taken to have the next word as its value. */
    for (bool is_value = false; word[0] == '-' || (is_value && word[0]); word += strlen(word) + 1)
        is_value = word[0] == '-' && !strchr(word, '=');
    bool is_subcommand = word[0] && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz")];
    *holder = (struct lock_holder){.pid = pid};
    snprintf(holder->command, sizeof holder->command, "%.40s%s%.16s", basename(text),
             is_subcommand ? " " : "", is_subcommand ? word : "");

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    io_read_setting(AT_FDCWD, path, text, sizeof text);
    holder->stopped = strcasestr(text, "\nState:\tT");
}

bool lock_holder_find(int dir, const struct lock_query *query, struct lock_holder *holder)
{
    struct stat file;
    OWNED(globfree) glob_t descriptors = {0};
    if (fstatat(dir, query->name, &file, 0) < 0 ||
        glob("/proc/[0-9]*/fdinfo/*", GLOB_NOSORT, NULL, &descriptors) != 0)
        return false;
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        const char *fdinfo = descriptors.gl_pathv[i];
        pid_t pid = (pid_t)strtol(fdinfo + strlen("/proc/"), NULL, 10);
        /* A waiter has the file open too, and may have a shared lock of its own on it. */
        if (query->include_shared && pid == getpid())
            continue;
        if (lists_lock(fdinfo, file.st_ino, query) &&
            is_on_device(pid, basename(fdinfo), file.st_dev)) {
            describe_process(pid, holder);
            return true;
        }
    }
    return false;
}
