#include "artifacts/scan.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/mask.h"

struct scan {
    struct store *store;
    struct skipped *skipped;
    const struct index *known; /* these two are set for an outbox only */
    struct index *seen;
    const struct screen *screen; /* and this one only if there are secrets */
    struct stat store_folder;    /* for a host path */
    struct buffer path;
    unsigned depth;
    uint64_t entries;
    uint64_t file_bytes;
    uint64_t link_bytes;
};

static void skip(struct scan *scan, const char *reason)
{
    skipped_add(scan->skipped, scan->path.size > 0 ? scan->path.data : ".", reason);
}

static int unreadable(const struct scan *scan, struct error *err)
{
    return error_errno(err, errno, "cannot read %s", scan->path.size ? scan->path.data : ".");
}

/* Returns whether the state says all that there is to say about the open file or folder. */
static bool note_extras(struct scan *scan, int fd, const struct stat *status)
{
    bool special = status->st_mode & (S_ISUID | S_ISGID | S_ISVTX);
    bool attributes = dir_has_attributes(fd);
    if (special)
        skip(scan, "special_mode_bits");
    if (attributes)
        skip(scan, "extended_attributes");
    return !special && !attributes;
}

static int store_file(struct scan *scan, int dir, const char *name, struct stat *status,
                      struct tree_entry *entry, struct error *err)
{
    /* A host file may turn into a FIFO under us, and opening that must not wait. */
    OWNED_FD file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, status) < 0)
        return unreadable(scan, err);
    if (!S_ISREG(status->st_mode))
        return error_set(err, ERROR_CONFLICT, "%s changed while it was read", scan->path.data);

    struct object object;
    if (object_put_file(scan->store, file, UINT64_MAX, &object, err) < 0)
        return error_wrap(err, "%s", scan->path.data);
    entry->digest = object.digest;
    entry->size = object.size;
    if (note_extras(scan, file, status) && scan->seen)
        index_add(scan->seen, status, &entry->digest);
    return 0;
}

static int scan_file(struct scan *scan, int dir, const char *name, struct stat *status,
                     struct tree_entry *entry, struct error *err)
{
    if (scan->known && index_find(scan->known, status, &entry->digest)) {
        entry->size = (uint64_t)status->st_size;
        index_add(scan->seen, status, &entry->digest);
    } else if (store_file(scan, dir, name, status, entry, err) < 0) {
        return -1;
    }
    scan->file_bytes += entry->size;
    entry->type = NODE_FILE;
    entry->mode = (status->st_mode & MODE_BITS) | MODE_FILE_FLOOR;
    entry->mtime = status->st_mtim;
    return 0;
}

static int scan_entry(struct scan *scan, int dir, const char *name, const struct tree_entry *before,
                      struct tree_item *item, struct error *err);

/* Here and below, `before` is what the parent's state has there, if that is to be screened by. */
static int scan_contents(struct scan *scan, int dir, const struct tree_entry *before,
                         struct digest *digest, struct error *err)
{
    OWNED_TREE earlier = {0};
    if (before && before->type == NODE_FOLDER &&
        tree_load(scan->store, &before->digest, &earlier, err) < 0)
        return -1;
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(dir, &list, err) < 0)
        return error_wrap(err, "%s", buffer_text(&scan->path));
    scan->entries += list.count;
    if (scan->entries > DIR_MAX_ENTRIES)
        return dir_too_large(err);
    if (list.count > 0 && scan->depth >= DIR_MAX_DEPTH)
        return error_set(err, ERROR_INVALID,
                         "%s: folders are nested more than %d deep; pack them in an archive",
                         scan->path.data, DIR_MAX_DEPTH);

    OWNED_BUFFER node = {0};
    tree_start(&node);
    scan->depth++;
    for (size_t i = 0; i < list.count; i++) {
        struct tree_item item;
        size_t mark = buffer_push_name(&scan->path, list.names[i]);
        int kept =
            scan_entry(scan, dir, list.names[i], tree_find(&earlier, list.names[i]), &item, err);
        if (kept < 0)
            return -1;
        if (kept)
            tree_add(&node, &item.entry);
        buffer_truncate(&scan->path, mark);
    }
    scan->depth--;
    return tree_save(scan->store, &node, digest, err);
}

static int scan_folder(struct scan *scan, int dir, const char *name,
                       const struct tree_entry *before, struct tree_entry *entry, struct error *err)
{
    struct stat status;
    OWNED_FD folder =
        scan->seen ? dir_open_forced(dir, name, MODE_FOLDER_FLOOR, &status) : dir_open(dir, name);
    if (folder < 0 || fstat(folder, &status) < 0)
        return unreadable(scan, err);
    if (status.st_dev == scan->store_folder.st_dev && status.st_ino == scan->store_folder.st_ino) {
        skip(scan, "store");
        return 0;
    }
    note_extras(scan, folder, &status);
    entry->type = NODE_FOLDER;
    entry->mode = (status.st_mode & MODE_BITS) | MODE_FOLDER_FLOOR;
    return scan_contents(scan, folder, before, &entry->digest, err) < 0 ? -1 : 1;
}

