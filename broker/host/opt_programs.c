#include "broker/host/opt_programs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "artifacts/store/store_detect.h"
#include "base/home.h"
#include "base/os/child.h"

enum {
    STORE_SEARCH_LEVELS = 2,
};

static const char *const link_folders[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                           "/usr/bin"};

/* Finds the folder of /opt that holds the program to which `link` leads. A folder that belongs to
 * an ordinary caller is refused, because the code could read that user's private files there. */
static bool find_folder(const char *link, char folder[PATH_MAX], struct stat *status)
{
    if (!realpath(link, folder) || !dir_contains("/opt", folder) || stat(folder, status) < 0 ||
        !S_ISREG(status->st_mode) || !(status->st_mode & S_IXOTH))
        return false;
    char *end = strchr(folder + strlen("/opt/"), '/');
    if (!end)
        return false;
    *end = '\0';
    return lstat(folder, status) == 0 && status->st_mode & S_IROTH && status->st_mode & S_IXOTH &&
           (geteuid() == 0 || status->st_uid != geteuid());
}

/* Some hosts let bwrap use a user namespace, but not this program. A run there must not fail for
 * the sake of a program that it may never use. */
static int can_stage(struct error *err)
{
    if (geteuid() == 0)
        return 1;
    pid_t pid = child_fork(-1, err);
    if (pid == 0)
        _exit(unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
              mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0);
    int status = -1;
    if (pid > 0)
        child_wait(pid, &status);
    return pid < 0 ? -1 : status == 0;
}

int opt_programs_find(struct buffer *links, struct buffer *folders, struct file_stamps *stamps,
                      struct error *err)
{
    file_stamps_add(stamps, AT_FDCWD, "/opt", NULL);
    for (size_t i = 0; i < COUNT_OF(link_folders); i++) {
        OWNED(dir_names_free) struct dir_names list = {0};
        file_stamps_add(stamps, AT_FDCWD, link_folders[i], NULL);
        OWNED_FD dir = dir_open(AT_FDCWD, link_folders[i]);
        if (dir >= 0 && dir_list(dir, &list, err) < 0)
            return -1;
        for (size_t j = 0; j < list.count; j++) {
            char link[PATH_MAX];
            char folder[PATH_MAX];
            snprintf(link, sizeof link, "%s/%s", link_folders[i], list.names[j]);
            if (readlink(link, folder, sizeof folder) < 0 ||
                !find_folder(link, folder, &(struct stat){0}) || buffer_has_item(folders, folder))
                continue;
            buffer_append_item(links, link);
            buffer_append_item(folders, folder);
        }
    }
    if (links->failed || folders->failed)
        return error_memory(err);
    int usable = links->size > 0 ? can_stage(err) : 1;
    if (usable == 0) {
        buffer_free(links);
        buffer_free(folders);
    }
    return usable < 0 ? -1 : 0;
}

static bool is_in_link_folder(const char *link)
{
    for (size_t i = 0; i < COUNT_OF(link_folders); i++)
        if (dir_contains(link_folders[i], link) &&
            strrchr(link, '/') == link + strlen(link_folders[i]))
            return true;
    return false;
}

/* Under root the code has a user of its own, to which a store's folder is closed. */
static bool holds_private_folder(const char *folder, const struct store *store)
{
    struct error ignored;
    OWNED_BUFFER home = {0};
    OWNED_BUFFER other = {0};
    char real[PATH_MAX];
    return dir_contains(folder, store_path(store)) ||
           (home_expand(&home, "~", &ignored) == 0 && realpath(buffer_text(&home), real) &&
            dir_contains(folder, real)) ||
           (geteuid() != 0 &&
            store_detect_beneath(store, folder, STORE_SEARCH_LEVELS, &other, &ignored) != 0);
}

bool opt_programs_mount(const char *link, const struct store *store, struct host_mount *mount)
{
    struct stat status;
    if (!is_in_link_folder(link) || !find_folder(link, mount->source, &status) ||
        holds_private_folder(mount->source, store))
        return false;
    memcpy(mount->target, mount->source, sizeof mount->target);
    mount->device = status.st_dev;
    mount->inode = status.st_ino;
    mount->is_folder = true;
    mount->is_optional = true;
    return true;
}
