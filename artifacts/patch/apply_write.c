/* Carries out a plan in the user's folder. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/patch/apply.h"
#include "base/os/dir.h"

struct writer {
    const struct patch *patch;
    struct user_folder *folder;
    struct user_folder staging;
};

static bool writes(const struct apply_step *step)
{
    return step->action != APPLY_DELETE && step->action != APPLY_NOTHING;
}

static int changed_meanwhile(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "it has just changed");
}

/* A step that changes only the mode has the user's own content, which is not in the store. */
static int copy_own(struct writer *writer, const struct apply_step *step, const struct sink *to,
                    struct error *err)
{
    OWNED_FOUND_PATH found = {.parent = -1};
    if (user_folder_find(writer->folder, step->path, false, &found, NULL, err) < 0)
        return -1;
    OWNED_FD file =
        found.kind == FOUND_ENTRY && patch_is_same(&found.item.entry, &step->found)
            ? openat(found.parent, found.item.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
            : -1;
    return file < 0 ? changed_meanwhile(err) : io_drain(file, UINT64_MAX, to, err);
}

/* A file that replaces another keeps that file's permissions, apart from the executable bits. */
static mode_t mode_for(const struct apply_step *step)
{
    mode_t own = step->found.mode;
    if (patch_is_executable(&step->wanted) == patch_is_executable(&step->found))
        return own;
    return patch_is_executable(&step->wanted) ? own | S_IXUSR | (own & 0444) >> 2 : own & ~0111u;
}

static int stage_file(struct writer *writer, const struct apply_step *step, int dir,
                      const char *name, struct error *err)
{
    bool replaces = step->found.type == NODE_FILE;
    bool keeps_content = replaces && digest_equal(&step->found.digest, &step->wanted.digest);
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           patch_is_executable(&step->wanted) ? 0777 : 0666);
    if (file < 0 || (replaces && fchmod(file, mode_for(step)) < 0))
        return error_errno(err, errno, "cannot write it");
    struct sink sink = sink_to_fd(&file);
    if ((keeps_content ? copy_own(writer, step, &sink, err)
         : step->action == APPLY_MERGE
             ? sink_write(&sink, step->merged.data, step->merged.size, err)
             : object_read(writer->patch->store, &step->wanted.digest, &sink, err)) < 0)
        return -1;
    /* Only this file will have the user's edits, so it must survive a power cut. */
    if ((keeps_content || step->action == APPLY_MERGE) && fsync(file) < 0)
        return error_errno(err, errno, "cannot write it");
    return 0;
}

static int refuse_staged(enum found_kind kind, struct error *err)
{
    if (kind == FOUND_NOTHING)
        return changed_meanwhile(err);
    return error_set(err, ERROR_CONFLICT,
                     kind == FOUND_STORE || kind == FOUND_GIT_DIR
                         ? "the change would make a git directory or an Outseal store around it"
                         : "the file system takes its name for another of the change's, such as "
                           "in other letter case");
}

/* The staging folder has the same paths as the user's. So two new names that the file system takes
 * for one collide there, before anything has changed. */
static int stage(struct writer *writer, const struct apply_step *step, struct error *err)
{
    OWNED_FOUND_PATH place = {.parent = -1};
    if (!writes(step))
        return 0;
    if (user_folder_find(&writer->staging, step->path, true, &place, NULL, err) < 0)
        return -1;
    if (place.kind != FOUND_NOTHING || place.parent < 0)
        return refuse_staged(place.kind, err);
    if (step->wanted.type == NODE_FILE)
        return stage_file(writer, step, place.parent, place.item.name, err);
    return symlinkat(step->wanted.target, place.parent, place.item.name) < 0
               ? error_errno(err, errno, "cannot write it")
               : 0;
}

