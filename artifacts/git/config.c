#include "artifacts/git/config.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <pwd.h>
#include <string.h>

#include "artifacts/git/file.h"
#include "artifacts/git/libgit2.h"
#include "base/env_var.h"
#include "base/io.h"

/* libgit2 has no way to parse a file without opening the files that it includes. So it is given a
 * copy with this marker before each "include", and the marker is removed from what it returns. */
#define MARKER "outseal-not-followed-"

enum {
    MAX_FILES = 64, /* for one repository, which also ends a loop of includes */
};

static void append_marked(struct buffer *to, const struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++) {
        if (strncasecmp(text->data + i, "include", strlen("include")) == 0)
            buffer_printf(to, MARKER);
        buffer_append(to, text->data + i, 1);
    }
}

static void append_unmarked(struct buffer *to, const char *text)
{
    for (const char *marker; (marker = strstr(text, MARKER)); text = marker + strlen(MARKER))
        buffer_append(to, text, (size_t)(marker - text));
    buffer_printf(to, "%s", text);
}

static int visit_entries(git_config_iterator *entries, gitconfig_visitor *visit, void *context,
                         struct error *err)
{
    git_config_entry *entry;
    int result;
    while ((result = libgit2.config_next(&entry, entries)) == 0) {
        OWNED_BUFFER name = {0};
        OWNED_BUFFER value = {0};
        append_unmarked(&name, entry->name);
        append_unmarked(&value, entry->value ?: "");
        if (buffer_check(&name, err) < 0 || buffer_check(&value, err) < 0 ||
            visit(context, buffer_text(&name), entry->value ? buffer_text(&value) : NULL, err) < 0)
            return -1;
    }
    return result == GIT_ITEROVER ? 0 : libgit2_failed(err);
}

int gitconfig_parse(const struct buffer *text, gitconfig_visitor *visit, void *context,
                    struct error *err)
{
    OWNED_BUFFER marked = {0};
    append_marked(&marked, text);
    if (libgit2_load(err) < 0 || buffer_check(&marked, err) < 0)
        return -1;
    OWNED_FD copy = io_memory_file(buffer_text(&marked), marked.size);
    if (copy < 0)
        return error_errno(err, errno, "cannot copy it to memory");

    git_config *parsed = NULL;
    git_config_iterator *entries = NULL;
    int result = libgit2.config_open_ondisk(&parsed, io_fd_path(copy).text) < 0 ||
                         libgit2.config_iterator_new(&entries, parsed) < 0
                     ? libgit2_failed(err)
                     : visit_entries(entries, visit, context, err);
    libgit2.config_iterator_free(entries);
    libgit2.config_free(parsed);
    return result;
}

void gitconfig_free(struct gitconfig *config)
{
    buffer_free(&config->excludes_file);
}

struct config_loader {
    struct gitconfig *config;
    struct buffer *files; /* NULL while the system's and the user's files are read */
    char git_dir[PATH_MAX];
    unsigned count;
};

/* A configuration file that is being read. */
struct config_file {
    struct config_loader *loader;
    int dir;
    const char *path;
    bool applies; /* false beneath an include whose condition does not hold */
};

/* Expands "~/" and "~USER/" as git does, and leaves the path alone if there is no such home folder.
 * home_expand does not fit, because it falls back to the account's home folder when HOME is unset,
 * and git does not. */
static void append_expanded(struct buffer *to, const char *path)
{
    size_t size = path[0] == '~' ? strcspn(path, "/") : 0;
    const char *home = size == 1 ? env_var_get("HOME") : NULL;
    OWNED_MEMORY char *user = size > 1 ? strndup(path + 1, size - 1) : NULL;
    char storage[4096];
    struct passwd account;
    struct passwd *found = NULL;
    if (user && getpwnam_r(user, &account, storage, sizeof storage, &found) == 0 && found)
        home = found->pw_dir;
    to->failed |= size > 1 && !user;
    buffer_printf(to, "%s%s", home ?: "", path + (home ? size : 0));
}

/* Appends a path that is relative to the folder of the file that names it. */
static void append_beside(struct buffer *to, const struct config_file *source, const char *path)
{
    const char *slash = strrchr(source->path, '/');
    if (slash && path[0] != '/' && path[0] != '~')
        buffer_append(to, source->path, (size_t)(slash + 1 - source->path));
    append_expanded(to, path);
}

/* Only the conditions gitdir: and gitdir/i: are evaluated. Any other counts as false. */
static bool condition_holds(const struct config_file *source, const char *condition)
{
    bool folds = strncmp(condition, "gitdir/i:", strlen("gitdir/i:")) == 0;
    if (!folds && strncmp(condition, "gitdir:", strlen("gitdir:")) != 0)
        return false;
    const char *given = strchr(condition, ':') + 1;
    OWNED_BUFFER pattern = {0};
    if (strncmp(given, "./", 2) == 0) {
        append_beside(&pattern, source, given + 2);
    } else {
        buffer_printf(&pattern, given[0] == '/' || given[0] == '~' ? "" : "*/");
        append_expanded(&pattern, given);
    }
    if (pattern.size > 0 && pattern.data[pattern.size - 1] == '/')
        buffer_printf(&pattern, "*");
    return fnmatch(buffer_text(&pattern), source->loader->git_dir, folds ? FNM_CASEFOLD : 0) == 0;
}

