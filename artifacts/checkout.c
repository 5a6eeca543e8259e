#include "artifacts/checkout.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/content.h"

struct walk {
    struct checkout *job;
    struct buffer path;
    unsigned depth;
};

static int unwritable(const struct walk *walk, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", walk->path.size ? walk->path.data : ".");
}

static bool has_right_owner(const struct walk *walk, const struct stat *status)
{
    uid_t owner = walk->job->owner;
    return owner == CHECKOUT_SAME_OWNER ? status->st_uid == geteuid()
                                        : status->st_uid == owner && status->st_gid == owner;
}

static int set_owner(const struct walk *walk, int dir, const char *name)
{
    uid_t owner = walk->job->owner;
    if (owner == CHECKOUT_SAME_OWNER)
        return 0;
    return fchownat(dir, name, owner, owner, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static bool file_is_current(const struct walk *walk, int dir, const struct tree_entry *entry,
                            const struct stat *status)
{
    if (status->st_mode != (S_IFREG | entry->mode) || status->st_nlink != 1 ||
        !has_right_owner(walk, status) || (uint64_t)status->st_size != entry->size ||
        status->st_mtim.tv_sec != entry->mtime.tv_sec ||
        status->st_mtim.tv_nsec != entry->mtime.tv_nsec)
        return false;

    struct digest digest;
    if (walk->job->known && index_find(walk->job->known, status, &digest))
        return digest_equal(&digest, &entry->digest);
    struct error ignored;
    OWNED_FD file = openat(dir, entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return file >= 0 && !dir_has_attributes(file) && digest_of_file(file, &digest, &ignored) == 0 &&
           digest_equal(&digest, &entry->digest);
}

struct body {
    int file;
    uint64_t size;
    bool has_holes;
};

/* A run of zeros becomes a hole, so that a sparse file does not fill the disk on its way back. */
static int write_body(void *context, const void *data, size_t size, struct error *err)
{
    struct body *body = context;
    const char *bytes = data;
    bool hole = size >= 4096 && bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
    body->size += size;
    body->has_holes |= hole;
    if (hole ? lseek(body->file, (off_t)size, SEEK_CUR) < 0 : io_write(body->file, data, size) < 0)
        return error_errno(err, errno, "cannot write");
    return 0;
}

static int write_file(const struct walk *walk, int dir, const struct tree_entry *entry,
                      struct stat *status, struct error *err)
{
    OWNED_FD file = openat(dir, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return unwritable(walk, err);
    struct body body = {.file = file};
    if (object_read(walk->job->store, &entry->digest, &(struct sink){write_body, &body}, err) < 0)
        return error_wrap(err, "%s", walk->path.data);
    if (body.size != entry->size)
        return content_damaged(&entry->digest, "its size is not the one in the state", err);

    struct timespec times[] = {{.tv_nsec = UTIME_NOW}, entry->mtime};
    if ((body.has_holes && ftruncate(file, (off_t)body.size) < 0) ||
        set_owner(walk, file, "") < 0 || fchmod(file, entry->mode) < 0 ||
        futimens(file, times) < 0 || fstat(file, status) < 0 || close(fd_take(&file)) < 0)
        return unwritable(walk, err);
    return 0;
}

static int place_file(struct walk *walk, int dir, const struct tree_entry *entry,
                      struct stat *found, struct error *err)
{
    if (!found->st_mode || !file_is_current(walk, dir, entry, found)) {
        if (found->st_mode && dir_remove(dir, entry->name) < 0)
            return unwritable(walk, err);
        if (write_file(walk, dir, entry, found, err) < 0)
            return -1;
    }
    if (walk->job->seen)
        index_add(walk->job->seen, found, &entry->digest);
    walk->job->usage.bytes += entry->size;
    return 0;
}

/* ".." after a name is refused: the name may be a link, and then text says nothing of where ".."
 * leads. With ".." at the front only, no chain of links that pass can leave the top. */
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

static bool link_is_current(const struct walk *walk, int dir, const struct tree_entry *entry,
                            const struct stat *status)
{
    char target[PATH_MAX];
    size_t size = strlen(entry->target);
    return S_ISLNK(status->st_mode) && status->st_nlink == 1 && has_right_owner(walk, status) &&
           readlinkat(dir, entry->name, target, sizeof target) == (ssize_t)size &&
           memcmp(target, entry->target, size) == 0;
}

static int place_link(struct walk *walk, int dir, const struct tree_entry *entry,
                      const struct stat *found, struct error *err)
{
    if (walk->job->unsafe && !checkout_link_is_safe(entry->target, walk->depth - 1)) {
        skipped_add(walk->job->unsafe, walk->path.data, "unsafe_link");
        return 0;
    }
    walk->job->usage.bytes += strlen(entry->target);
    if (link_is_current(walk, dir, entry, found))
        return utimensat(dir, entry->name, NULL, AT_SYMLINK_NOFOLLOW) < 0 ? unwritable(walk, err)
                                                                          : 0;
    if ((found->st_mode && dir_remove(dir, entry->name) < 0) ||
        symlinkat(entry->target, dir, entry->name) < 0 || set_owner(walk, dir, entry->name) < 0)
        return unwritable(walk, err);
    return 0;
}

static int fill_from_node(struct walk *walk, int dir, const struct digest *node, struct error *err);

static int place_folder(struct walk *walk, int dir, const struct tree_entry *entry,
                        const struct stat *found, struct error *err)
{
    bool reused = S_ISDIR(found->st_mode) && has_right_owner(walk, found);
    if (!reused && ((found->st_mode && dir_remove(dir, entry->name) < 0) ||
                    mkdirat(dir, entry->name, 0700) < 0 || set_owner(walk, dir, entry->name) < 0))
        return unwritable(walk, err);

    /* Attributes go first, or a default ACL would spread to what is made inside. */
    struct stat status;
    OWNED_FD folder = dir_open_forced(dir, entry->name, S_IRWXU, &status);
    if (folder < 0 || (reused && dir_drop_attributes(folder) < 0))
        return unwritable(walk, err);
    if (fill_from_node(walk, folder, &entry->digest, err) < 0)
        return -1;
    /* A folder's times are not state, so a reused one gets those of a new one. */
    if (((status.st_mode | S_IRWXU) != (S_IFDIR | entry->mode) &&
         fchmod(folder, entry->mode) < 0) ||
        (reused && futimens(folder, NULL) < 0))
        return unwritable(walk, err);
    return 0;
}

static int place(struct walk *walk, int dir, const struct tree_entry *entry, bool may_exist,
                 struct error *err)
{
    if (buffer_check(&walk->path, err) < 0)
        return -1;
    /* An inbox holds whole states, one level down. */
    if (++walk->job->usage.entries > DIR_MAX_ENTRIES + 1 || walk->depth > DIR_MAX_DEPTH + 1)
        return dir_too_large(err);
    struct stat found = {0}; /* a mode of 0 stands for nothing there */
    if (may_exist && fstatat(dir, entry->name, &found, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return unwritable(walk, err);
    if (entry->type == NODE_FILE)
        return place_file(walk, dir, entry, &found, err);
    if (entry->type == NODE_LINK)
        return place_link(walk, dir, entry, &found, err);
    return place_folder(walk, dir, entry, &found, err);
}

static int fill(struct walk *walk, int dir, const struct tree *tree, struct error *err)
{
    bool occupied = false;
    OWNED_STREAM *stream = dir_stream(dir);
    for (const struct dirent *found; stream && (found = dir_next(stream)); occupied = true)
        if (!tree_find(tree, found->d_name) && dir_remove(dir, found->d_name) < 0)
            return unwritable(walk, err);
    if (!stream || errno != 0)
        return unwritable(walk, err);

    walk->depth++;
    for (size_t i = 0; i < tree->count; i++) {
        size_t mark = buffer_push_name(&walk->path, tree->entries[i].name);
        if (place(walk, dir, &tree->entries[i], occupied, err) < 0)
            return -1;
        buffer_truncate(&walk->path, mark);
    }
    walk->depth--;
    return 0;
}

static int fill_from_node(struct walk *walk, int dir, const struct digest *node, struct error *err)
{
    OWNED_TREE tree = {0};
    return tree_load(walk->job->store, node, &tree, err) < 0 ? -1 : fill(walk, dir, &tree, err);
}

int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err)
{
    struct walk walk = {.job = checkout};
    int result = fill_from_node(&walk, dir, root, err);
    buffer_free(&walk.path);
    return result;
}

int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err)
{
    struct walk walk = {.job = checkout};
    struct tree_entry only = *entry;
    int result = fill(&walk, dir, &(struct tree){.entries = &only, .count = 1}, err);
    buffer_free(&walk.path);
    return result;
}
