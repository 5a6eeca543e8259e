#include "artifacts/worktree/scan.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/tree/tree_layer.h"
#include "artifacts/worktree/live_file.h"
#include "artifacts/worktree/put_filter.h"
#include "base/os/overlay.h"
#include "base/secret_mask.h"

struct scan_walk {
    struct scan *job;
    bool filters_secrets;
    struct put_filter *filter; /* for a host path */
    size_t name_size;          /* This much of the path is the name that a host path was given. */
    struct buffer path;
    const struct tree_entry *parents[DIR_MAX_DEPTH];
    unsigned depth;
    uint64_t link_bytes;
};

struct scan_folder {
    int dir;
    const struct stat_tree *stat_tree;
    const struct digest *before; /* the same folder's node in the parent's state, or NULL */
    struct tree earlier;         /* the parent's node, loaded when it is first needed */
    struct buffer node;

    /* The remaining fields are for a layer. */
    struct tree lower;   /* what shows through this folder from the lower tree */
    struct buffer marks; /* the names of the whiteouts that the node will get */
};

/* An entry on disk. The path that the user named may get a different name in the tree. */
struct disk_entry {
    struct scan_folder *folder;
    const char *name;
    struct stat status;
};

/* store_file returns this for a live file that holds a secret. */
enum {
    HOLDS_SECRET = 2,
};

static void folder_free(struct scan_folder *folder)
{
    tree_free(&folder->earlier);
    buffer_free(&folder->node);
    tree_free(&folder->lower);
    buffer_free(&folder->marks);
}

static void skip(struct scan_walk *walk, const char *reason)
{
    skipped_add(walk->job->skipped, walk->path.size > 0 ? walk->path.data : ".", reason);
}

static int unreadable(const struct scan_walk *walk, struct error *err)
{
    return error_errno(err, errno, "cannot read %s", walk->path.size ? walk->path.data : ".");
}

/* Lists the attributes and mode bits that a tree cannot hold as skipped. Returns true if the open
 * file or folder has none. */
static bool note_extras(struct scan_walk *walk, int fd, const struct stat *status)
{
    bool special = status->st_mode & (S_ISUID | S_ISGID | S_ISVTX);
    bool attributes = dir_has_attributes(fd);
    if (special)
        skip(walk, "special_mode_bits");
    if (attributes && (!walk->job->lower || overlay_has_own_attributes(fd)))
        skip(walk, "extended_attributes");
    return !special && !attributes;
}

/* Gives the entry at the same path in the parent's state, or NULL. A damaged node is an error only
 * if secrets are being filtered, since otherwise the parent serves only to save time. */
static int find_in_parent(const struct scan_walk *walk, const struct disk_entry *found,
                          const struct tree_entry **before, struct error *err)
{
    struct scan_folder *folder = found->folder;
    const struct digest *unread = TAKE(folder->before);
    if (unread && tree_load(walk->job->store, unread, &folder->earlier, err) < 0 &&
        (walk->filters_secrets || err->kind != ERROR_DAMAGED))
        return -1;
    *before = tree_find(&folder->earlier, found->name);
    return 0;
}

static struct change change_of(const struct scan_walk *walk, const struct tree_entry *entry)
{
    return (struct change){.kind = CHANGE_ADDED,
                           .path = walk->path.data,
                           .entry = entry,
                           .parents = walk->parents,
                           .depth = walk->depth};
}

static int add_to_speculative_tar(const struct scan_walk *walk, const struct tree_entry *entry,
                                  struct error *err)
{
    struct change change = change_of(walk, entry);
    return speculative_tar_add(walk->job->speculative_tar, &change, err);
}

static int visit(const struct scan_walk *walk, const struct tree_entry *entry, int file,
                 struct error *err)
{
    const struct scan_visitor *visitor = &walk->job->visitor;
    return visitor->visit ? visitor->visit(visitor->context, walk->path.data, entry, file, err) : 0;
}

static void describe_file(const struct stat *status, struct tree_entry *entry)
{
    entry->type = NODE_FILE;
    entry->mode = (status->st_mode & MODE_BITS) | MODE_FILE_FLOOR;
    entry->size = (uint64_t)status->st_size;
    entry->mtime = status->st_mtim;
}