static int read_config_file(struct config_file *source, struct error *err);

static int follow_include(const struct config_file *source, const char *name, const char *value,
                          struct error *err)
{
    const char *first = strchr(name, '.') + 1;
    const char *last = strrchr(name, '.');
    OWNED_BUFFER condition = {0};
    OWNED_BUFFER path = {0};
    buffer_append(&condition, first, last < first ? 0 : (size_t)(last - first));
    append_beside(&path, source, value);
    if (buffer_check(&condition, err) < 0 || buffer_check(&path, err) < 0)
        return -1;
    struct config_file included = *source;
    included.path = buffer_text(&path);
    included.applies &= last < first || condition_holds(source, buffer_text(&condition));
    /* Git does not open a file whose condition is false, so an error in such a file is ignored. */
    return read_config_file(&included, err) < 0 && included.applies ? -1 : 0;
}

static int apply_setting(void *context, const char *name, const char *value, struct error *err)
{
    const struct config_file *source = context;
    struct gitconfig *config = source->loader->config;
    if (value && (strcmp(name, "include.path") == 0 || fnmatch("includeif.*.path", name, 0) == 0))
        return follow_include(source, name, value, err);
    if (source->applies && value && strcmp(name, "core.excludesfile") == 0) {
        buffer_truncate(&config->excludes_file, 0);
        append_expanded(&config->excludes_file, value);
    }
    if (source->applies && strcmp(name, "core.ignorecase") == 0) {
        int truth;
        if (libgit2.config_parse_bool(&truth, value) < 0)
            return libgit2_failed(err);
        config->ignores_case = truth;
    }
    return 0;
}

static int read_config_file(struct config_file *source, struct error *err)
{
    struct config_loader *loader = source->loader;
    struct stat status;
    OWNED_FD file = -1;
    OWNED_BUFFER text = {0};
    int found = gitfile_open(source->dir, source->path, GIT_MAX_SETTINGS, &file, err);
    /* Like git, pass over a home folder that is another user's, as it is after su. */
    if (found <= 0)
        return found < 0 && !loader->files && err->code == EACCES ? 0 : found;
    if (loader->files && fstat(file, &status) == 0)
        buffer_append(loader->files, &status, sizeof status);
    if (++loader->count > MAX_FILES)
        return error_set(err, ERROR_REFUSED, "more than %d files are included", MAX_FILES);
    if (gitfile_drain(file, source->path, GIT_MAX_SETTINGS, &text, err) < 0)
        return -1;
    if (gitconfig_parse(&text, apply_setting, source, err) < 0)
        return error_wrap(err, "%s", source->path);
    return 0;
}

static int read_file(struct config_loader *loader, int dir, const char *path, struct error *err)
{
    struct config_file source = {.loader = loader, .dir = dir, .path = path, .applies = true};
    return read_config_file(&source, err);
}

static void append_user_path(struct buffer *to, const char *name)
{
    append_expanded(to, env_var_get("XDG_CONFIG_HOME") ?: "~/.config");
    buffer_printf(to, "/git/%s", name);
}

static int read_shared_files(struct config_loader *loader, struct error *err)
{
    OWNED_BUFFER paths = {0};
    int has_no_system;
    if (libgit2.config_parse_bool(&has_no_system, env_var_get("GIT_CONFIG_NOSYSTEM") ?: "0") < 0)
        return libgit2_failed(err);
    if (!has_no_system)
        buffer_append_item(&paths, getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    if (!global) {
        append_user_path(&paths, "config");
        buffer_append_item(&paths, "");
        append_expanded(&paths, "~/.gitconfig");
    }
    buffer_append_item(&paths, global ?: "");
    if (buffer_check(&paths, err) < 0)
        return -1;
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));)
        if (read_file(loader, AT_FDCWD, path, err) < 0)
            return -1;
    return 0;
}

int gitconfig_load(int git_dir, int common_dir, struct gitconfig *config, struct buffer *files,
                   struct error *err)
{
    struct config_loader loader = {.config = config};
    if (readlink(io_fd_path(git_dir).text, loader.git_dir, sizeof loader.git_dir - 1) < 0)
        return error_errno(err, errno, "cannot find its path in /proc");
    append_user_path(&config->excludes_file, "ignore");
    if (libgit2_load(err) < 0 || read_shared_files(&loader, err) < 0)
        return -1;
    loader.files = files;
    if (read_file(&loader, common_dir, "config", err) < 0 ||
        read_file(&loader, git_dir, "config.worktree", err) < 0 || buffer_check(files, err) < 0)
        return -1;
    return buffer_check(&config->excludes_file, err);
}
