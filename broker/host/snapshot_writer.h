/* Writes the files of a new snapshot, which is the folder that holds a container's filtered copy of
 * the host's /etc and /var (see host_snapshot.h). Each path is the absolute one that the container
 * sees. Missing folders are made, and every user may read what is written. This module also
 * checks whether a finished snapshot is still current. */
#pragma once

#include "broker/host/file_stamps.h"

/* Set `dir`, and zero the rest. */
struct snapshot_writer {
    int dir;                   /* the snapshot's folder, which the caller owns */
    struct file_stamps stamps; /* of the host's files that decided what the snapshot holds */
    struct buffer written;     /* a list of the paths, relative to `dir`, that need stamps */
};

void snapshot_writer_free(struct snapshot_writer *writer);

bool snapshot_writer_has(const struct snapshot_writer *writer, const char *path);
/* These three functions keep whatever is already at the path. */
int snapshot_writer_folder(struct snapshot_writer *writer, const char *path, struct error *err);
/* The file gets the mtime of `like`, and is executable if that is. `like` may be NULL. */
int snapshot_writer_file(struct snapshot_writer *writer, const char *path,
                         const struct buffer *content, const struct stat *like, struct error *err);
int snapshot_writer_link(struct snapshot_writer *writer, const char *path, const char *target,
                         struct error *err);

/* Saves the stamps of both the host's files and the snapshot's, which completes the snapshot. */
int snapshot_writer_finish(struct snapshot_writer *writer, struct error *err);
/* Returns whether the snapshot in `dir` has just the files that it was completed with, and the host
 * has not changed since. */
bool snapshot_writer_is_current(int dir);