static bool looks_like(const struct tree_entry *file, const struct tree_entry *before)
{
    return before && before->type == NODE_FILE && before->mode == file->mode &&
           before->size == file->size && before->mtime.tv_sec == file->mtime.tv_sec &&
           before->mtime.tv_nsec == file->mtime.tv_nsec;
}

static int changed_meanwhile(const struct scan_walk *walk, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "%s changed while it was read", walk->path.data);
}

/* A live file may differ between two reads, so a private copy is searched and then stored. Returns
 * 0, HOLDS_SECRET or -1. */
static int store_live_file(struct scan_walk *walk, int file, struct secret_candidate candidate,
                           struct object *body, struct error *err)
{
    struct scan *job = walk->job;
    uint64_t most = job->live->most_bytes;
    if (job->usage.bytes + (uint64_t)candidate.status->st_size > most)
        return error_set(err, ERROR_CONFLICT, "the files grew past their quota while being read");
    most -= job->usage.bytes;
    if (!walk->filters_secrets)
        return object_put_file(job->store, file, most, body, err);
    OWNED_FD copy = live_file_copy(job->store, file, most, job->live->copy_dir, err);
    candidate.copy = &copy;
    int secret = copy < 0 ? -1 : secret_filter_entry(job->secret_filter, &candidate, NULL, err);
    if (secret != 0)
        return secret < 0 ? -1 : HOLDS_SECRET;
    return lseek(copy, 0, SEEK_SET) < 0 ? unreadable(walk, err)
                                        : object_put_file(job->store, copy, most, body, err);
}

