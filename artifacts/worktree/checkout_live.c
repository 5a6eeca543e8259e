#include "artifacts/worktree/checkout_live.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static int place_leaf(const struct live_checkout *job, const struct tree_entry *entry, int dir,
                      struct error *err)
{
    struct checkout checkout = {.store = job->store, .owner = job->owner, .keeps_reserve = true};
    if (checkout_entry(&checkout, entry, job->staging, err) < 0)
        return -1;
    if (renameat(job->staging, entry->name, dir, entry->name) == 0 ||
        (errno == EISDIR && dir_remove(dir, entry->name) == 0 &&
         renameat(job->staging, entry->name, dir, entry->name) == 0))
        return 0;
    return error_errno(err, errno, "cannot write %s", entry->name);
}

static int place_folder(const struct live_checkout *job, const struct tree_entry *path,
                        const struct tree_entry *entry, int parent, struct error *err)
{
    struct stat status;
    if (fstatat(parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode))
        unlinkat(parent, entry->name, 0);
    mkdirat(parent, entry->name, 0700);
    OWNED_FD dir = dir_open_forced(parent, entry->name, S_IRWXU, &status);
    if (dir < 0 || fchown(dir, job->owner, job->owner) < 0)
        return error_errno(err, errno, "cannot write %s", entry->name);
    if (checkout_live(job, &path->digest, &entry->digest, dir, err) < 0)
        return error_wrap(err, "%s", entry->name);
    return fchmod(dir, entry->mode) < 0 ? error_errno(err, errno, "%s", entry->name) : 0;
}

int checkout_live(const struct live_checkout *job, const struct digest *paths,
                  const struct digest *source, int dir, struct error *err)
{
    OWNED_TREE wanted = {0};
    OWNED_TREE all = {0};
    if (tree_load(job->store, paths, &wanted, err) < 0 ||
        tree_load(job->store, source, &all, err) < 0)
        return -1;
    for (const struct tree_entry *path = wanted.entries; path < wanted.entries + wanted.count;
         path++) {
        const struct tree_entry *entry = tree_find(&all, path->name);
        if (!entry || (entry->type == NODE_FOLDER) != (path->type == NODE_FOLDER))
            continue;
        if ((entry->type == NODE_FOLDER ? place_folder(job, path, entry, dir, err)
                                        : place_leaf(job, entry, dir, err)) < 0)
            return -1;
    }
    return 0;
}

static void count(const struct stat *status, struct dir_usage *usage)
{
    usage->bytes += S_ISDIR(status->st_mode) ? 0 : (uint64_t)status->st_size;
    usage->occupied += dir_occupied(status);
    usage->entries++;
}

int checkout_live_measure(struct store *store, const struct digest *paths, int dir,
                          struct dir_usage *added, struct dir_usage *freed, struct error *err)
{
    OWNED_TREE wanted = {0};
    if (tree_load(store, paths, &wanted, err) < 0)
        return -1;
    for (const struct tree_entry *path = wanted.entries; path < wanted.entries + wanted.count;
         path++) {
        struct stat old;
        if (fstatat(dir, path->name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode) &&
            old.st_nlink == 1)
            count(&old, freed);
        bool is_folder = path->type == NODE_FOLDER;
        OWNED_FD inner = is_folder ? dir_open(dir, path->name) : -1;
        uint64_t size = path->type == NODE_LINK ? strlen(path->target) : path->size;
        if (inner < 0)
            count(&(struct stat){.st_mode = is_folder                 ? S_IFDIR
                                            : path->type == NODE_LINK ? S_IFLNK
                                                                      : S_IFREG,
                                 .st_size = is_folder ? DIR_BLOCK_BYTES : (off_t)size},
                  added);
        if (is_folder && checkout_live_measure(store, &path->digest, inner, added, freed, err) < 0)
            return -1;
    }
    return 0;
}

bool checkout_live_has(int dir, const char *path, const struct tree_entry *file)
{
    const char *slash = strchr(path, '/');
    if (slash) {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(slash - path), path);
        OWNED_FD inner = dir_open(dir, name);
        return inner >= 0 && checkout_live_has(inner, slash + 1, file);
    }
    OWNED_FD fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    struct hasher hasher;
    struct sink sink = hasher_sink(&hasher);
    hasher_start(&hasher);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        ((status.st_mode & MODE_BITS) | MODE_FILE_FLOOR) != file->mode ||
        io_drain(fd, file->size, &sink, &(struct error){0}) < 0)
        return false;
    struct digest digest = hasher_finish(&hasher);
    return digest_equal(&digest, &file->digest);
}

int checkout_live_remove(int dir, const char *path, struct error *err)
{
    const char *slash = strchr(path, '/');
    if (!slash)
        return dir_remove(dir, path) < 0 ? error_errno(err, errno, "cannot remove %s", path) : 0;
    char name[NAME_MAX + 1];
    struct stat before;
    snprintf(name, sizeof name, "%.*s", (int)(slash - path), path);
    OWNED_FD inner = dir_open_forced(dir, name, S_IRWXU, &before);
    if (inner < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : error_errno(err, errno, "cannot open %s", name);
    int result = checkout_live_remove(inner, slash + 1, err);
    fchmod(inner, before.st_mode);
    return result;
}
