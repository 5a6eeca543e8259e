#include "artifacts/git/repository.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/git/config.h"
#include "artifacts/git/file.h"
#include "artifacts/git/libgit2.h"
#include "base/io.h"
#include "base/os/dir.h"

#define GIT_DIR_PREFIX "gitdir: "

static bool has(int dir, const char *name)
{
    struct stat status;
    return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Tools such as uv leave an empty .git, which git passes over. A .git that is damaged still counts,
 * since its work tree has the same private files as before. */
bool gitrepo_is_work_tree(int dir)
{
    struct stat status;
    if (fstatat(dir, ".git", &status, 0) < 0)
        return errno != ENOENT || has(dir, ".git");
    if (!S_ISDIR(status.st_mode))
        return !S_ISREG(status.st_mode) || status.st_size > 0;
    OWNED_FD git_dir = openat(dir, ".git", O_PATH | O_CLOEXEC);
    OWNED_DIR_STREAM *names = dir_stream(git_dir);
    return !names || dir_next(names) || errno != 0;
}

bool gitrepo_is_git_dir(int dir)
{
    return has(dir, "HEAD") && ((has(dir, "objects") && has(dir, "refs")) || has(dir, "commondir"));
}

/* Opens the folder whose path is in the file `name`, after `prefix`. With no such path, it opens
 * `fallback`. Both are relative to `dir`. */
static int open_named_folder(int dir, const char *name, const char *prefix, const char *fallback,
                             struct error *err)
{
    OWNED_BUFFER text = {0};
    if (gitfile_read(dir, name, &text, err) < 0)
        return -1;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    bool names_one = text.size > strlen(prefix) && strncmp(text.data, prefix, strlen(prefix)) == 0;
    const char *path = names_one ? text.data + strlen(prefix) : fallback;
    int folder = openat(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? error_errno(err, errno, "cannot open %s", path) : folder;
}

static int open_common_dir(int git_dir, struct error *err)
{
    return open_named_folder(git_dir, "commondir", "", ".", err);
}

static int read_index(int git_dir, struct gitrepo *repo, struct error *err)
{
    OWNED_FD file = -1;
    int found = gitfile_open(git_dir, "index", GIT_MAX_INDEX, &file, err);
    if (found <= 0 || libgit2.index_open(&repo->index, io_fd_path(file).text) == 0)
        return found < 0 ? -1 : 0;
    (void)libgit2_failed(err);
    return error_wrap(err, "its index is damaged, or is split, sparse or SHA-256");
}

int gitrepo_open(int top, struct gitrepo **repo, struct buffer *config_files, struct error *err)
{
    if (!(*repo = calloc(1, sizeof **repo)))
        return error_memory(err);
    OWNED(gitconfig_free) struct gitconfig config = {0};
    OWNED_FD git_dir = open_named_folder(top, ".git", GIT_DIR_PREFIX, ".git", err);
    OWNED_FD common_dir = git_dir < 0 ? -1 : open_common_dir(git_dir, err);
    if (common_dir < 0 || gitconfig_load(git_dir, common_dir, &config, config_files, err) < 0)
        return -1;
    struct gitignore *excludes = &(*repo)->excludes;
    excludes->ignores_case = config.ignores_case;
    /* Like git, pass over the file if it is in another user's home folder. */
    if ((gitignore_read(excludes, top, buffer_text(&config.excludes_file), err) < 0 &&
         err->code != EACCES) ||
        gitignore_read(excludes, common_dir, "info/exclude", err) < 0)
        return -1;
    return read_index(git_dir, *repo, err);
}

int gitrepo_list_config(int git_dir, struct buffer *config_files, struct error *err)
{
    OWNED(gitconfig_free) struct gitconfig unused = {0};
    return gitconfig_load(git_dir, git_dir, &unused, config_files, err);
}

void gitrepo_free(struct gitrepo *repo)
{
    if (!repo)
        return;
    if (repo->index)
        libgit2.index_free(repo->index);
    gitignore_free(&repo->excludes);
    free(repo);
}

bool gitrepo_tracks(const struct gitrepo *repo, const char *path)
{
    size_t size = strlen(path);
    if (!repo->index)
        return false;
    if (path[size - 1] != '/')
        return libgit2.index_find(NULL, repo->index, path) == 0;
    OWNED_MEMORY char *submodule = strndup(path, size - 1);
    return libgit2.index_find_prefix(NULL, repo->index, path) == 0 || !submodule ||
           libgit2.index_find(NULL, repo->index, submodule) == 0;
}