/* Returns 1, 0 if the file was skipped, or HOLDS_SECRET. */
static int store_file(struct scan_walk *walk, const struct disk_entry *found,
                      struct tree_entry *entry, struct error *err)
{
    struct scan *job = walk->job;
    struct stat status;
    const struct tree_entry *before;
    if (find_in_parent(walk, found, &before, err) < 0)
        return -1;
    /* A host file may be replaced by a FIFO meanwhile, and opening a FIFO must not block. */
    OWNED_FD file = openat(found->folder->dir, found->name,
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        return unreadable(walk, err);
    if (!S_ISREG(status.st_mode))
        return changed_meanwhile(walk, err);

    if (walk->filter && store_detect_database(file, &status)) {
        skip(walk, SKIPPED_STORE);
        return 0;
    }
    bool may_cache = note_extras(walk, file, &status) && !(job->live && live_file_has_writer(file));
    int cleaned =
        walk->filter ? put_filter_clean(walk->filter, found->name, &file, &status, err) : 0;
    if (cleaned < 0)
        return -1;
    if (cleaned)
        skip(walk, SKIPPED_CREDENTIALS);
    describe_file(&status, entry);
    if (!job->store)
        return visit(walk, entry, file, err) < 0 ? -1 : 1;

    struct change change = change_of(walk, entry);
    struct object body;
    struct secret_candidate candidate = {
        .path = walk->path.data, .status = &status, .before = before};
    int stored =
        job->live
            ? store_live_file(walk, file, candidate, &body, err)
            : speculative_tar_add_file(looks_like(entry, before) ? NULL : job->speculative_tar,
                                       job->store, &change, file, &body, err);
    if (stored != 0)
        return stored < 0 ? error_wrap(err, "%s", walk->path.data) : stored;
    entry->digest = body.digest;
    entry->size = body.size;
    if (may_cache && job->seen)
        stat_cache_add(job->seen, &status, &entry->digest);
    return 1;
}

static int scan_file(struct scan_walk *walk, const struct disk_entry *found,
                     struct tree_entry *entry, struct error *err)
{
    struct scan *job = walk->job;
    bool is_known = job->known && stat_cache_find(job->known, &found->status, &entry->digest);
    /* A live file has not been searched yet, so only the parent's own file may go unread. */
    const struct tree_entry *before;
    if (is_known && job->live && walk->filters_secrets)
        is_known = find_in_parent(walk, found, &before, err) == 0 && before &&
                   before->type == NODE_FILE && digest_equal(&before->digest, &entry->digest);
    if (is_known) {
        describe_file(&found->status, entry);
        stat_cache_add(job->seen, &found->status, &entry->digest);
    } else {
        int kept = store_file(walk, found, entry, err);
        if (kept != 1)
            return kept;
    }
    job->usage.bytes += entry->size;
    return 1;
}

static int count_link(struct scan_walk *walk, const char *target, struct error *err)
{
    walk->link_bytes += strlen(target);
    return walk->link_bytes > DIR_MAX_LINK_BYTES ? dir_too_large(err) : 1;
}

static int scan_link(struct scan_walk *walk, const struct disk_entry *found, struct tree_item *item,
                     struct error *err)
{
    ssize_t size =
        readlinkat(found->folder->dir, found->name, item->target, sizeof item->target - 1);
    if (size <= 0)
        return unreadable(walk, err);
    item->target[size] = '\0';
    item->entry.type = NODE_LINK;
    item->entry.target = item->target;
    const struct tree_entry *before;
    if (count_link(walk, item->target, err) < 0 || find_in_parent(walk, found, &before, err) < 0 ||
        visit(walk, &item->entry, -1, err) < 0)
        return -1;
    bool same = before && before->type == NODE_LINK && strcmp(before->target, item->target) == 0;
    if (!same && walk->filters_secrets &&
        mask_finds(walk->job->secret_filter->secrets, item->target))
        return changed_meanwhile(walk, err);
    return same || add_to_speculative_tar(walk, &item->entry, err) == 0 ? 1 : -1;
}

/* Returns true, and sets `node`, if the stat cache has valid records for a folder and everything
 * beneath it. A link or a whiteout needs no record, because it cannot change unless its folder
 * does. */
static bool is_all_known(struct scan_walk *walk, const struct stat_tree *stat_tree,
                         const struct stat *status, struct digest *node)
{
    struct scan *job = walk->job;
    const struct dir_names *list = stat_tree_names(stat_tree);
    for (size_t i = 0; list && i < list->count; i++) {
        struct stat inner;
        if (stat_tree_stat(stat_tree, i, -1, list->names[i], &inner) < 0)
            return false;
        if (S_ISREG(inner.st_mode) && stat_cache_find(job->known, &inner, node)) {
            stat_cache_add(job->seen, &inner, node);
            job->usage.bytes += (uint64_t)inner.st_size;
        } else if (S_ISLNK(inner.st_mode) || (job->lower && overlay_is_whiteout(&inner))) {
            walk->link_bytes += (uint64_t)inner.st_size;
        } else if (!S_ISDIR(inner.st_mode) ||
                   !is_all_known(walk, stat_tree_child(stat_tree, list->names[i]), &inner, node)) {
            return false;
        }
        job->usage.entries++;
    }
    if (!list || !stat_cache_find(job->known, status, node))
        return false;
    stat_cache_add(job->seen, status, node);
    return true;
}

/* Whether a folder is still as it was checked out. If so, its contents have been added to the
 * usage. */
static bool is_untouched(struct scan_walk *walk, const struct scan_folder *folder,
                         const struct stat *status, struct digest *node)
{
    struct scan *job = walk->job;
    if (!folder->stat_tree || !folder->before || !job->seen || walk->filters_secrets)
        return false;
    size_t mark = job->seen->records.size;
    struct dir_usage usage = job->usage;
    uint64_t link_bytes = walk->link_bytes;
    if (is_all_known(walk, folder->stat_tree, status, node) && digest_equal(node, folder->before))
        return true;
    buffer_truncate(&job->seen->records, mark);
    job->usage = usage;
    walk->link_bytes = link_bytes;
    return false;
}

/* Finds what shows through a folder of a layer. The kernel also makes folders opaque that hide
 * nothing, and such a folder gets no mark. */
static int find_lower(const struct scan_walk *walk, const struct disk_entry *found,
                      struct scan_folder *folder, struct error *err)
{
    const struct tree_entry *lower = tree_find(&found->folder->lower, found->name);
    if (!lower || lower->type != NODE_FOLDER)
        return 0;
    if (!overlay_is_opaque(folder->dir))
        return tree_load(walk->job->store, &lower->digest, &folder->lower, err);
    buffer_append_item(&folder->marks, WHITEOUT_OPAQUE);
    return 0;
}

/* Records that a layer deletes the entry's name, if the lower tree has that name. */
static void add_whiteout(struct scan_walk *walk, const struct disk_entry *found)
{
    struct scan_folder *folder = found->folder;
    if (!tree_find(&folder->lower, found->name))
        return;
    if (strlen(WHITEOUT_PREFIX) + strlen(found->name) > NAME_MAX) {
        skip(walk, SKIPPED_RESERVED);
        return;
    }
    buffer_printf(&folder->marks, WHITEOUT_PREFIX);
    buffer_append_item(&folder->marks, found->name);
}

static int scan_contents(struct scan_walk *walk, struct scan_folder *folder, struct digest *digest,
                         struct error *err);

static int scan_folder(struct scan_walk *walk, const struct disk_entry *found,
                       struct tree_entry *entry, struct error *err)
{
    struct stat status;
    int parent = found->folder->dir;
    OWNED_FD dir = walk->job->seen
                       ? dir_open_forced(parent, found->name, MODE_FOLDER_FLOOR, &status)
                       : dir_open(parent, found->name);
    if (dir < 0 || fstat(dir, &status) < 0)
        return unreadable(walk, err);
    int entered = walk->filter ? put_filter_enter(walk->filter, found->name, dir, err) : 1;
    if (entered == 0)
        skip(walk, SKIPPED_STORE);
    if (entered <= 0)
        return entered;
    note_extras(walk, dir, &status);
    entry->type = NODE_FOLDER;
    entry->mode = (status.st_mode & MODE_BITS) | MODE_FOLDER_FLOOR;

