/* Makes the files and links of a checkout, and keeps those on disk that are already correct. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/single_threaded.h>

#include "artifacts/store/content.h"
#include "artifacts/worktree/checkout_private.h"
#include "base/os/disk.h"

struct first_copy {
    size_t path; /* where it starts in `paths` */
    ino_t inode;
};

int checkout_write_failed(const struct checkout_walk *walk, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", walk->path.size ? walk->path.data : ".");
}

bool checkout_has_right_owner(const struct checkout_walk *walk, const struct stat *status)
{
    uid_t owner = walk->job->owner;
    return owner == CHECKOUT_SAME_OWNER ? status->st_uid == geteuid()
                                        : status->st_uid == owner && status->st_gid == owner;
}

int checkout_set_owner(const struct checkout_walk *walk, int dir, const char *name)
{
    uid_t owner = walk->job->owner;
    if (owner == CHECKOUT_SAME_OWNER)
        return 0;
    return fchownat(dir, name, owner, owner, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static bool file_is_current(const struct checkout_walk *walk, int dir,
                            const struct tree_entry *entry, const struct stat *status)
{
    if (status->st_mode != (S_IFREG | entry->mode) ||
        (status->st_nlink != 1 && !walk->job->links_duplicates) ||
        !checkout_has_right_owner(walk, status) || (uint64_t)status->st_size != entry->size ||
        status->st_mtim.tv_sec != entry->mtime.tv_sec ||
        status->st_mtim.tv_nsec != entry->mtime.tv_nsec)
        return false;

    struct digest digest;
    if (walk->job->known && stat_cache_find(walk->job->known, status, &digest))
        return digest_equal(&digest, &entry->digest);
    struct error ignored;
    OWNED_FD file = openat(dir, entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return file >= 0 && !dir_has_attributes(file) && digest_of_file(file, &digest, &ignored) == 0 &&
           digest_equal(&digest, &entry->digest);
}

struct file_output {
    int file;
    uint64_t size;
    bool has_holes;
};

/* A run of zeros becomes a hole, so that checking out a sparse file does not fill the disk. */
static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct file_output *body = context;
    const char *bytes = data;
    bool hole = size >= 4096 && bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
    body->size += size;
    body->has_holes |= hole;
    if (hole ? lseek(body->file, (off_t)size, SEEK_CUR) < 0 : io_write(body->file, data, size) < 0)
        return error_errno(err, errno, "cannot write");
    return 0;
}

/* Closes a file, and waits until no process has it open for writing. A child that another thread
 * forks meanwhile has a copy of the descriptor until its exec, and until then the file cannot be
 * executed. All copies share one flock, which is released when the last copy is closed. */
static int close_everywhere(const struct checkout_walk *walk, int dir, const char *name, int file)
{
    bool shared = !walk->job->never_forks && !__libc_single_threaded && flock(file, LOCK_EX) == 0;
    if (close(file) < 0)
        return -1;
    OWNED_FD again = shared ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (again >= 0 && flock(again, LOCK_SH) == 0)
        flock(again, LOCK_UN);
    return 0;
}

static int write_file(const struct checkout_walk *walk, int dir, const struct tree_entry *entry,
                      struct stat *status, struct error *err)
{
    if (walk->job->keeps_reserve && disk_require(dir, entry->size, &(struct disk){0}, err) < 0)
        return -1;
    OWNED_FD file = openat(dir, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return checkout_write_failed(walk, err);
    struct file_output body = {.file = file};
    if (object_read(walk->job->store, &entry->digest, &(struct sink){write_body, &body}, err) < 0)
        return error_wrap(err, "%s", walk->path.data);
    if (body.size != entry->size)
        return content_damaged(&entry->digest, "its size is not the one in the state", err);

    struct timespec times[] = {{.tv_nsec = UTIME_NOW}, entry->mtime};
    if ((body.has_holes && ftruncate(file, (off_t)body.size) < 0) ||
        checkout_set_owner(walk, file, "") < 0 || fchmod(file, entry->mode) < 0 ||
        futimens(file, times) < 0 || fstat(file, status) < 0 ||
        close_everywhere(walk, dir, entry->name, fd_take(&file)) < 0)
        return checkout_write_failed(walk, err);
    return 0;
}

/* Gives the record of the first file with the same content, mode and mtime. Its inode is 0 until
 * such a file has been placed. */
static struct first_copy *find_original(struct checkout_walk *walk, const struct tree_entry *entry,
                                        struct error *err)
{
    int64_t facts[] = {entry->mode, entry->mtime.tv_sec, entry->mtime.tv_nsec};
    struct digest of_facts = digest_of(facts, sizeof facts);
    struct digest key = digest_pair(&entry->digest, &of_facts);
    ssize_t number = digest_set_find_or_add(&walk->originals, &key, &walk->first_copies,
                                            sizeof(struct first_copy), err);
    return number < 0 ? NULL : (struct first_copy *)walk->first_copies.data + number;
}

/* Linking fails if the file has too many links or its path is too long. The caller then writes a
 * new copy. */
static bool link_duplicate(const struct checkout_walk *walk, const struct first_copy *original,
                           int dir, const char *name, struct stat *found)
{
    if (found->st_mode && found->st_ino == original->inode)
        return true;
    if (found->st_mode && dir_remove(dir, name) == 0)
        found->st_mode = 0;
    return linkat(walk->top, walk->paths.data + original->path, dir, name, 0) == 0;
}

int checkout_place_file(struct checkout_walk *walk, int dir, const struct tree_entry *entry,
                        struct stat *found, struct error *err)
{
    struct first_copy *original = NULL;
    if (walk->job->links_duplicates && entry->size > 0 &&
        !(original = find_original(walk, entry, err)))
        return -1;
    if (original && original->inode && link_duplicate(walk, original, dir, entry->name, found))
        return 0;
    if (!found->st_mode || !file_is_current(walk, dir, entry, found)) {
        if (found->st_mode && dir_remove(dir, entry->name) < 0)
            return checkout_write_failed(walk, err);
        if (write_file(walk, dir, entry, found, err) < 0)
            return -1;
    }
    if (walk->job->seen)
        stat_cache_add(walk->job->seen, found, &entry->digest);
    walk->job->usage.bytes += entry->size;
    walk->job->usage.occupied += dir_occupied(found);
    if (original) {
        *original = (struct first_copy){.path = walk->paths.size, .inode = found->st_ino};
        buffer_append_item(&walk->paths, walk->path.data);
    }
    return buffer_check(&walk->paths, err);
}

/* ".." after a name is refused, because the name may be a link, and then the text does not show
 * where ".." leads. With ".." only at the front, no chain of accepted links can leave the top. */
bool checkout_link_is_safe(const char *target, unsigned depth)
{
    if (target[0] == '/')
        return false;
    for (const char *at = target; *at; at += strspn(at, "/")) {
        size_t size = strcspn(at, "/");
        if (size == 2 && strncmp(at, "..", 2) == 0) {
            if (depth == 0)
                return false;
            depth--;
        } else if (size != 1 || at[0] != '.') {
            depth = 0;
        }
        at += size;
    }
    return true;
}

static bool link_is_current(const struct checkout_walk *walk, int dir,
                            const struct tree_entry *entry, const struct stat *status)
{
    char target[PATH_MAX];
    size_t size = strlen(entry->target);
    return S_ISLNK(status->st_mode) && status->st_nlink == 1 &&
           checkout_has_right_owner(walk, status) &&
           readlinkat(dir, entry->name, target, sizeof target) == (ssize_t)size &&
           memcmp(target, entry->target, size) == 0;
}

int checkout_place_link(struct checkout_walk *walk, int dir, const struct tree_entry *entry,
                        const struct stat *found, struct error *err)
{
    if (walk->job->unsafe && !checkout_link_is_safe(entry->target, walk->depth - 1)) {
        skipped_add(walk->job->unsafe, walk->path.data, "unsafe_link");
        return 0;
    }
    struct stat link = {.st_mode = S_IFLNK, .st_size = (off_t)strlen(entry->target)};
    walk->job->usage.bytes += (uint64_t)link.st_size;
    walk->job->usage.occupied += dir_occupied(&link);
    if (link_is_current(walk, dir, entry, found))
        return !walk->job->keeps_times && utimensat(dir, entry->name, NULL, AT_SYMLINK_NOFOLLOW) < 0
                   ? checkout_write_failed(walk, err)
                   : 0;
    if ((found->st_mode && dir_remove(dir, entry->name) < 0) ||
        symlinkat(entry->target, dir, entry->name) < 0 ||
        checkout_set_owner(walk, dir, entry->name) < 0)
        return checkout_write_failed(walk, err);
    return 0;
}
