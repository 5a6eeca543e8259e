/* Writes the files of a new view, which is the folder that holds a container's filtered copy of the
 * host's /etc and /var (see host_snapshot.h). Each path is the absolute one that the container
 * sees. Missing folders are made, and every user may read what is written. */
#pragma once

#include "broker/host/file_stamps.h"

/* Set `dir`, and zero the rest. */
struct view_writer {
    int dir;                   /* the view's folder, which the caller owns */
    struct file_stamps stamps; /* of the host's files that decided what the view holds */
    struct buffer written;     /* a list of the paths, relative to `dir`, that need stamps */
};

void view_writer_free(struct view_writer *writer);

bool view_writer_has(const struct view_writer *writer, const char *path);
/* These three functions keep whatever is already at the path. */
int view_writer_folder(struct view_writer *writer, const char *path, struct error *err);
/* The file gets the mtime of `like`, and is executable if that is. `like` may be NULL. */
int view_writer_file(struct view_writer *writer, const char *path, const struct buffer *content,
                     const struct stat *like, struct error *err);
int view_writer_link(struct view_writer *writer, const char *path, const char *target,
                     struct error *err);

/* Saves the stamps of both the host's files and the view's, which completes the view. */
int view_writer_finish(struct view_writer *writer, struct error *err);
/* Returns whether the view in `dir` has just the files that it was completed with, and the host
 * has not changed since. */
bool view_writer_is_current(int dir);
