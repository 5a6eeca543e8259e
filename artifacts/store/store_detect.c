#include "artifacts/store/store_detect.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "artifacts/store/store_private.h"
#include "base/os/dir.h"

/* These describe SQLite's file format. The application id is the one that migrate.c stamps. */
#define SQLITE_MAGIC "SQLite format 3"
#define SMALLEST_PAGE 512
#define APPLICATION_ID_OFFSET 68
#define APPLICATION_ID "OSEL"

struct store_files store_files_of(const struct store *own)
{
    static const char *const names[] = {STORE_KEY, STORE_DATABASE};
    struct store_files files = {0};
    for (size_t i = 0; own && i < COUNT_OF(names); i++)
        fstatat(store_dir(own), names[i], &files.status[i], 0);
    return files;
}

bool store_files_include(const struct store_files *files, const struct stat *status)
{
    for (size_t i = 0; i < COUNT_OF(files->status); i++)
        if (dir_is_same_file(&files->status[i], status))
            return true;
    return false;
}

bool store_detect_database(int file, const struct stat *status)
{
    char header[APPLICATION_ID_OFFSET + sizeof APPLICATION_ID] = "";
    return status->st_size > 0 && status->st_size % SMALLEST_PAGE == 0 &&
           pread(file, header, sizeof header - 1, 0) > 0 && strcmp(header, SQLITE_MAGIC) == 0 &&
           strcmp(header + APPLICATION_ID_OFFSET, APPLICATION_ID) == 0;
}

/* Whether the regular file with this name and status is a store's database, or `own`'s key. */
static bool is_store_file(const struct store *own, int dir, const char *name,
                          const struct stat *status)
{
    struct store_files files = store_files_of(own);
    if (store_files_include(&files, status))
        return true;
    OWNED_FD file = openat(dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return file >= 0 && store_detect_database(file, status);
}

bool store_detect(const struct store *own, int dir)
{
    struct stat database;
    struct stat key;
    if (fstatat(dir, STORE_DATABASE, &database, 0) < 0 || !S_ISREG(database.st_mode))
        return false;
    return fstatat(dir, STORE_KEY, &key, AT_SYMLINK_NOFOLLOW) == 0 ||
           is_store_file(own, dir, STORE_DATABASE, &database);
}

int store_detect_above(const struct store *own, const char *path, const char *shown,
                       struct error *err)
{
    struct stat status;
    if (own && dir_contains(store_path(own), path))
        return error_set(err, ERROR_REFUSED, "%s is part of the store, which no run may see",
                         shown);
    OWNED_MEMORY char *above = strdup(path);
    if (!above)
        return error_memory(err);
    bool found = false;
    for (char *slash; !found && (slash = strrchr(above, '/')); *slash = '\0') {
        OWNED_FD folder = open(above, O_PATH | O_CLOEXEC);
        if (folder < 0)
            return error_errno(err, errno, "cannot read %s", above);
        found = store_detect(own, folder);
    }
    if (found || (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                  is_store_file(own, AT_FDCWD, path, &status)))
        return error_set(err, ERROR_REFUSED, "%s is part of a store, which no run may see", shown);
    return 0;
}

struct store_search {
    const struct store *own;
    struct buffer *path;
    unsigned levels;
    uint64_t names;
    /* A file system on which a folder with two links is known to have no subfolders, or 0. Such a
     * folder is not listed, so the many files of a data set cost nothing. */
    dev_t counts_subfolders;
};

static int search_folder(struct store_search *search, int dir, unsigned depth, struct error *err);

static int search_entry(struct store_search *search, int parent, const char *name, unsigned depth,
                        struct error *err)
{
    size_t mark = buffer_push_name(search->path, name);
    OWNED_FD dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0 && errno != ENOENT && errno != ENOTDIR && errno != EACCES)
        return error_errno(err, errno, "cannot open %s", buffer_text(search->path));
    int found = dir < 0 ? 0 : search_folder(search, dir, depth, err);
    if (found == 0)
        buffer_truncate(search->path, mark);
    return found;
}

static int search_folder(struct store_search *search, int dir, unsigned depth, struct error *err)
{
    struct stat status;
    if (store_detect(search->own, dir))
        return buffer_check(search->path, err) < 0 ? -1 : 1;
    if (depth == STORE_SEARCH_ALL_LEVELS)
        return error_set(err, ERROR_REFUSED, "its folders are nested %u deep or more", depth);
    if (depth == search->levels || (fstat(dir, &status) == 0 && status.st_nlink == 2 &&
                                    status.st_dev == search->counts_subfolders))
        return 0;
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    for (const struct dirent *entry; stream && (entry = dir_next(stream));) {
        if (++search->names > STORE_SEARCH_MAX_NAMES)
            return error_set(err, ERROR_REFUSED, "it has more than %d files and folders",
                             STORE_SEARCH_MAX_NAMES);
        bool may_be_folder = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        int found = may_be_folder ? search_entry(search, dir, entry->d_name, depth + 1, err) : 0;
        if (found != 0)
            return found;
    }
    if (errno != 0 && errno != EACCES && errno != ENOENT)
        return error_errno(err, errno, "cannot list %s", buffer_text(search->path));
    return 0;
}

int store_detect_beneath(const struct store *own, const char *path, unsigned levels,
                         struct buffer *found, struct error *err)
{
    struct store_search search = {.own = own, .path = found, .levels = levels};
    struct statfs system;
    struct stat status;
    if (statfs(path, &system) == 0 && stat(path, &status) == 0 &&
        (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == TMPFS_MAGIC))
        search.counts_subfolders = status.st_dev;
    return search_entry(&search, AT_FDCWD, path, 0, err);
}
