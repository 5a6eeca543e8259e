#include "artifacts/worktree/scan.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/worktree/host_filter.h"
#include "base/mask.h"

struct walk {
    struct scan *job;
    bool screens;
    struct host_filter *filter; /* for a host path */
    struct buffer path;
    const struct tree_entry *parents[DIR_MAX_DEPTH];
    unsigned depth;
    uint64_t link_bytes;
};

struct folder {
    int dir;
    const struct stat_tree *stat_tree;
    const struct digest *before; /* the parent's node in its place, or NULL */
    struct tree earlier;         /* that node, once something has needed it */
    struct buffer node;
};

/* An entry on disk. Its name in the state may be another. */
struct found {
    struct folder *folder;
    const char *name;
    struct stat status;
};

static void folder_free(struct folder *folder)
{
    tree_free(&folder->earlier);
    buffer_free(&folder->node);
}

static void skip(struct walk *walk, const char *reason)
{
    skipped_add(walk->job->skipped, walk->path.size > 0 ? walk->path.data : ".", reason);
}

static int unreadable(const struct walk *walk, struct error *err)
{
    return error_errno(err, errno, "cannot read %s", walk->path.size ? walk->path.data : ".");
}

/* Returns whether the state says all that there is to say about the open file or folder. */
static bool note_extras(struct walk *walk, int fd, const struct stat *status)
{
    bool special = status->st_mode & (S_ISUID | S_ISGID | S_ISVTX);
    bool attributes = dir_has_attributes(fd);
    if (special)
        skip(walk, "special_mode_bits");
    if (attributes)
        skip(walk, "extended_attributes");
    return !special && !attributes;
}

/* What the parent's state has in its place, or NULL. Only the secret filter cannot do without. */
static int look_back(const struct walk *walk, const struct found *found,
                     const struct tree_entry **before, struct error *err)
{
    struct folder *folder = found->folder;
    const struct digest *unread = TAKE(folder->before);
    if (unread && tree_load(walk->job->store, unread, &folder->earlier, err) < 0 &&
        (walk->screens || err->kind != ERROR_DAMAGED))
        return -1;
    *before = tree_find(&folder->earlier, found->name);
    return 0;
}

static struct change change_of(const struct walk *walk, const struct tree_entry *entry)
{
    return (struct change){CHANGE_ADDED, walk->path.data, entry, walk->parents, walk->depth};
}

static int foresee(const struct walk *walk, const struct tree_entry *entry, struct error *err)
{
    struct change change = change_of(walk, entry);
    return speculative_tar_add(walk->job->speculative_tar, &change, err);
}

static int visit(const struct walk *walk, const struct tree_entry *entry, int file,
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

/* Returns 1, or 0 if the file was skipped. */
static int store_file(struct walk *walk, const struct found *found, struct tree_entry *entry,
                      struct error *err)
{
    struct scan *job = walk->job;
    struct stat status;
    const struct tree_entry *before;
    if (look_back(walk, found, &before, err) < 0)
        return -1;
    /* A host file may turn into a FIFO under us, and opening that must not wait. */
    OWNED_FD file = openat(found->folder->dir, found->name,
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        return unreadable(walk, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_CONFLICT, "%s changed while it was read", walk->path.data);

    if (walk->filter && store_detect_database(file, &status)) {
        skip(walk, SKIPPED_STORE);
        return 0;
    }
    bool is_plain = note_extras(walk, file, &status);
    int cleaned =
        walk->filter ? host_filter_clean(walk->filter, found->name, &file, &status, err) : 0;
    if (cleaned < 0)
        return -1;
    if (cleaned)
        skip(walk, SKIPPED_CREDENTIALS);
    describe_file(&status, entry);
    if (!job->store)
        return visit(walk, entry, file, err) < 0 ? -1 : 1;

    struct change change = change_of(walk, entry);
    struct object body;
    if (speculative_tar_add_file(looks_like(entry, before) ? NULL : job->speculative_tar,
                                 job->store, &change, file, &body, err) < 0)
        return error_wrap(err, "%s", walk->path.data);
    entry->digest = body.digest;
    entry->size = body.size;
    if (is_plain && job->seen)
        stat_cache_add(job->seen, &status, &entry->digest);
    return 1;
}

static int scan_file(struct walk *walk, const struct found *found, struct tree_entry *entry,
                     struct error *err)
{
    struct scan *job = walk->job;
    if (job->known && stat_cache_find(job->known, &found->status, &entry->digest)) {
        describe_file(&found->status, entry);
        stat_cache_add(job->seen, &found->status, &entry->digest);
    } else {
        int kept = store_file(walk, found, entry, err);
        if (kept <= 0)
            return kept;
    }
    job->usage.bytes += entry->size;
    return 1;
}

static int count_link(struct walk *walk, const char *target, struct error *err)
{
    walk->link_bytes += strlen(target);
    return walk->link_bytes > DIR_MAX_LINK_BYTES ? dir_too_large(err) : 1;
}

static int scan_link(struct walk *walk, const struct found *found, struct tree_item *item,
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
    if (count_link(walk, item->target, err) < 0 || look_back(walk, found, &before, err) < 0 ||
        visit(walk, &item->entry, -1, err) < 0)
        return -1;
    bool same = before && before->type == NODE_LINK && strcmp(before->target, item->target) == 0;
    return same || foresee(walk, &item->entry, err) == 0 ? 1 : -1;
}

/* Whether a surveyed folder and all beneath it are known, and then its node. A link cannot change
 * unless its folder does. */
static bool is_all_known(struct walk *walk, const struct stat_tree *stat_tree,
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
        } else if (S_ISLNK(inner.st_mode)) {
            walk->link_bytes += (uint64_t)inner.st_size;
        } else if (!S_ISDIR(inner.st_mode) ||
                   !is_all_known(walk, stat_tree_below(stat_tree, list->names[i]), &inner, node)) {
            return false;
        }
        job->usage.entries++;
    }
    if (!list || !stat_cache_find(job->known, status, node))
        return false;
    stat_cache_add(job->seen, status, node);
    return true;
}

