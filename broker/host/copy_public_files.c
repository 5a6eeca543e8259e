#include "broker/host/copy_public_files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "base/os/dir.h"
#include "broker/host/opt_programs.h"
#include "broker/host/public_content.h"
#include "executor/setup/host_image.h"

enum {
    MAX_DEPTH = 32,
};

struct search {
    struct snapshot_writer *writer;
    struct package_records records;
    struct buffer files;   /* a list of the paths of files that may be public */
    struct buffer rules;   /* a pointer to the rule of each of `files` */
    struct buffer links;   /* a list of paths */
    struct buffer mounted; /* a list of the host's paths that the container has whole */
};

static void search_free(struct search *search)
{
    package_records_free(&search->records);
    buffer_free(&search->files);
    buffer_free(&search->rules);
    buffer_free(&search->links);
    buffer_free(&search->mounted);
}

static bool is_mounted(const struct search *search, const char *path)
{
    return !dir_contains(HOST_IMAGE_LOCAL_ETC, path) && dir_any_contains(&search->mounted, path);
}

static bool is_open_folder(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && status->st_mode & S_IROTH && status->st_mode & S_IXOTH;
}

static int note_file(struct search *search, const char *path, const struct host_rule *rule,
                     struct error *err)
{
    OWNED_BUFFER content = {0};
    buffer_append_item(&search->files, path);
    buffer_append(&search->rules, &rule, sizeof(const struct host_rule *));
    int found = public_content_read(path, &content, err);
    if (found <= 0)
        return found;
    struct checksums checksums = checksums_of(&content);
    return package_records_want(&search->records, &checksums, err);
}

