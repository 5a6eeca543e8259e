#include "broker/host/opt_programs.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/store/store_detect.h"
#include "base/home.h"
#include "executor/bubblewrap/launch.h"

enum {
    STORE_SEARCH_LEVELS = 2,
};

static const char *const link_folders[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                           "/usr/bin"};

/* The parts of an installation that no package made. A part with a sign is taken only if the
 * installation also has that path, because the part's name may mean something else elsewhere. */
static const struct {
    const char *pattern;
    const char *sign;
} usual_parts[] = {
    {"bin", NULL},
    {"sbin", NULL},
    {"lib", NULL},
    {"lib[36][24]", NULL},
    {"libexec", NULL},
    {"share", NULL},
    {"include", NULL},
    {"*.so", NULL},
    {"*.so.[0-9]*", NULL},
    {"pyvenv.cfg", NULL},
    /* A JDK. */
    {"conf/security", "lib/modules"},
    {"conf/logging.properties", "lib/modules"},
    {"jmods", "lib/modules"},
    {"release", "lib/modules"},
    {"jre", "jre/lib/rt.jar"},
    /* Maven. */
    {"boot", "bin/m2.conf"},
    {"conf/logging", "bin/m2.conf"},
    /* Go. */
    {"pkg", "pkg/tool"},
    {"src", "pkg/tool"},
    {"go.env", "pkg/tool"},
    {"VERSION", "pkg/tool"},
    /* A conda prefix. */
    {"condabin", "conda-meta"},
    {"*-conda-linux-gnu", "conda-meta"},
    {"ssl/cacert.pem", "conda-meta"},
    {"ssl/cert.pem", "conda-meta"},
};

/* Copies the /opt/NAME with which `path` starts. */
static void find_top_folder(const char *path, char folder[PATH_MAX])
{
    size_t size = strlen("/opt/") + strcspn(path + strlen("/opt/"), "/");
    snprintf(folder, PATH_MAX, "%.*s", (int)size, path);
}

/* Returns whether `path` is a file or folder in /opt/NAME that every user can get to, through no
 * link. A NAME that belongs to an ordinary caller is refused, because the code could read that
 * user's private files there. */
static bool may_mount(const char *path, struct stat *status)
{
    char part[PATH_MAX];
    if (strncmp(path, "/opt/", strlen("/opt/")) != 0 || !realpath(path, part) ||
        strcmp(part, path) != 0)
        return false;
    find_top_folder(path, part);
    if (lstat(part, status) < 0 || !S_ISDIR(status->st_mode) ||
        (geteuid() != 0 && status->st_uid == geteuid()))
        return false;
    for (size_t size = strlen(part); path[size];) {
        if (!(status->st_mode & S_IXOTH))
            return false;
        size += 1 + strcspn(path + size + 1, "/");
        snprintf(part, sizeof part, "%.*s", (int)size, path);
        if (lstat(part, status) < 0)
            return false;
    }
    return status->st_mode & S_IROTH &&
           (S_ISREG(status->st_mode) || (S_ISDIR(status->st_mode) && status->st_mode & S_IXOTH));
}

struct search {
    struct buffer *parts;
    struct buffer *links;
    struct file_stamps *stamps;
    struct buffer listed; /* a list of the folders whose names are already in `links` */
};

/* Returns whether the caller can read something at or beneath `name` that other users cannot. */
static bool holds_private_file(int parent, const char *name, unsigned depth)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISLNK(status.st_mode))
        return false;
    bool is_folder = S_ISDIR(status.st_mode);
    if (!(status.st_mode & S_IROTH) || (is_folder && !(status.st_mode & S_IXOTH)))
        return faccessat(parent, name, is_folder ? X_OK : R_OK, AT_EACCESS) == 0;
    if (!is_folder)
        return false;
    OWNED(dir_names_free) struct dir_names list = {0};
    OWNED_FD dir = dir_open(parent, name);
    if (dir < 0 || depth > DIR_MAX_DEPTH || dir_list(dir, &list, &(struct error){0}) < 0)
        return true;
    for (size_t i = 0; i < list.count; i++)
        if (holds_private_file(dir, list.names[i], depth + 1))
            return true;
    return false;
}