/* Hashing a large file takes long enough for an editor to save it meanwhile. */
static bool changed_while_read(const struct found_path *found)
{
    struct stat now;
    return fstatat(found->parent, found->item.name, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
           now.st_ino != found->status.st_ino || now.st_size != found->status.st_size ||
           memcmp(&now.st_ctim, &found->status.st_ctim, sizeof now.st_ctim) != 0;
}

static bool found_leaf(const struct apply_step *step)
{
    return step->found.type == NODE_FILE || step->found.type == NODE_LINK;
}

/* Finds the step's path, and fails unless it is still as the plan found it. */
static int find_unchanged(struct writer *writer, const struct apply_step *step,
                          struct found_path *found, struct error *err)
{
    bool was_leaf = found_leaf(step);
    if (user_folder_find(writer->folder, step->path, !was_leaf, found, NULL, err) < 0)
        return -1;
    bool is_leaf = found->kind == FOUND_ENTRY && found->item.entry.type != NODE_FOLDER;
    bool is_same =
        found->parent >= 0 && (found->kind == FOUND_NOTHING || found->kind == FOUND_ENTRY) &&
        patch_is_same(is_leaf ? &found->item.entry : NULL, was_leaf ? &step->found : NULL);
    return is_same && !(is_leaf && changed_while_read(found)) ? 0 : changed_meanwhile(err);
}

static int check_parent(const struct found_path *found, struct error *err)
{
    return faccessat(found->parent, ".", W_OK, AT_EACCESS) < 0 &&
                   (errno == EACCES || errno == EROFS)
               ? error_errno(err, errno, "cannot write in its folder")
               : 0;
}

/* Checks the deepest folder that exists above a new path. */
static int check_writable(struct writer *writer, const char *path, struct error *err)
{
    OWNED_FOUND_PATH found = {.parent = -1};
    if (user_folder_find(writer->folder, path, false, &found, NULL, err) < 0)
        return -1;
    if (found.parent >= 0)
        return check_parent(&found, err);
    OWNED_MEMORY char *start = strndup(path, found.size);
    return !start ? error_memory(err) : path[found.size] ? check_writable(writer, start, err) : 0;
}

/* Staging may have taken a long time, and its last files may have completed a store around the
 * first. Whatever is found here stops the change before any of it is made. */
static int check_again(struct writer *writer, const struct apply_step *step, struct error *err)
{
    OWNED_FOUND_PATH staged = {.parent = -1};
    OWNED_FOUND_PATH found = {.parent = -1};
    if (writes(step) &&
        user_folder_find(&writer->staging, step->path, false, &staged, NULL, err) < 0)
        return -1;
    if (writes(step) && staged.kind != FOUND_ENTRY)
        return refuse_staged(staged.kind, err);
    if (step->action == APPLY_NOTHING)
        return 0;
    if (!found_leaf(step))
        return check_writable(writer, step->path, err);
    return find_unchanged(writer, step, &found, err) < 0 ? -1 : check_parent(&found, err);
}

/* Removes each folder above a deleted path that is now empty, unless the change keeps it. */
static int remove_empty_above(struct writer *writer, const char *deleted, struct error *err)
{
    OWNED_MEMORY char *path = strdup(deleted);
    if (!path)
        return error_memory(err);
    for (char *slash; (slash = strrchr(path, '/'));) {
        OWNED_FOUND_PATH found = {.parent = -1};
        struct tree_item kept;
        *slash = '\0';
        if (user_folder_find(writer->folder, path, false, &found, NULL, err) < 0)
            return -1;
        if (found.kind == FOUND_NOTHING)
            continue;
        OWNED_FD dir = found.kind == FOUND_ENTRY ? dir_open(found.parent, found.item.name) : -1;
        OWNED_DIR_STREAM *stream = dir < 0 ? NULL : dir_stream(dir);
        if (!stream || dir_next(stream) ||
            (tree_lookup(writer->patch->store, &writer->patch->after, path, &kept, err) == 0 &&
             kept.entry.type == NODE_FOLDER) ||
            unlinkat(found.parent, found.item.name, AT_REMOVEDIR) < 0)
            break;
    }
    return 0;
}

static int remove_old(struct writer *writer, const struct apply_step *step, struct error *err)
{
    OWNED_FOUND_PATH found = {.parent = -1};
    if (step->wanted.type)
        return 0;
    if (step->action == APPLY_DELETE && find_unchanged(writer, step, &found, err) < 0)
        return -1;
    if (step->action == APPLY_DELETE && unlinkat(found.parent, found.item.name, 0) < 0)
        return error_errno(err, errno, "cannot delete it");
    return remove_empty_above(writer, step->path, err);
}

/* Removes a folder that has only folders beneath it. It fails, with errno set, at anything else. */
static int remove_folders(int parent, const char *name, unsigned depth)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    OWNED_FD dir = dir_open(parent, name);
    if (dir >= 0 && depth < DIR_MAX_DEPTH && dir_list(dir, &list, &(struct error){0}) == 0)
        for (size_t i = 0; i < list.count; i++)
            remove_folders(dir, list.names[i], depth + 1);
    return unlinkat(parent, name, AT_REMOVEDIR);
}