/* Notes the files and links at and beneath `path`. */
static int visit(struct search *search, const char *path, const struct host_rule *inherited,
                 unsigned depth, struct error *err)
{
    struct stat status;
    const struct host_rule *rule = host_rules_find(path, inherited);
    if (rule->kind == HOST_PRIVATE || depth > MAX_DEPTH || lstat(path, &status) < 0)
        return 0;
    if (S_ISLNK(status.st_mode))
        buffer_append_item(&search->links, path);
    if (S_ISREG(status.st_mode))
        return note_file(search, path, rule, err);
    if (!S_ISDIR(status.st_mode) ||
        !file_stamps_add(&search->writer->stamps, AT_FDCWD, path, &status) ||
        !is_open_folder(&status))
        return 0;

    OWNED(dir_names_free) struct dir_names list = {0};
    OWNED_FD dir = dir_open(AT_FDCWD, path);
    if (dir < 0)
        return errno == ENOENT || errno == EACCES ? 0
                                                  : error_errno(err, errno, "cannot read %s", path);
    if (dir_list(dir, &list, err) < 0 || (rule->kind == HOST_GENERATED && rule != inherited &&
                                          snapshot_writer_folder(search->writer, path, err) < 0))
        return -1;
    for (size_t i = 0; i < list.count; i++) {
        char child[PATH_MAX];
        if (snprintf(child, sizeof child, "%s/%s", path, list.names[i]) < (int)sizeof child &&
            visit(search, child, rule, depth + 1, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns whether every user can get to `path`, and through no link. */
static bool is_reachable(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[PATH_MAX];
        struct stat status;
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (lstat(folder, &status) < 0 || !is_open_folder(&status))
            return false;
    }
    return !strstr(path, "/../");
}

/* /var is too large and too busy to search, so only the given paths are visited. */
static int visit_in_var(struct search *search, const struct buffer *paths, struct error *err)
{
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        if (!host_image_takes_from_snapshot(path) || is_mounted(search, path))
            continue;
        file_stamps_add(&search->writer->stamps, AT_FDCWD, path, NULL);
        if (is_reachable(path) && visit(search, path, NULL, 0, err) < 0)
            return -1;
    }
    return buffer_check(paths, err);
}

/* Every stamp costs each run a system call, so a file under HOST_PACKAGED has none while it is
 * shown. If that file is edited, the snapshot's copy is still what its package installed. */
static int copy_file(struct search *search, const char *path, const struct host_rule *rule,
                     struct error *err)
{
    OWNED_BUFFER content = {0};
    struct file_stamps *stamps = &search->writer->stamps;
    struct stat status;
    if (rule->kind == HOST_PACKAGED ? lstat(path, &status) < 0
                                    : !file_stamps_add(stamps, AT_FDCWD, path, &status))
        return 0;
    int found = public_content_find(&search->records, path, rule, &content, err);
    if (found == 0 && rule->kind == HOST_PACKAGED && package_records_find(&search->records, path))
        file_stamps_add(stamps, AT_FDCWD, path, NULL);
    return found <= 0 ? found : snapshot_writer_file(search->writer, path, &content, &status, err);
}

/* A link's own text is shown too, so it must not name a place such as a user's home. */
static bool is_plain_target(const struct search *search, const char *target)
{
    return target[0] != '/' || host_image_takes_from_snapshot(target) || is_mounted(search, target);
}

static int copy_link(struct search *search, const char *path, struct error *err)
{
    char target[PATH_MAX] = "";
    char real[PATH_MAX];
    if (snapshot_writer_has(search->writer, path) ||
        readlink(path, target, sizeof target - 1) <= 0 || !is_plain_target(search, target))
        return 0;
    if (!realpath(path, real))
        return errno == ENOMEM ? error_memory(err) : 0;
    return is_mounted(search, real) || snapshot_writer_has(search->writer, real)
               ? snapshot_writer_link(search->writer, path, target, err)
               : 0;
}

/* The container sees the host's own /usr/local/etc unless the snapshot has that folder. A mount
 * costs each run time, so the snapshot has it only if there is something to hide. */
static int visit_local_etc(struct search *search, struct error *err)
{
    const char *path = HOST_IMAGE_LOCAL_ETC;
    char real[PATH_MAX];
    struct stat status;
    if (!file_stamps_add(&search->writer->stamps, AT_FDCWD, path, &status) ||
        !S_ISDIR(status.st_mode))
        return 0;
    if (!realpath(path, real))
        return error_errno(err, errno, "cannot read %s", path);
    /* The code cannot get there if /usr/local leads out of /usr, or is closed to the user that a
     * root broker gives it. */
    if (strcmp(real, path) != 0 || (geteuid() == 0 && !is_reachable(path)))
        return 0;
    OWNED_FD dir = dir_open(AT_FDCWD, path);
    OWNED_DIR_STREAM *stream = dir < 0 ? NULL : dir_stream(dir);
    if (stream && !dir_next(stream) && errno == 0)
        return 0;
    return snapshot_writer_folder(search->writer, path, err) < 0
               ? -1
               : visit(search, path, NULL, 0, err);
}

static int add_programs(struct search *search, struct buffer *parts, struct error *err)
{
    struct snapshot_writer *writer = search->writer;
    if (opt_programs_find(&search->records, parts, &search->links, &writer->stamps, err) < 0)
        return -1;
    for (const char *part = NULL; (part = buffer_next_item(parts, part));) {
        struct stat status;
        bool is_file = lstat(part, &status) == 0 && S_ISREG(status.st_mode);
        if ((is_file ? snapshot_writer_file(writer, part, &(struct buffer){0}, NULL, err)
                     : snapshot_writer_folder(writer, part, err)) < 0)
            return -1;
        buffer_append_item(&search->mounted, part);
    }
    return buffer_check(&search->mounted, err);
}

static int find_candidates(struct search *search, struct error *err)
{
    OWNED_BUFFER with_rules = {0};
    host_rules_list_var(&with_rules);
    if (visit(search, "/etc", NULL, 0, err) < 0 || visit_local_etc(search, err) < 0 ||
        package_records_read(&search->records, &search->writer->stamps, err) < 0 ||
        visit_in_var(search, &with_rules, err) < 0 ||
        visit_in_var(search, &search->records.paths_in_var, err) < 0)
        return -1;
    bool failed = search->files.failed || search->rules.failed || search->links.failed;
    return failed ? error_memory(err) : 0;
}

int public_files_copy(struct snapshot_writer *writer, struct buffer *program_parts,
                      struct error *err)
{
    OWNED(search_free) struct search search = {.writer = writer};
    host_image_paths(&search.mounted);
    if (buffer_check(&search.mounted, err) < 0 || find_candidates(&search, err) < 0 ||
        add_programs(&search, program_parts, err) < 0)
        return -1;
    const char *path = NULL;
    BUFFER_EACH (const struct host_rule *, rule, &search.rules)
        if (copy_file(&search, path = buffer_next_item(&search.files, path), *rule, err) < 0)
            return -1;
    /* The second pass finds the links to folders that hold nothing but links. */
    for (int pass = 0; pass < 2; pass++)
        for (const char *link = NULL; (link = buffer_next_item(&search.links, link));)
            if (copy_link(&search, link, err) < 0)
                return -1;
    return 0;
}