/* The code of an ordinary caller can read whatever that user and the user's groups can. */
static void take(struct search *search, const char *path)
{
    if (dir_any_contains(search->parts, path))
        return;
    if (!may_mount(path, &(struct stat){0}))
        buffer_append_item(search->links, path);
    else if (geteuid() == 0 || !holds_private_file(AT_FDCWD, path, 0))
        buffer_append_item(search->parts, path);
}

/* Appends the paths in `folder` that match a pattern to a list. A star matches no dot file. */
static void list_matches(const char *folder, const char *pattern, struct buffer *paths)
{
    OWNED_BUFFER quoted = {0};
    glob_t found = {0};
    for (const char *letter = folder; *letter; letter++)
        buffer_printf(&quoted, "%s%c", strchr("*?[\\", *letter) ? "\\" : "", *letter);
    buffer_printf(&quoted, "/%s", pattern);
    paths->failed |= quoted.failed || glob(quoted.data, 0, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc; i++)
        buffer_append_item(paths, found.gl_pathv[i]);
    globfree(&found);
}

static void take_usual_parts(struct search *search, const char *prefix)
{
    OWNED_BUFFER paths = {0};
    OWNED_FD dir = open(prefix, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(usual_parts); i++)
        if (!usual_parts[i].sign || faccessat(dir, usual_parts[i].sign, F_OK, 0) == 0)
            list_matches(prefix, usual_parts[i].pattern, &paths);
    search->parts->failed |= paths.failed;
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));)
        take(search, path);
}

/* Goes down from /opt towards the program, until a part holds the program. An installation may lie
 * at any level, as in /opt/NAME/VERSION, and often has a link beside it without the version. */
static void take_program(struct search *search, const char *program, bool is_packaged)
{
    char folder[PATH_MAX];
    find_top_folder(program, folder);
    if (is_packaged)
        take(search, folder);
    for (const char *slash = program; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - program), program);
        if (dir_any_contains(search->parts, folder) || buffer_has_item(&search->listed, folder))
            continue;
        buffer_append_item(&search->listed, folder);
        file_stamps_add(search->stamps, AT_FDCWD, folder, NULL);
        list_matches(folder, "*", search->links);
        if (strcmp(folder, "/opt") != 0)
            take_usual_parts(search, folder);
    }
    take(search, program);
}

int opt_programs_find(const struct package_records *records, struct buffer *parts,
                      struct buffer *links, struct file_stamps *stamps, struct error *err)
{
    struct search search = {.parts = parts, .links = links, .stamps = stamps};
    OWNED_BUFFER commands = {0};
    file_stamps_add(stamps, AT_FDCWD, "/opt", NULL);
    for (size_t i = 0; i < COUNT_OF(link_folders); i++) {
        file_stamps_add(stamps, AT_FDCWD, link_folders[i], NULL);
        list_matches(link_folders[i], "*", &commands);
    }
    for (const char *command = NULL; (command = buffer_next_item(&commands, command));) {
        char program[PATH_MAX];
        struct stat status;
        if (readlink(command, program, sizeof program) > 0 && realpath(command, program) &&
            may_mount(program, &status) && S_ISREG(status.st_mode) && status.st_mode & S_IXOTH)
            take_program(&search, program, package_records_find(records, program));
    }
    buffer_free(&search.listed);
    if (commands.failed || parts->failed || links->failed)
        return error_memory(err);
    /* A run must not fail for the sake of a program that it may never use. */
    if (parts->size > 0 && !launch_can_stage())
        buffer_free(parts);
    return 0;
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

void opt_programs_mount(const struct buffer *parts, const struct store *store,
                        struct buffer *mounts)
{
    char folder[PATH_MAX] = "";
    bool is_private = false;
    for (const char *part = NULL; (part = buffer_next_item(parts, part));) {
        struct stat status;
        if (!may_mount(part, &status))
            continue;
        if (!folder[0] || !dir_contains(folder, part)) {
            find_top_folder(part, folder);
            is_private = holds_private_folder(folder, store);
        }
        struct host_mount mount = {.device = status.st_dev,
                                   .inode = status.st_ino,
                                   .is_folder = S_ISDIR(status.st_mode),
                                   .is_optional = true};
        snprintf(mount.source, sizeof mount.source, "%s", part);
        snprintf(mount.target, sizeof mount.target, "%s", part);
        if (!is_private)
            buffer_append(mounts, &mount, sizeof mount);
    }
}
