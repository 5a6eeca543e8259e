#include "artifacts/worktree/put_filter.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <string.h>

#include "artifacts/git/credentials.h"
#include "artifacts/git/file.h"
#include "artifacts/git/repository.h"
#include "artifacts/tree/skipped.h"
#include "base/os/dir.h"

enum folder_kind {
    FOLDER_ORDINARY,
    FOLDER_GIT_DIR,  /* has a repository's configuration, FETCH_HEAD and the like */
    FOLDER_GIT_LOGS, /* is in a git dir, and has files that may quote a URL */
};

struct filter_folder {
    size_t path_size; /* the filter's path has this size while the walk is here */
    enum folder_kind kind;
    struct gitrepo *repo;   /* whose rules apply here, or NULL */
    size_t top;             /* the index of the work tree's top among the folders */
    bool is_top;            /* if so, this record owns `repo` */
    bool is_ignored;        /* if so, only tracked entries are taken from it */
    struct gitignore rules; /* its .gitignore */
};

static struct filter_folder *folder_at(const struct put_filter *filter, size_t index)
{
    return (struct filter_folder *)filter->folders.data + index;
}

static size_t count_folders(const struct put_filter *filter)
{
    return filter->folders.size / sizeof(struct filter_folder);
}

static struct filter_folder *current_folder(const struct put_filter *filter)
{
    return folder_at(filter, count_folders(filter) - 1);
}

static bool is_at_named_path(const struct put_filter *filter)
{
    return filter->folders.size == filter->above_size;
}

void put_filter_leave(struct put_filter *filter)
{
    struct filter_folder *folder = current_folder(filter);
    gitignore_free(&folder->rules);
    if (folder->is_top)
        gitrepo_free(folder->repo);
    buffer_truncate(&filter->folders, filter->folders.size - sizeof *folder);
    if (filter->folders.size > 0)
        buffer_truncate(&filter->path, current_folder(filter)->path_size);
}

void put_filter_free(struct put_filter *filter)
{
    while (filter->folders.size > 0)
        put_filter_leave(filter);
    buffer_free(&filter->path);
    buffer_free(&filter->folders);
    buffer_free(&filter->config_files);
}

static int unreadable_repository(const struct put_filter *filter, struct error *err)
{
    err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_REFUSED : err->kind;
    error_record_advice(err, "or give --all (--all-inputs for a run) to take ignored files and "
                             "credentials too");
    return error_wrap(err, "cannot tell what git keeps private in %s", buffer_text(&filter->path));
}

/* is_tracked and match_rules examine the entry whose name has been appended to the filter's
 * path. */

static bool is_tracked(const struct put_filter *filter, const struct filter_folder *parent)
{
    return parent->repo &&
           gitrepo_tracks(parent->repo,
                          filter->path.data + folder_at(filter, parent->top)->path_size);
}

/* Each ignore file overrides the ignore files above it. */
static int match_rules(const struct put_filter *filter, const struct filter_folder *parent,
                       bool *ignored, struct error *err)
{
    *ignored = parent->repo && parent->is_ignored;
    if (!parent->repo || parent->is_ignored)
        return 0;
    struct filter_folder *top = folder_at(filter, parent->top);
    if (gitignore_apply(&top->repo->excludes, filter->path.data + top->path_size, ignored, err) < 0)
        return -1;
    for (struct filter_folder *folder = top; folder <= parent; folder++)
        if (gitignore_apply(&folder->rules, filter->path.data + folder->path_size, ignored, err) <
            0)
            return -1;
    return 0;
}

int put_filter_check(struct put_filter *filter, const char *name, const struct stat *status,
                     const char **reason, struct error *err)
{
    *reason = store_files_include(&filter->own_files, status) ? SKIPPED_STORE : NULL;
    const struct filter_folder *parent = current_folder(filter);
    if (*reason || !parent->repo || is_at_named_path(filter) || strcmp(name, ".git") == 0)
        return 0;
    bool ignored = false;
    buffer_printf(&filter->path, "%s%s", name, S_ISDIR(status->st_mode) ? "/" : "");
    if (buffer_check(&filter->path, err) < 0 ||
        (!is_tracked(filter, parent) && match_rules(filter, parent, &ignored, err) < 0))
        return -1;
    buffer_truncate(&filter->path, parent->path_size);
    *reason = ignored ? SKIPPED_IGNORED : NULL;
    return 0;
}