    const struct tree_entry *before;
    if (find_in_parent(walk, found, &before, err) < 0)
        return -1;
    bool was_there = before && before->type == NODE_FOLDER;
    OWNED(folder_free)
    struct scan_folder folder = {.dir = dir,
                                 .stat_tree =
                                     stat_tree_child(found->folder->stat_tree, found->name),
                                 .before = was_there ? &before->digest : NULL};
    if (!entry->name[0])
        return scan_contents(walk, &folder, &entry->digest, err) < 0 ? -1 : 1;
    if (visit(walk, entry, -1, err) < 0 ||
        (was_there && before->mode != entry->mode && add_to_speculative_tar(walk, entry, err) < 0))
        return -1;
    if (is_untouched(walk, &folder, &status, &entry->digest))
        return 1;
    walk->parents[walk->depth++] = entry;
    if (find_lower(walk, found, &folder, err) < 0 ||
        scan_contents(walk, &folder, &entry->digest, err) < 0)
        return -1;
    walk->depth--;
    return !was_there && tree_is_empty(&entry->digest) &&
                   add_to_speculative_tar(walk, entry, err) < 0
               ? -1
               : 1;
}

/* Skips an entry whose path may contain a secret. Returns 0, or -1 if memory runs out. */
static int skip_masked(const struct scan_walk *walk, const char *reason, struct error *err)
{
    OWNED_BUFFER path = {0};
    mask_append(walk->job->secret_filter->secrets, &path, walk->path.data);
    if (buffer_check(&path, err) < 0)
        return -1;
    skipped_add(walk->job->skipped, path.data, reason);
    return 0;
}

/* Skips an entry that contains a secret, and keeps the parent's file, link or whiteout in its
 * place. The parent's folder is not kept, because that could take the state past its limit of
 * entries. */
static int skip_secret(struct scan_walk *walk, const struct disk_entry *found,
                       const struct tree_entry *before, struct tree_item *item, struct error *err)
{
    if (skip_masked(walk, SKIPPED_SECRET, err) < 0)
        return -1;
    if (tree_layer_deletes(&found->folder->earlier, found->name))
        add_whiteout(walk, found);
    if (!before || before->type == NODE_FOLDER)
        return 0;
    tree_item_set(item, before);
    return count_link(walk, item->target, err);
}

/* Returns 1 after filling `item`, whose name the caller has set, or 0 if the entry was skipped. */
static int scan_entry(struct scan_walk *walk, const struct disk_entry *found,
                      struct tree_item *item, struct error *err)
{
    mode_t mode = found->status.st_mode;
    const char *reason = NULL;
    if (buffer_check(&walk->path, err) < 0 ||
        (walk->job->store && store_check_interrupt(walk->job->store, err) < 0) ||
        (walk->filter &&
         put_filter_check(walk->filter, found->name, &found->status, &reason, err) < 0))
        return -1;
    int excluded = reason ? 0
                          : put_filter_excludes(walk->job->excluded, buffer_text(&walk->path),
                                                walk->name_size, S_ISDIR(mode), err);
    if (excluded < 0)
        return -1;
    if (reason || excluded) {
        skip(walk, reason ?: SKIPPED_EXCLUDED);
        return 0;
    }
    if (walk->job->lower && overlay_is_whiteout(&found->status)) {
        add_whiteout(walk, found);
        return 0;
    }
    if (walk->job->lower && !walk->job->allows_mark_names && tree_layer_is_mark(found->name))
        return skip_masked(walk, SKIPPED_RESERVED, err);
    if (walk->job->seen && S_ISREG(mode) && !(mode & S_IRUSR) &&
        dir_make_readable(found->folder->dir, found->name) < 0)
        return unreadable(walk, err);
    struct secret_candidate candidate = {.dir = found->folder->dir,
                                         .name = found->name,
                                         .path = walk->path.data,
                                         .status = &found->status};
    if (walk->filters_secrets && find_in_parent(walk, found, &candidate.before, err) < 0)
        return -1;
    int secret =
        walk->filters_secrets && !(walk->job->live && S_ISREG(mode))
            ? secret_filter_entry(walk->job->secret_filter, &candidate, walk->job->known, err)
            : 0;
    if (secret != 0)
        return secret < 0 ? -1 : skip_secret(walk, found, candidate.before, item, err);