/* Whether a folder is still as it was checked out. If so, it has been counted. */
static bool is_untouched(struct walk *walk, const struct folder *folder, const struct stat *status,
                         struct digest *node)
{
    struct scan *job = walk->job;
    if (!folder->stat_tree || !folder->before || !job->seen || walk->screens)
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

static int scan_contents(struct walk *walk, struct folder *folder, struct digest *digest,
                         struct error *err);

static int scan_folder(struct walk *walk, const struct found *found, struct tree_entry *entry,
                       struct error *err)
{
    struct stat status;
    int parent = found->folder->dir;
    OWNED_FD dir = walk->job->seen
                       ? dir_open_forced(parent, found->name, MODE_FOLDER_FLOOR, &status)
                       : dir_open(parent, found->name);
    if (dir < 0 || fstat(dir, &status) < 0)
        return unreadable(walk, err);
    int entered = walk->filter ? host_filter_enter(walk->filter, found->name, dir, err) : 1;
    if (entered == 0)
        skip(walk, SKIPPED_STORE);
    if (entered <= 0)
        return entered;
    note_extras(walk, dir, &status);
    entry->type = NODE_FOLDER;
    entry->mode = (status.st_mode & MODE_BITS) | MODE_FOLDER_FLOOR;

    const struct tree_entry *before;
    if (look_back(walk, found, &before, err) < 0)
        return -1;
    bool was_there = before && before->type == NODE_FOLDER;
    OWNED(folder_free)
    struct folder folder = {dir, stat_tree_below(found->folder->stat_tree, found->name),
                            .before = was_there ? &before->digest : NULL};
    if (!entry->name[0])
        return scan_contents(walk, &folder, &entry->digest, err) < 0 ? -1 : 1;
    if (visit(walk, entry, -1, err) < 0 ||
        (was_there && before->mode != entry->mode && foresee(walk, entry, err) < 0))
        return -1;
    if (is_untouched(walk, &folder, &status, &entry->digest))
        return 1;
    walk->parents[walk->depth++] = entry;
    if (scan_contents(walk, &folder, &entry->digest, err) < 0)
        return -1;
    walk->depth--;
    struct digest empty = tree_empty();
    return !was_there && digest_equal(&entry->digest, &empty) && foresee(walk, entry, err) < 0 ? -1
                                                                                               : 1;
}

/* A folder is not put back, as that could take the state past its limit of entries. */
static int withhold(struct walk *walk, const struct tree_entry *before, struct tree_item *item,
                    struct error *err)
{
    OWNED_BUFFER path = {0};
    mask_append(walk->job->secret_filter->secrets, &path, walk->path.data);
    if (buffer_check(&path, err) < 0)
        return -1;
    skipped_add(walk->job->skipped, path.data, "secret");