static enum folder_kind kind_of(const struct filter_folder *parent, const char *name, int dir)
{
    if (strcmp(name, ".git") == 0 || gitrepo_is_git_dir(dir))
        return FOLDER_GIT_DIR;
    bool has_urls = strcmp(name, "logs") == 0 || strcmp(name, "remotes") == 0 ||
                    strcmp(name, "branches") == 0 || strcmp(name, "hooks") == 0;
    if (parent->kind == FOLDER_GIT_LOGS || (parent->kind == FOLDER_GIT_DIR && has_urls))
        return FOLDER_GIT_LOGS;
    return FOLDER_ORDINARY;
}

static int open_repository(struct put_filter *filter, int dir, struct error *err)
{
    struct filter_folder *folder = current_folder(filter);
    const struct filter_folder *parent = folder - 1;
    folder->top = count_folders(filter) - 1;
    folder->is_top = gitrepo_open(dir, &folder->repo, &filter->config_files, err) == 0;
    if (folder->is_top)
        return 0;
    gitrepo_free(TAKE(folder->repo));
    /* A copy of a submodule has a .git file that leads nowhere. Within another work tree, git takes
     * such a copy for an ordinary folder. */
    return parent->repo && (err->code == ENOENT || err->code == ENOTDIR) ? 0 : -1;
}

/* Fills in the current folder's record, which so far has only its path_size. */
static int read_folder(struct put_filter *filter, const char *name, int dir, bool is_named,
                       struct error *err)
{
    struct filter_folder *folder = current_folder(filter);
    const struct filter_folder *parent = folder - 1;
    folder->kind = kind_of(parent, name, dir);
    if (folder->kind == FOLDER_GIT_DIR && !is_tracked(filter, parent) &&
        gitrepo_list_config(dir, &filter->config_files, err) < 0)
        return -1;
    if (gitrepo_is_work_tree(dir) && open_repository(filter, dir, err) < 0)
        return -1;
    if (!folder->is_top && strcmp(name, ".git") != 0) {
        if (match_rules(filter, parent, &folder->is_ignored, err) < 0)
            return -1;
        folder->top = parent->top;
        folder->repo = is_named && folder->is_ignored ? NULL : parent->repo;
    }
    /* Git does not follow a .gitignore that is a link. */
    struct stat status;
    if (!folder->repo || folder->is_ignored ||
        (fstatat(dir, ".gitignore", &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode)))
        return 0;
    folder->rules.ignores_case = folder->repo->excludes.ignores_case;
    return gitignore_read(&folder->rules, dir, ".gitignore", err);
}

static int push_folder(struct put_filter *filter, struct error *err)
{
    struct filter_folder folder = {.path_size = filter->path.size};
    buffer_append(&filter->folders, &folder, sizeof folder);
    return buffer_check(&filter->path, err) < 0 ? -1 : buffer_check(&filter->folders, err);
}

static int enter(struct put_filter *filter, const char *name, int dir, bool is_named,
                 struct error *err)
{
    buffer_printf(&filter->path, "%s/", name);
    if (push_folder(filter, err) < 0)
        return -1;
    if (!filter->takes_all && read_folder(filter, name, dir, is_named, err) < 0)
        return unreadable_repository(filter, err);
    return 0;
}

int put_filter_enter(struct put_filter *filter, const char *name, int dir, struct error *err)
{
    const char *slash = strrchr(name, '/');
    if (store_detect(filter->own, dir))
        return 0;
    return enter(filter, slash ? slash + 1 : name, dir, is_at_named_path(filter), err) < 0 ? -1 : 1;
}