    bool is_mount_point =
        walk->job->mount_points && buffer_has_item(walk->job->mount_points, walk->path.data);
    if (is_mount_point && S_ISREG(mode) && found->status.st_size == 0)
        return 0;
    if (S_ISDIR(mode)) {
        int kept = scan_folder(walk, found, &item->entry, err);
        return is_mount_point && kept > 0 && tree_is_empty(&item->entry.digest) ? 0 : kept;
    }
    if (S_ISREG(mode)) {
        int kept = scan_file(walk, found, &item->entry, err);
        return kept == HOLDS_SECRET ? skip_secret(walk, found, candidate.before, item, err) : kept;
    }
    if (S_ISLNK(mode))
        return scan_link(walk, found, item, err);
    skip(walk, S_ISFIFO(mode) ? "fifo" : S_ISSOCK(mode) ? "socket" : "device");
    add_whiteout(walk, found);
    return 0;
}

/* An entry that has not been scanned yet, and the offset in its folder's node at which it
 * belongs. */
struct deferred_entry {
    struct disk_entry found;
    size_t offset;
};

static int add_to_node(struct scan_walk *walk, const struct deferred_entry *deferred,
                       struct error *err)
{
    struct buffer *node = &deferred->found.folder->node;
    struct tree_item item;
    item.entry = (struct tree_entry){.name = deferred->found.name};
    size_t mark = buffer_push_name(&walk->path, deferred->found.name);
    int kept = scan_entry(walk, &deferred->found, &item, err);
    if (kept < 0)
        return -1;
    buffer_truncate(&walk->path, mark);
    if (!kept)
        return 0;
    OWNED_BUFFER later = {0};
    if (deferred->offset < node->size)
        buffer_append(&later, node->data + deferred->offset, node->size - deferred->offset);
    buffer_truncate(node, deferred->offset);
    tree_add(node, &item.entry);
    buffer_append(node, later.data, later.size);
    return buffer_check(&later, err);
}

/* A node is sorted by name, but a speculative tar is sorted by path, where "a.txt" comes before the
 * folder "a/". So a folder is deferred until such names have been scanned. `next` is the next name
 * in the folder, or NULL after the last. */
static int add_deferred(struct scan_walk *walk, struct buffer *stack, const char *next,
                        struct error *err)
{
    while (stack->size > 0) {
        const struct deferred_entry *top =
            (const struct deferred_entry *)(stack->data + stack->size) - 1;
        size_t size = strlen(top->found.name);
        if (next && S_ISDIR(top->found.status.st_mode) &&
            strncmp(next, top->found.name, size) == 0 && (uint8_t)next[size] < '/')
            break;
        if (add_to_node(walk, top, err) < 0)
            return -1;
        buffer_truncate(stack, stack->size - sizeof *top);
    }
    return buffer_check(stack, err);
}

static int build_node(struct scan_walk *walk, struct scan_folder *folder,
                      const struct dir_names *list, struct error *err)
{
    OWNED_BUFFER stack = {0};
    tree_start(&folder->node);
    for (size_t i = 0; i < list->count; i++) {
        struct deferred_entry deferred = {.found = {.folder = folder, .name = list->names[i]},
                                          .offset = folder->node.size};
        if (stat_tree_stat(folder->stat_tree, i, folder->dir, deferred.found.name,
                           &deferred.found.status) < 0) {
            buffer_push_name(&walk->path, deferred.found.name);
            return unreadable(walk, err);
        }
        buffer_append(&stack, &deferred, sizeof deferred);
        if (add_deferred(walk, &stack, list->names[i + 1], err) < 0)
            return -1;
    }
    return buffer_check(&folder->node, err);
}

static int save_node(struct store *store, struct scan_folder *folder, struct digest *digest,
                     struct error *err)
{
    if (folder->marks.size == 0 && !folder->marks.failed)
        return tree_save(store, &folder->node, digest, err);
    OWNED_TREE unmarked = {.bytes = folder->node};
    folder->node = (struct buffer){0};
    if (tree_parse(&unmarked, err) < 0)
        return -1;
    return tree_layer_save_marked(store, &unmarked, &folder->marks, digest, err);
}

static int scan_contents(struct scan_walk *walk, struct scan_folder *folder, struct digest *digest,
                         struct error *err)
{
    OWNED(dir_names_free) struct dir_names own = {0};
    const struct dir_names *list = stat_tree_names(folder->stat_tree) ?: &own;
    if (list == &own && dir_list(folder->dir, &own, err) < 0)
        return error_wrap(err, "%s", buffer_text(&walk->path));
    walk->job->usage.entries += list->count;
    if (walk->job->usage.entries > DIR_MAX_ENTRIES)
        return dir_too_large(err);
    if (list->count > 0 && walk->depth >= DIR_MAX_DEPTH)
        return error_set(err, ERROR_INVALID,
                         "%s: folders are nested more than %d deep; pack them in an archive",
                         walk->path.data, DIR_MAX_DEPTH);
    if (build_node(walk, folder, list, err) < 0)
        return -1;
    if (walk->filter)
        put_filter_leave(walk->filter);
    return walk->job->store ? save_node(walk->job->store, folder, digest, err) : 0;
}

int scan_outbox(struct scan *scan, int dir, struct digest *state, struct error *err)
{
    struct scan_walk walk = {.job = scan,
                             .filters_secrets = scan->secret_filter->secrets->size > 0};
    OWNED(folder_free)
    struct scan_folder top = {
        .dir = dir, .stat_tree = scan->stat_tree, .before = scan->secret_filter->parent_state};
    if (scan->lower && tree_load(scan->store, scan->lower, &top.lower, err) < 0)
        return -1;
    if (scan->lower ? overlay_has_own_attributes(dir) : dir_has_attributes(dir))
        skip(&walk, "extended_attributes");
    int result = scan_contents(&walk, &top, state, err);
    scan->usage.bytes += walk.link_bytes;
    buffer_free(&walk.path);
    return result;
}

int scan_host_path(struct scan *scan, const char *path, const char *name, struct tree_item *item,
                   struct error *err)
{
    OWNED_PUT_FILTER filter = {.own = scan->store, .takes_all = scan->takes_all};
    struct scan_walk walk = {.job = scan, .filter = &filter, .name_size = strlen(name)};
    scan->usage = (struct dir_usage){0};
    struct disk_entry found = {.folder = &(struct scan_folder){.dir = AT_FDCWD}};
    if (stat(path, &found.status) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (!S_ISREG(found.status.st_mode) && !S_ISDIR(found.status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file or a folder; save it to one", path);

    int excluded = put_filter_excludes(scan->excluded, name, 0, S_ISDIR(found.status.st_mode), err);
    if (excluded > 0)
        skipped_add(scan->skipped, name, SKIPPED_EXCLUDED);
    if (excluded != 0)
        return excluded < 0 ? -1 : 0;

    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        return error_errno(err, errno, "cannot read %s", path);
    if (put_filter_start(&filter, real, path, err) < 0)
        return -1;

    found.name = real;
    buffer_printf(&walk.path, "%s", name);
    struct tree_item scanned = {.entry.name = name};
    int kept = scan_entry(&walk, &found, &scanned, err);
    buffer_free(&walk.path);
    if (kept < 0)
        return error_wrap(err, "storing %s", path);
    if (kept == 0)
        return error_set(err, ERROR_REFUSED, "%s is not something that can be stored", path);
    tree_item_set(item, &scanned.entry);
    return 1;
}
