#include "artifacts/checkout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/single_threaded.h>

#include "artifacts/content.h"
#include "artifacts/store_private.h"
#include "base/disk.h"
#include "base/task.h"

/* Files in a new folder that are worth a thread, where a file counts as so many bytes more. */
enum {
    SHARED_BYTES = 128 * 1024,
    BYTES_PER_FILE = 8 * 1024,
    SHARED_FILES = 1024, /* at a time */
};

struct walk {
    struct checkout *job;
    struct buffer path;
    unsigned depth;

    int top;
    struct digest_set originals; /* of twins */
    struct buffer places;        /* for each, a struct original */
    struct buffer paths;

    struct store *stores[TASK_MAX_HANDS]; /* for other threads */
};

/* What is in an entry's place. */
struct found {
    struct stat status; /* a mode of 0 stands for nothing there */
    const struct survey *below;
    bool written; /* just now, as the entry says */
    bool unheard; /* by the store's watcher, as another thread did that */
};

struct original {
    size_t path; /* where it starts in `paths` */
    ino_t inode;
};

static void walk_free(struct walk *walk)
{
    buffer_free(&walk->path);
    digest_set_free(&walk->originals);
    buffer_free(&walk->places);
    buffer_free(&walk->paths);
    for (size_t i = 0; i < COUNT_OF(walk->stores); i++)
        store_close(walk->stores[i]);
}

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
    if (status->st_mode != (S_IFREG | entry->mode) ||
        (status->st_nlink != 1 && !walk->job->links_twins) || !has_right_owner(walk, status) ||
        (uint64_t)status->st_size != entry->size || status->st_mtim.tv_sec != entry->mtime.tv_sec ||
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

/* A child that another thread forks meanwhile has the file open for writing too, until its exec,
 * and so long the file cannot be run. A lock is shared by such copies, and outlasts them all. */
static int close_everywhere(const struct walk *walk, int dir, const char *name, int file)
{
    bool shared = !walk->job->never_forks && !__libc_single_threaded && flock(file, LOCK_EX) == 0;
    if (close(file) < 0)
        return -1;
    OWNED_FD again = shared ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (again >= 0 && flock(again, LOCK_SH) == 0)
        flock(again, LOCK_UN);
    return 0;
}

static int write_file(const struct walk *walk, struct store *store, int dir,
                      const struct tree_entry *entry, struct stat *status, struct error *err)
{
    if (walk->job->keeps_reserve && disk_require(dir, entry->size, &(struct disk){0}, err) < 0)
        return -1;
    OWNED_FD file = openat(dir, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return unwritable(walk, err);
    struct body body = {.file = file};
    if (object_read(store, &entry->digest, &(struct sink){write_body, &body}, err) < 0)
        return error_wrap(err, "%s", walk->path.data);
    if (body.size != entry->size)
        return content_damaged(&entry->digest, "its size is not the one in the state", err);

    struct timespec times[] = {{.tv_nsec = UTIME_NOW}, entry->mtime};
    if ((body.has_holes && ftruncate(file, (off_t)body.size) < 0) ||
        set_owner(walk, file, "") < 0 || fchmod(file, entry->mode) < 0 ||
        futimens(file, times) < 0 || fstat(file, status) < 0 ||
        close_everywhere(walk, dir, entry->name, fd_take(&file)) < 0)
        return unwritable(walk, err);
    return 0;
}

/* Where the first file like this one is to be found, which has no inode until there is one. */
static struct original *find_original(struct walk *walk, const struct tree_entry *entry,
                                      struct error *err)
{
    int64_t facts[] = {entry->mode, entry->mtime.tv_sec, entry->mtime.tv_nsec};
    struct digest of_facts = digest_of(facts, sizeof facts);
    struct digest key = digest_pair(&entry->digest, &of_facts);
    int fresh = digest_set_add(&walk->originals, &key, err);
    if (fresh > 0)
        buffer_append(&walk->places, &(struct original){0}, sizeof(struct original));
    if (fresh < 0 || buffer_check(&walk->places, err) < 0)
        return NULL;
    return (struct original *)walk->places.data + digest_set_find(&walk->originals, &key);
}

/* It may fail for want of links, or for the length of a path. The file is then written anew. */
static bool link_twin(const struct walk *walk, const struct original *original, int dir,
                      const char *name, struct stat *found)
{
    if (found->st_mode && found->st_ino == original->inode)
        return true;
    if (found->st_mode && dir_remove(dir, name) == 0)
        found->st_mode = 0;
    return linkat(walk->top, walk->paths.data + original->path, dir, name, 0) == 0;
}

static int place_file(struct walk *walk, int dir, const struct tree_entry *entry,
                      struct stat *found, bool written, struct error *err)
{
    struct original *original = NULL;
    if (walk->job->links_twins && entry->size > 0 && !(original = find_original(walk, entry, err)))
        return -1;
    if (original && original->inode && link_twin(walk, original, dir, entry->name, found))
        return 0;
    if (!written && (!found->st_mode || !file_is_current(walk, dir, entry, found))) {
        if (found->st_mode && dir_remove(dir, entry->name) < 0)
            return unwritable(walk, err);
        if (write_file(walk, walk->job->store, dir, entry, found, err) < 0)
            return -1;
    }
    if (walk->job->seen)
        index_add(walk->job->seen, found, &entry->digest);
    walk->job->usage.bytes += entry->size;
    if (original) {
        *original = (struct original){walk->paths.size, found->st_ino};
        buffer_append_item(&walk->paths, walk->path.data);
    }
    return buffer_check(&walk->paths, err);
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

static int fill_from_node(struct walk *walk, int dir, const struct survey *survey,
                          const struct digest *node, struct error *err);

static int place_folder(struct walk *walk, int dir, const struct tree_entry *entry,
                        const struct stat *found, const struct survey *survey, struct error *err)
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
    if (fill_from_node(walk, folder, reused ? survey : NULL, &entry->digest, err) < 0)
        return -1;
    /* A folder's times are not state, so a reused one gets those of a new one. */
    if (((status.st_mode | S_IRWXU) != (S_IFDIR | entry->mode) &&
         fchmod(folder, entry->mode) < 0) ||
        (reused && futimens(folder, NULL) < 0))
        return unwritable(walk, err);
    return 0;
}

/* An inbox holds whole states, one level down. */
static bool has_room(const struct walk *walk, size_t entries)
{
    return walk->job->usage.entries + entries <= DIR_MAX_ENTRIES + 1 &&
           walk->depth <= DIR_MAX_DEPTH + 1;
}

static int place(struct walk *walk, int dir, const struct tree_entry *entry, struct found *found,
                 struct error *err)
{
    if (buffer_check(&walk->path, err) < 0)
        return -1;
    if (!has_room(walk, 1))
        return dir_too_large(err);
    walk->job->usage.entries++;
    if (entry->type == NODE_FILE)
        return place_file(walk, dir, entry, &found->status, found->written, err);
    if (entry->type == NODE_LINK)
        return place_link(walk, dir, entry, &found->status, err);
    return place_folder(walk, dir, entry, &found->status, found->below, err);
}

/* Goes through what the folder holds beside its node, and removes what that lacks. */
static int refill(struct walk *walk, int dir, const struct survey *survey,
                  const struct dir_names *list, const struct tree *tree, struct error *err)
{
    for (size_t i = 0, j = 0; i < tree->count || j < list->count;) {
        int order = i == tree->count   ? 1
                    : j == list->count ? -1
                                       : strcmp(tree->entries[i].name, list->names[j]);
        const char *name = order > 0 ? list->names[j] : tree->entries[i].name;
        size_t mark = buffer_push_name(&walk->path, name);
        struct found found = {0};
        if (order > 0 ? dir_remove(dir, name) < 0
                      : order == 0 && survey_stat(survey, j, dir, name, &found.status) < 0)
            return unwritable(walk, err);
        if (S_ISDIR(found.status.st_mode))
            found.below = survey_below(survey, name);
        if (order <= 0 && place(walk, dir, &tree->entries[i++], &found, err) < 0)
            return -1;
        j += order >= 0;
        buffer_truncate(&walk->path, mark);
    }
    return 0;
}

struct ahead {
    struct walk *walk;
    int dir;
    const struct tree_entry *entries;
    struct found *found;
};

/* A file that fails here is tried again in its turn, which says why. */
static void write_ahead(void *context, size_t number, size_t hand)
{
    const struct ahead *ahead = context;
    struct walk *walk = ahead->walk;
    const struct tree_entry *entry = &ahead->entries[number];
    struct found *found = &ahead->found[number];
    struct error ignored;
    if (entry->type != NODE_FILE ||
        (hand > 0 && !walk->stores[hand] &&
         store_open_twin(walk->job->store, &walk->stores[hand], &ignored) < 0))
        return;
    found->written = write_file(walk, hand > 0 ? walk->stores[hand] : walk->job->store, ahead->dir,
                                entry, &found->status, &ignored) == 0;
    found->unheard = found->written && hand > 0;
    if (!found->written)
        found->status = (struct stat){.st_mode = S_IFIFO}; /* something to remove, if it is there */
}

static bool is_worth_sharing(const struct walk *walk, const struct tree_entry *entries,
                             size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += entries[i].type == NODE_FILE ? entries[i].size + BYTES_PER_FILE : 0;
    const struct checkout *job = walk->job;
    return bytes >= SHARED_BYTES && has_room(walk, count) && !job->links_twins &&
           !job->keeps_reserve && !job->store->pack;
}

static int fill_new(struct walk *walk, int dir, const struct tree_entry *entries, size_t count,
                    struct error *err)
{
    OWNED_MEMORY struct found *found = calloc(count, sizeof *found);
    if (!found)
        return error_memory(err);
    if (is_worth_sharing(walk, entries, count))
        task_share(count, write_ahead, &(struct ahead){walk, dir, entries, found});
    for (size_t i = 0; i < count; i++) {
        size_t mark = buffer_push_name(&walk->path, entries[i].name);
        if (found[i].unheard)
            store_tick(walk->job->store, entries[i].size);
        if (place(walk, dir, &entries[i], &found[i], err) < 0)
            return -1;
        buffer_truncate(&walk->path, mark);
    }
    return 0;
}

static int fill(struct walk *walk, int dir, const struct survey *survey, const struct tree *tree,
                struct error *err)
{
    OWNED(dir_names_free) struct dir_names own = {0};
    const struct dir_names *list = survey_names(survey) ?: &own;
    if (list == &own && dir_list(dir, &own, err) < 0)
        return error_wrap(err, "%s", walk->path.size ? walk->path.data : ".");

    walk->depth++;
    if (list->count > 0 && refill(walk, dir, survey, list, tree, err) < 0)
        return -1;
    for (size_t at = 0; list->count == 0 && at < tree->count; at += SHARED_FILES) {
        size_t left = tree->count - at;
        if (fill_new(walk, dir, tree->entries + at, left < SHARED_FILES ? left : SHARED_FILES,
                     err) < 0)
            return -1;
    }
    walk->depth--;
    return 0;
}

static int fill_from_node(struct walk *walk, int dir, const struct survey *survey,
                          const struct digest *node, struct error *err)
{
    OWNED_TREE tree = {0};
    return tree_load(walk->job->store, node, &tree, err) < 0 ? -1
                                                             : fill(walk, dir, survey, &tree, err);
}

int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err)
{
    OWNED(walk_free) struct walk walk = {checkout, .top = dir};
    return fill_from_node(&walk, dir, checkout->survey, root, err);
}

int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err)
{
    OWNED(walk_free) struct walk walk = {checkout, .top = dir};
    struct tree_entry only = *entry;
    return fill(&walk, dir, NULL, &(struct tree){.entries = &only, .count = 1}, err);
}