/* Opens the folder whose path is the first `size` bytes of `path`. */
static int open_prefix(const char *path, size_t size, struct error *err)
{
    OWNED_MEMORY char *prefix = strndup(path, size ?: 1);
    int dir = prefix ? open(prefix, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return dir < 0 ? error_errno(err, errno, "cannot read the folders above %s", path) : dir;
}

static const char *slash_before(const char *path, const char *end)
{
    return memrchr(path, '/', (size_t)(end - path)) ?: path;
}

/* Finds the nearest repository at or above the folder `path`, and sets `end` to where that
 * repository's path ends. If there is none, `end` is left alone. Like git, this looks no further
 * than the folder's file system. */
static int find_repository(const char *path, dev_t device, const char **end, struct error *err)
{
    for (const char *at = *end;; at = slash_before(path, at)) {
        struct stat status;
        OWNED_FD dir = open_prefix(path, (size_t)(at - path), err);
        if (dir < 0)
            return -1;
        if (fstat(dir, &status) == 0 && status.st_dev != device)
            return 0;
        bool found = gitrepo_is_work_tree(dir) || gitrepo_is_git_dir(dir);
        if (found)
            *end = at;
        if (found || at == path)
            return 0;
    }
}

int put_filter_start(struct put_filter *filter, const char *path, const char *shown,
                     struct error *err)
{
    struct stat status;
    const char *end = path + strlen(path);
    filter->own_files = store_files_of(filter->own);
    if (store_detect_above(filter->own, path, shown, err) < 0 ||
        (!filter->takes_all && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
         find_repository(path, status.st_dev, &end, err) < 0))
        return -1;

    /* The first record is for a folder outside any repository. The walk then enters each folder
     * from the repository down to the one that holds the named path. */
    const char *name = end == path ? path : slash_before(path, end) + 1;
    buffer_append(&filter->path, path, (size_t)(name - path));
    if (push_folder(filter, err) < 0)
        return -1;
    for (; (end = strchr(name, '/')); name = end + 1) {
        char own_name[NAME_MAX + 1] = "";
        memcpy(own_name, name, (size_t)(end - name));
        OWNED_FD dir = open_prefix(path, (size_t)(end - path), err);
        if (dir < 0 || enter(filter, own_name, dir, false, err) < 0)
            return -1;
    }
    filter->above_size = filter->folders.size;
    return 0;
}

static bool is_config(const struct put_filter *filter, const char *name, const struct stat *status)
{
    BUFFER_EACH (const struct stat, file, &filter->config_files)
        if (dir_is_same_file(file, status))
            return true;
    /* The second pattern is for the copies that git and editors leave, such as config.lock. */
    return current_folder(filter)->kind == FOLDER_GIT_DIR &&
           (strcmp(name, "config") == 0 || fnmatch("config[.~]*", name, 0) == 0);
}

static bool may_quote_url(const struct filter_folder *parent, const char *name)
{
    return parent->kind == FOLDER_GIT_LOGS ||
           (parent->kind == FOLDER_GIT_DIR && !strstr(name, "index") &&
            strcmp(name, "packed-refs") != 0);
}

int put_filter_clean(struct put_filter *filter, const char *name, int *file, struct stat *status,
                     struct error *err)
{
    const struct filter_folder *parent = current_folder(filter);
    bool as_config = is_config(filter, name, status);
    if (is_at_named_path(filter) || (!as_config && !may_quote_url(parent, name)))
        return 0;
    /* A tracked file is in the repository's history anyway, and git would show it as modified. */
    buffer_printf(&filter->path, "%s", name);
    if (buffer_check(&filter->path, err) < 0)
        return -1;
    bool tracked = is_tracked(filter, parent);
    buffer_truncate(&filter->path, parent->path_size);
    if (tracked)
        return 0;

    OWNED_BUFFER text = {0};
    if (gitfile_drain(*file, name, as_config ? GIT_MAX_SETTINGS : GIT_MAX_LOG, &text, err) < 0)
        return unreadable_repository(filter, err);
    bool is_text = strlen(buffer_text(&text)) == text.size;
    int changed = as_config ? credentials_strip_config(&text, err)
                  : is_text ? credentials_strip_urls(&text, err)
                            : 0;
    if (changed < 0) {
        error_record_context(err, "%s", name);
        return unreadable_repository(filter, err);
    }
    /* The bytes that were searched are the ones that are taken, even if the file changes now. */
    fd_close(file);
    *file = io_memory_file(buffer_text(&text), text.size);
    status->st_size = (off_t)text.size;
    return *file < 0 ? error_errno(err, errno, "cannot copy %s to memory", name) : changed;
}

int put_filter_read_excluded(const struct buffer *patterns, struct gitignore *excluded,
                             struct error *err)
{
    OWNED_BUFFER text = {0};
    for (const char *pattern = NULL; patterns && (pattern = buffer_next_item(patterns, pattern));) {
        if (!pattern[0] || strchr(pattern, '\n'))
            return error_set(err, ERROR_INVALID,
                             "--exclude takes a pattern of one line, such as '*.log'");
        /* A shell completes a path as ./build, and in an ignore file "#" would begin a comment. */
        buffer_printf(&text, "%s%s\n", pattern[0] == '#' ? "\\" : "",
                      pattern + (strncmp(pattern, "./", 2) == 0));
    }
    return buffer_check(&text, err) < 0 ? -1 : gitignore_parse(excluded, &text, err);
}

int put_filter_excludes(struct gitignore *excluded, const char *path, size_t name_size,
                        bool is_folder, struct error *err)
{
    if (!excluded || excluded->rules.size == 0 || !path[0])
        return 0;
    OWNED_BUFFER marked = {0};
    bool matches = false;
    buffer_printf(&marked, "%s%s", path, is_folder ? "/" : "");
    if (buffer_check(&marked, err) < 0 ||
        gitignore_apply(excluded, marked.data, &matches, err) < 0 ||
        (name_size > 0 && path[name_size] &&
         gitignore_apply(excluded, marked.data + name_size + 1, &matches, err) < 0))
        return -1;
    return matches;
}