    if (!before || before->type == NODE_FOLDER)
        return 0;
    tree_item_set(item, before);
    return count_link(walk, item->target, err);
}

/* Returns 1 with `item` filled, which has its name already, or 0 if the entry was skipped. */
static int scan_entry(struct walk *walk, const struct found *found, struct tree_item *item,
                      struct error *err)
{
    mode_t mode = found->status.st_mode;
    const char *reason = NULL;
    if (buffer_check(&walk->path, err) < 0 ||
        (walk->job->store && store_check_interrupt(walk->job->store, err) < 0) ||
        (walk->filter &&
         host_filter_check(walk->filter, found->name, &found->status, &reason, err) < 0))
        return -1;
    if (reason) {
        skip(walk, reason);
        return 0;
    }
    if (walk->job->seen && S_ISREG(mode) && !(mode & S_IRUSR) &&
        fchmodat(found->folder->dir, found->name, mode | S_IRUSR, 0) < 0)
        return unreadable(walk, err);
    if (walk->screens) {
        struct suspect suspect = {found->folder->dir, found->name, walk->path.data,
                                  .status = &found->status};
        int secret =
            look_back(walk, found, &suspect.before, err) < 0
                ? -1
                : secret_filter_entry(walk->job->secret_filter, &suspect, walk->job->known, err);
        if (secret != 0)
            return secret < 0 ? -1 : withhold(walk, suspect.before, item, err);
    }

    if (S_ISDIR(mode))
        return scan_folder(walk, found, &item->entry, err);
    if (S_ISREG(mode))
        return scan_file(walk, found, &item->entry, err);
    if (S_ISLNK(mode))
        return scan_link(walk, found, item, err);
    skip(walk, S_ISFIFO(mode) ? "fifo" : S_ISSOCK(mode) ? "socket" : "device");
    return 0;
}

/* An entry whose turn has not come, and where in its folder's node it belongs. */
struct waiting {
    struct found found;
    size_t place;
};

static int add_to_node(struct walk *walk, const struct waiting *one, struct error *err)
{
    struct buffer *node = &one->found.folder->node;
    struct tree_item item;
    item.entry = (struct tree_entry){.name = one->found.name};
    size_t mark = buffer_push_name(&walk->path, one->found.name);
    int kept = scan_entry(walk, &one->found, &item, err);
    if (kept < 0)
        return -1;
    buffer_truncate(&walk->path, mark);
    if (!kept)
        return 0;
    OWNED_BUFFER later = {0};
    if (one->place < node->size)
        buffer_append(&later, node->data + one->place, node->size - one->place);
    buffer_truncate(node, one->place);
    tree_add(node, &item.entry);
    buffer_append(node, later.data, later.size);
    return buffer_check(&later, err);
}

/* A node is in order of names, but a speculative tar in order of paths, where "a.txt" comes before
 * the folder "a/". So a folder waits for such names. `next` is NULL after the last. */
static int add_waiting(struct walk *walk, struct buffer *stack, const char *next, struct error *err)
{
    while (stack->size > 0) {
        const struct waiting *top = (const struct waiting *)(stack->data + stack->size) - 1;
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

static int build_node(struct walk *walk, struct folder *folder, const struct dir_names *list,
                      struct error *err)
{
    OWNED_BUFFER stack = {0};
    tree_start(&folder->node);
    for (size_t i = 0; i < list->count; i++) {
        struct waiting one = {{folder, .name = list->names[i]}, .place = folder->node.size};
        if (stat_tree_stat(folder->stat_tree, i, folder->dir, one.found.name, &one.found.status) <
            0) {
            buffer_push_name(&walk->path, one.found.name);
            return unreadable(walk, err);
        }
        buffer_append(&stack, &one, sizeof one);
        if (add_waiting(walk, &stack, list->names[i + 1], err) < 0)
            return -1;
    }
    return buffer_check(&folder->node, err);
}

static int scan_contents(struct walk *walk, struct folder *folder, struct digest *digest,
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
        host_filter_leave(walk->filter);
    return walk->job->store ? tree_save(walk->job->store, &folder->node, digest, err) : 0;
}

int scan_outbox(struct scan *scan, int dir, struct digest *state, struct error *err)
{
    struct walk walk = {scan, .screens = scan->secret_filter->secrets->size > 0};
    OWNED(folder_free)
    struct folder top = {dir, scan->stat_tree, .before = scan->secret_filter->parent_state};
    if (dir_has_attributes(dir))
        skip(&walk, "extended_attributes");
    int result = scan_contents(&walk, &top, state, err);
    scan->usage.bytes += walk.link_bytes;
    buffer_free(&walk.path);
    return result;
}

int scan_host_path(struct scan *scan, const char *path, const char *name, struct tree_item *item,
                   struct error *err)
{
    OWNED_HOST_FILTER filter = {.own = scan->store, .takes_all = scan->takes_all};
    struct walk walk = {.job = scan, .filter = &filter};
    scan->usage = (struct dir_usage){0};
    struct found found = {.folder = &(struct folder){.dir = AT_FDCWD}};
    if (stat(path, &found.status) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (!S_ISREG(found.status.st_mode) && !S_ISDIR(found.status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file or a folder; save it to one", path);

    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        return error_errno(err, errno, "cannot read %s", path);
    if (host_filter_start(&filter, real, path, err) < 0)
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
    return 0;
}