/* A folder is not put back, as that could take the state past its limit of entries. */
static int withhold(struct scan *scan, const struct tree_entry *before, struct tree_item *item,
                    struct error *err)
{
    OWNED_BUFFER path = {0};
    mask_append(scan->screen->secrets, &path, scan->path.data);
    if (buffer_check(&path, err) < 0)
        return -1;
    skipped_add(scan->skipped, path.data, "secret");

    if (!before || before->type == NODE_FOLDER)
        return 0;
    tree_item_set(item, before);
    scan->link_bytes += before->type == NODE_LINK ? strlen(before->target) : 0;
    return scan->link_bytes > DIR_MAX_LINK_BYTES ? dir_too_large(err) : 1;
}

/* Returns 1 with `item` filled, or 0 if the entry was skipped. */
static int scan_entry(struct scan *scan, int dir, const char *name, const struct tree_entry *before,
                      struct tree_item *item, struct error *err)
{
    struct stat status;
    if (buffer_check(&scan->path, err) < 0)
        return -1;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return unreadable(scan, err);
    if (scan->seen && S_ISREG(status.st_mode) && !(status.st_mode & S_IRUSR) &&
        fchmodat(dir, name, status.st_mode | S_IRUSR, 0) < 0)
        return unreadable(scan, err);
    struct suspect suspect = {dir, name, scan->path.data, &status, before};
    int secret = scan->screen ? screen_entry(scan->screen, &suspect, scan->known, err) : 0;
    if (secret != 0)
        return secret < 0 ? -1 : withhold(scan, before, item, err);

    item->entry = (struct tree_entry){.name = name};
    if (S_ISDIR(status.st_mode))
        return scan_folder(scan, dir, name, before, &item->entry, err);
    if (S_ISREG(status.st_mode))
        return scan_file(scan, dir, name, &status, &item->entry, err) < 0 ? -1 : 1;
    if (!S_ISLNK(status.st_mode)) {
        skip(scan, S_ISFIFO(status.st_mode)   ? "fifo"
                   : S_ISSOCK(status.st_mode) ? "socket"
                                              : "device");
        return 0;
    }
    ssize_t size = readlinkat(dir, name, item->target, sizeof item->target - 1);
    if (size <= 0)
        return unreadable(scan, err);
    scan->link_bytes += (uint64_t)size;
    if (scan->link_bytes > DIR_MAX_LINK_BYTES)
        return dir_too_large(err);
    item->target[size] = '\0';
    item->entry.type = NODE_LINK;
    item->entry.target = item->target;
    return 1;
}

int scan_outbox(struct store *store, int dir, const struct index *known, struct index *seen,
                const struct screen *screen, struct skipped *skipped, struct digest *state,
                struct dir_usage *usage, struct error *err)
{
    struct scan scan = {store, skipped, known, seen,
                        .screen = screen->secrets->size > 0 ? screen : NULL};
    struct tree_entry before = {.type = NODE_FOLDER, .digest = *screen->parent_state};
    if (dir_has_attributes(dir))
        skip(&scan, "extended_attributes");
    int result = scan_contents(&scan, dir, scan.screen ? &before : NULL, state, err);
    *usage = (struct dir_usage){scan.file_bytes + scan.link_bytes, scan.entries};
    buffer_free(&scan.path);
    return result;
}

int scan_host_path(struct store *store, const char *path, const char *name, bool follow,
                   struct skipped *skipped, struct tree_item *item, struct error *err)
{
    struct scan scan = {.store = store, .skipped = skipped, .depth = name[0] ? 1 : 0};
    struct stat status;
    if ((follow ? stat(path, &status) : lstat(path, &status)) < 0 ||
        fstat(store_dir(store), &scan.store_folder) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file or a folder; save it to one", path);

    OWNED_MEMORY char *real = S_ISLNK(status.st_mode) ? strdup(path) : realpath(path, NULL);
    if (!real)
        return error_errno(err, errno, "cannot read %s", path);
    if (!S_ISLNK(status.st_mode) && dir_contains(store_path(store), real))
        return error_set(err, ERROR_REFUSED, "%s is part of the store, which no run may see", path);

    buffer_printf(&scan.path, "%s", name);
    struct tree_item found;
    int kept = scan_entry(&scan, AT_FDCWD, real, NULL, &found, err);
    buffer_free(&scan.path);
    if (kept < 0)
        return error_wrap(err, "storing %s", path);
    if (kept == 0)
        return error_set(err, ERROR_REFUSED, "%s is not something that can be stored", path);
    found.entry.name = name;
    tree_item_set(item, &found.entry);
    return 0;
}