static int place(struct writer *writer, const struct apply_step *step, struct error *err)
{
    OWNED_FOUND_PATH staged = {.parent = -1};
    OWNED_FOUND_PATH found = {.parent = -1};
    if (!writes(step))
        return 0;
    if (user_folder_find(&writer->staging, step->path, false, &staged, NULL, err) < 0 ||
        find_unchanged(writer, step, &found, err) < 0)
        return -1;
    if (staged.kind != FOUND_ENTRY || staged.item.entry.type != step->wanted.type ||
        (step->wanted.type == NODE_FILE &&
         !digest_equal(&staged.item.entry.digest, &step->wanted.digest)))
        return changed_meanwhile(err);
    const char *name = found.item.name;
    bool is_folder = found.kind == FOUND_ENTRY && found.item.entry.type == NODE_FOLDER;
    if (is_folder && remove_folders(found.parent, name, 0) < 0)
        return changed_meanwhile(err);
    /* Only root can give a file away, and anyone else's new file is simply their own. */
    if (step->action != APPLY_ADD &&
        fchownat(staged.parent, name, found.status.st_uid, found.status.st_gid,
                 AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EPERM && errno != EINVAL)
        return error_errno(err, errno, "cannot write it");
    /* Some network file systems do not know the flag. */
    unsigned flags = step->action == APPLY_ADD ? RENAME_NOREPLACE : 0;
    if (renameat2(staged.parent, name, found.parent, name, flags) == 0 ||
        (errno == EINVAL && renameat(staged.parent, name, found.parent, name) == 0))
        return 0;
    return errno == EEXIST ? changed_meanwhile(err) : error_errno(err, errno, "cannot write it");
}

static int write_all(struct writer *writer, struct apply_plan *plan, struct error *err)
{
    /* The deletions come first, because a file may take the place of a folder, or the reverse. */
    static const struct {
        int (*perform)(struct writer *writer, const struct apply_step *step, struct error *err);
        bool changes_folder;
    } passes[] = {{stage, false}, {check_again, false}, {remove_old, true}, {place, true}};
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        BUFFER_EACH (const struct apply_step, step, &plan->steps)
            if (passes[i].perform(writer, step, err) < 0) {
                if (err->kind == ERROR_CONFLICT)
                    skipped_add(&plan->conflicts, step->path, err->message);
                plan->is_partial = passes[i].changes_folder;
                error_record_advice(
                    err, passes[i].changes_folder
                             ? "the change is partly applied, and the same command finishes it"
                             : "nothing was changed");
                return error_wrap(err, "%s", step->path);
            }
    return 0;
}

int apply_write(const struct patch *patch, struct user_folder *folder, struct apply_plan *plan,
                struct error *err)
{
    /* A process that was killed may have left its staging folder. */
    if (dir_remove(folder->top, PATCH_STAGING) < 0 || mkdirat(folder->top, PATCH_STAGING, 0700) < 0)
        return error_errno(err, errno, "cannot make " PATCH_STAGING " in the folder");
    struct writer writer = {
        .patch = patch, .folder = folder, .staging.top = dir_open(folder->top, PATCH_STAGING)};
    int result = writer.staging.top < 0 ? error_errno(err, errno, "cannot open " PATCH_STAGING)
                                        : write_all(&writer, plan, err);
    user_folder_free(&writer.staging);
    dir_remove(folder->top, PATCH_STAGING);
    return result;
}
