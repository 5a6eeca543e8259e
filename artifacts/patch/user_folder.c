#include "artifacts/patch/user_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "artifacts/git/repository.h"
#include "artifacts/patch/text_merge.h"
#include "artifacts/store/store_detect.h"
#include "base/os/dir.h"

void user_folder_free(struct user_folder *folder)
{
    fd_close(&folder->top);
    digest_set_free(&folder->names);
}

void found_path_free(struct found_path *found)
{
    fd_close(&found->parent);
}

/* The kernel's headers do not have the number of its driver for NTFS. */
#define NTFS3_MAGIC 0x7366746e

bool user_folder_may_lack_modes(const struct user_folder *folder)
{
    static const uint32_t types[] = {MSDOS_SUPER_MAGIC, EXFAT_SUPER_MAGIC, NTFS3_MAGIC,
                                     FUSE_SUPER_MAGIC,  V9FS_MAGIC,        CIFS_SUPER_MAGIC,
                                     SMB2_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(folder->top, &system) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

enum found_kind user_folder_judge(const struct store *own, int dir)
{
    return store_detect(own, dir)    ? FOUND_STORE
           : gitrepo_is_git_dir(dir) ? FOUND_GIT_DIR
                                     : FOUND_ENTRY;
}

static struct digest key_of(const struct digest *folder, const char *name)
{
    struct digest own = digest_of_text(name);
    return digest_pair(folder, &own);
}

/* A file system that ignores case also finds "README" when it is asked for "readme". Returns 1 if
 * the folder's listing has exactly this name. A folder is listed again only if the name is missing,
 * since it may be new. */
static int has_exact_name(struct user_folder *folder, int dir, const char *path, size_t dir_size,
                          const char *name, struct error *err)
{
    struct digest dir_key = digest_of(path, dir_size);
    struct digest key = key_of(&dir_key, name);
    if (digest_set_has(&folder->names, &key))
        return 1;
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(dir, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++) {
        struct digest listed = key_of(&dir_key, list.names[i]);
        if (digest_set_add(&folder->names, &listed, err) < 0)
            return -1;
    }
    return digest_set_has(&folder->names, &key);
}

static int read_file(struct user_folder *folder, struct found_path *found, struct buffer *content,
                     struct error *err)
{
    struct tree_entry *entry = &found->item.entry;
    struct store_files own_files = store_files_of(folder->own);
    found->kind = FOUND_STORE;
    if (store_files_include(&own_files, &found->status))
        return 0;
    OWNED_FD file = openat(found->parent, entry->name,
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &found->status) < 0)
        return error_errno(err, errno, "cannot read it");
    found->kind = S_ISREG(found->status.st_mode) ? FOUND_ENTRY : FOUND_SPECIAL;
    if (found->kind == FOUND_SPECIAL)
        return 0;
    entry->type = NODE_FILE;
    entry->mode = found->status.st_mode & MODE_BITS;
    entry->size = (uint64_t)found->status.st_size;
    if (!content || entry->size > TEXT_MAX_BYTES)
        return digest_of_file(file, &entry->digest, err);
    struct sink sink = sink_to_buffer(content);
    if (io_drain(file, TEXT_MAX_BYTES, &sink, err) < 0)
        return -1;
    entry->size = content->size;
    entry->digest = digest_of(buffer_text(content), content->size);
    return 0;
}

static int describe(struct user_folder *folder, struct found_path *found, struct buffer *content,
                    struct error *err)
{
    struct tree_item *item = &found->item;
    mode_t mode = found->status.st_mode;
    if (S_ISREG(mode))
        return read_file(folder, found, content, err);
    found->kind = S_ISDIR(mode) || S_ISLNK(mode) ? FOUND_ENTRY : FOUND_SPECIAL;
    item->entry.type = S_ISLNK(mode) ? NODE_LINK : NODE_FOLDER;
    ssize_t size =
        S_ISLNK(mode) ? readlinkat(found->parent, item->name, item->target, sizeof item->target - 1)
                      : 0;
    if (size < 0)
        return error_errno(err, errno, "cannot read it");
    item->target[size] = '\0';
    return 0;
}

/* Looks at the name in `found`, which begins at `start` in the path. */
static int look_up(struct user_folder *folder, const char *path, size_t start, bool makes_folder,
                   struct found_path *found, struct error *err)
{
    const char *name = found->item.name;
    struct stat above;
    found->kind = FOUND_NOTHING;
    bool is_new = makes_folder && mkdirat(found->parent, name, 0777) == 0;
    if (makes_folder && !is_new && errno != EEXIST)
        return error_errno(err, errno, "cannot make its folder");
    if (fstatat(found->parent, name, &found->status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read it");
    struct digest dir_key = digest_of(path, start);
    struct digest key = key_of(&dir_key, name);
    int is_exact = is_new && digest_set_add(&folder->names, &key, err) < 0
                       ? -1
                       : has_exact_name(folder, found->parent, path, start, name, err);
    bool is_mount = S_ISDIR(found->status.st_mode) && fstat(found->parent, &above) == 0 &&
                    above.st_dev != found->status.st_dev;
    found->kind = !is_exact ? FOUND_OTHER_CASE : is_mount ? FOUND_OTHER_MOUNT : FOUND_ENTRY;
    return is_exact < 0 ? -1 : 0;
}

int user_folder_find(struct user_folder *folder, const char *path, bool makes_folders,
                     struct found_path *found, struct buffer *content, struct error *err)
{
    struct tree_item *item = &found->item;
    item->entry = (struct tree_entry){.name = item->name, .target = item->target};
    if ((found->parent = dir_open(folder->top, ".")) < 0)
        return error_errno(err, errno, "cannot open the folder");
    for (size_t start = 0;; start = found->size + 1) {
        found->size = start + strcspn(path + start, "/");
        bool is_last = !path[found->size];
        snprintf(item->name, sizeof item->name, "%.*s", (int)(found->size - start), path + start);
        if (look_up(folder, path, start, makes_folders && !is_last, found, err) < 0)
            return -1;
        if (is_last)
            return found->kind == FOUND_ENTRY ? describe(folder, found, content, err) : 0;
        OWNED_FD parent = fd_take(&found->parent);
        if (found->kind == FOUND_ENTRY && !S_ISDIR(found->status.st_mode))
            found->kind = FOUND_NO_FOLDER;
        if (found->kind != FOUND_ENTRY)
            return 0;
        if ((found->parent = dir_open(parent, item->name)) < 0)
            return error_errno(err, errno, "cannot open its folder");
        if ((found->kind = user_folder_judge(folder->own, found->parent)) != FOUND_ENTRY)
            return 0;
    }
}
