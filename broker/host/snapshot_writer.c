#include "broker/host/snapshot_writer.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "base/os/dir.h"

#define STAMPS "stamps"

void snapshot_writer_free(struct snapshot_writer *writer)
{
    file_stamps_free(&writer->stamps);
    buffer_free(&writer->written);
}

bool snapshot_writer_has(const struct snapshot_writer *writer, const char *path)
{
    return fstatat(writer->dir, path + 1, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

static int cannot_write(const char *path, struct error *err)
{
    return error_errno(err, errno, "cannot copy %s", path);
}

/* Opens the folder that is to hold `path`. No link is followed, because a link in the snapshot
 * would lead to the host's own files. */
static int open_parent(struct snapshot_writer *writer, const char *path)
{
    char relative[PATH_MAX];
    snprintf(relative, sizeof relative, "%s", path + 1);
    OWNED_FD dir = fcntl(writer->dir, F_DUPFD_CLOEXEC, 0);
    for (char *name = relative, *slash; dir >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        OWNED_FD parent = fd_take(&dir);
        dir = dir_open(parent, name);
        if (dir < 0 && errno == ENOENT) {
            dir = dir_ensure(parent, name, 0700);
            if (dir < 0 || fchmod(dir, 0755) < 0)
                return -1;
            buffer_append_item(&writer->written, relative);
        }
        *slash = '/';
    }
    return fd_take(&dir);
}

int snapshot_writer_folder(struct snapshot_writer *writer, const char *path, struct error *err)
{
    char inside[PATH_MAX + 1];
    snprintf(inside, sizeof inside, "%s/", path);
    OWNED_FD folder = open_parent(writer, inside);
    return folder < 0 ? cannot_write(path, err) : 0;
}

int snapshot_writer_file(struct snapshot_writer *writer, const char *path,
                         const struct buffer *content, const struct stat *like, struct error *err)
{
    OWNED_FD parent = open_parent(writer, path);
    if (parent < 0)
        return cannot_write(path, err);
    OWNED_FD file =
        openat(parent, strrchr(path, '/') + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 && errno == EEXIST)
        return 0;
    if (file < 0 || io_write(file, content->data, content->size) < 0 ||
        fchmod(file, like && like->st_mode & S_IXOTH ? 0755 : 0644) < 0 ||
        (like && futimens(file, (struct timespec[]){like->st_mtim, like->st_mtim}) < 0))
        return cannot_write(path, err);
    if (!strchr(path + 1, '/'))
        buffer_append_item(&writer->written, path + 1);
    return 0;
}

int snapshot_writer_link(struct snapshot_writer *writer, const char *path, const char *target,
                         struct error *err)
{
    OWNED_FD parent = open_parent(writer, path);
    if (parent < 0 || (symlinkat(target, parent, strrchr(path, '/') + 1) < 0 && errno != EEXIST))
        return cannot_write(path, err);
    return 0;
}

/* Only the snapshot's folders and the files at its top have stamps. A cleaner of /var/tmp that
 * removes a file changes the file's folder. Only this user can edit a file, and could edit the
 * stamps too. */
int snapshot_writer_finish(struct snapshot_writer *writer, struct error *err)
{
    if (buffer_check(&writer->written, err) < 0)
        return -1;
    for (const char *path = NULL; (path = buffer_next_item(&writer->written, path));)
        if (!file_stamps_add(&writer->stamps, writer->dir, path, NULL))
            return cannot_write(path, err);
    /* A snapshot that lacks /opt or /usr must not gain one unnoticed. */
    file_stamps_add(&writer->stamps, writer->dir, "opt", NULL);
    file_stamps_add(&writer->stamps, writer->dir, "usr", NULL);
    return file_stamps_save(&writer->stamps, writer->dir, STAMPS, err);
}

bool snapshot_writer_is_current(int dir)
{
    return file_stamps_match(dir, STAMPS);
}
