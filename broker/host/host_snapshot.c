#include "broker/host/host_snapshot.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "broker/host/copy_public_files.h"
#include "broker/host/opt_programs.h"
#include "broker/host/public_file_rules.h"
#include "executor/setup/host_image.h"
#include "executor/setup/standard_mounts.h"

#define SHARED_PARENT "/var/tmp"
#define IN_WORKSPACE "host"
/* This file of a snapshot holds the list from opt_programs_find. */
#define PROGRAM_PARTS "/programs"

enum {
    KEY_DIGITS = 32,
    MAX_IDLE_SNAPSHOTS = 8,
    MAX_PARTS_BYTES = 1024 * 1024,
    BUILDER_WAIT_MS = 2000,
    BUILDER_POLL_MS = 10,
};

static int write_standard_files(struct snapshot_writer *writer, struct error *err)
{
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, STANDARD_USER_ID, STANDARD_USER_ID);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "/etc/%s", file.name);
        struct buffer text = {.data = file.text, .size = strlen(file.text)};
        if (snapshot_writer_file(writer, path, &text, NULL, err) < 0)
            return -1;
    }
    return 0;
}

/* Chromium refuses to start unless it can make namespaces for a sandbox of its own, which no code
 * in a container can. Debian's launcher reads extra flags from this folder. */
static int write_chromium_flags(struct snapshot_writer *writer, struct error *err)
{
    char text[] = "CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n";
    if (!snapshot_writer_has(writer, "/etc/chromium.d"))
        return 0;
    return snapshot_writer_file(writer, "/etc/chromium.d/outseal",
                                &(struct buffer){.data = text, .size = strlen(text)}, NULL, err);
}

/* A snapshot is read-only, so it must already have the mount points that lie within it. */
static int write_mount_points(struct snapshot_writer *writer, const struct buffer *mounts,
                              struct error *err)
{
    OWNED_BUFFER folders = {0};
    host_image_paths(&folders);
    BUFFER_EACH (const struct host_mount, mount, mounts) {
        if (mount->is_folder)
            buffer_append_item(&folders, mount->target);
        else if (host_image_takes_from_snapshot(mount->target) &&
                 snapshot_writer_file(writer, mount->target, &(struct buffer){0}, NULL, err) < 0)
            return -1;
    }
    for (const char *path = NULL; (path = buffer_next_item(&folders, path));)
        if (host_image_takes_from_snapshot(path) && snapshot_writer_folder(writer, path, err) < 0)
            return -1;
    return buffer_check(&folders, err);
}

/* Whatever is written first stays, so no link of the host takes the place of a mount point. */
static int build(int dir, const struct buffer *mounts, struct error *err)
{
    OWNED(snapshot_writer_free) struct snapshot_writer writer = {.dir = dir};
    OWNED_BUFFER parts = {0};
    if (fchmod(dir, 0711) < 0)
        return error_errno(err, errno, "cannot make a folder");
    if (write_standard_files(&writer, err) < 0 || write_mount_points(&writer, mounts, err) < 0 ||
        public_files_copy(&writer, &parts, err) < 0 ||
        snapshot_writer_file(&writer, PROGRAM_PARTS, &parts, NULL, err) < 0 ||
        write_chromium_flags(&writer, err) < 0 ||
        snapshot_writer_link(&writer, "/etc/mtab", "../proc/self/mounts", err) < 0)
        return -1;
    return snapshot_writer_finish(&writer, err);
}

/* A snapshot's name starts with its key, which stands for all that shapes the snapshot besides the
 * files that have stamps. The key includes the id of this boot, because a snapshot is never
 * synced. */
static int find_key(const struct buffer *mounts, struct digest_text *key, struct error *err)
{
    OWNED_BUFFER text = {0};
    char boot[64] = "";
    io_read_setting(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    buffer_printf(&text, OUTSEAL_VERSION " %s", boot);
    host_rules_describe(&text);
    host_image_paths(&text);
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, STANDARD_USER_ID, STANDARD_USER_ID);
        buffer_append_item(&text, file.name);
        buffer_append_item(&text, file.text);
    }
    BUFFER_EACH (const struct host_mount, mount, mounts)
        if (host_image_takes_from_snapshot(mount->target))
            buffer_printf(&text, "%d%s%c", mount->is_folder, mount->target, '\0');
    struct digest digest = digest_of(text.data, text.size);
    *key = digest_hex(&digest);
    key->text[KEY_DIGITS] = '\0';
    return buffer_check(&text, err);
}

/* Opens this user's folder of snapshots. Any user could have taken its name first. The user that a
 * root broker's containers run as must be able to pass through it. */
static int open_shared_folder(const char *path)
{
    struct stat status;
    if (stat(SHARED_PARENT, &status) < 0 || !(status.st_mode & S_IXOTH) ||
        (status.st_mode & S_IWOTH && !(status.st_mode & S_ISVTX)))
        return -1;
    OWNED_FD dir = dir_ensure(AT_FDCWD, path, 0700);
    if (dir < 0 || fstat(dir, &status) < 0 || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH) ||
        ((status.st_mode & ALLPERMS) != 0711 && fchmod(dir, 0711) < 0))
        return -1;
    return fd_take(&dir);
}

static int open_locked(int shared, const char *name, int how)
{
    OWNED_FD dir = dir_open(shared, name);
    return dir >= 0 && flock(dir, how | LOCK_NB) == 0 ? fd_take(&dir) : -1;
}

static bool find_current(struct host_snapshot *snapshot, int shared, const char *key)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(shared, &list, &(struct error){0}) < 0)
        return false;
    for (size_t i = 0; i < list.count; i++) {
        if (strncmp(list.names[i], key, KEY_DIGITS) != 0)
            continue;
        OWNED_FD dir = open_locked(shared, list.names[i], LOCK_SH);
        if (dir >= 0 && snapshot_writer_is_current(dir)) {
            buffer_printf(&snapshot->path, "/%s", list.names[i]);
            snapshot->lock = fd_take(&dir);
            return true;
        }
    }
    return false;
}

/* Removes the snapshots with this key, which are outdated, and all others if there are too many. A
 * snapshot that a run is using stays. */
static void remove_idle(int shared, const char *key)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(shared, &list, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < list.count; i++) {
        if (list.count < MAX_IDLE_SNAPSHOTS && strncmp(list.names[i], key, KEY_DIGITS) != 0)
            continue;
        OWNED_FD alone = open_locked(shared, list.names[i], LOCK_EX);
        if (alone >= 0)
            dir_remove(shared, list.names[i]);
    }
}

static bool add_snapshot(struct host_snapshot *snapshot, int shared, const char *key,
                         const struct buffer *mounts)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s-%08x%08x", key, randombytes_random(), randombytes_random());
    if (mkdirat(shared, name, 0700) < 0)
        return false;
    OWNED_FD dir = open_locked(shared, name, LOCK_SH);
    if (dir < 0 || build(dir, mounts, &(struct error){0}) < 0) {
        dir_remove(shared, name);
        return false;
    }
    buffer_printf(&snapshot->path, "/%s", name);
    snapshot->lock = fd_take(&dir);
    return true;
}

static bool open_shared(struct host_snapshot *snapshot, const char *key,
                        const struct buffer *mounts)
{
    buffer_printf(&snapshot->path, SHARED_PARENT "/outseal-host-%u", geteuid());
    OWNED_FD shared = snapshot->path.failed ? -1 : open_shared_folder(snapshot->path.data);
    if (shared < 0)
        return false;
    if (find_current(snapshot, shared, key))
        return true;
    /* Runs that start together take turns, so that only the first makes a snapshot. That only saves
     * work, so a process that is stuck is not waited for. */
    uint64_t deadline = clock_ms() + BUILDER_WAIT_MS;
    while (flock(shared, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && clock_ms() < deadline)
        clock_sleep_ms(BUILDER_POLL_MS);
    if (find_current(snapshot, shared, key))
        return true;
    remove_idle(shared, key);
    return add_snapshot(snapshot, shared, key, mounts);
}

static int build_in_workspace(struct host_snapshot *snapshot, const struct container_spec *spec,
                              struct error *err)
{
    buffer_truncate(&snapshot->path, 0);
    buffer_printf(&snapshot->path, "%s/" IN_WORKSPACE, spec->folder);
    if (buffer_check(&snapshot->path, err) < 0)
        return -1;
    snapshot->lock = dir_ensure(AT_FDCWD, snapshot->path.data, 0700);
    return snapshot->lock < 0 ? error_errno(err, errno, "cannot make %s", snapshot->path.data)
                              : build(snapshot->lock, &spec->mounts, err);
}

/* The programs come first, so that a granted mount inside a program's folder goes on top. */
static int list_mounts(struct host_snapshot *snapshot, const struct store *store,
                       const struct buffer *granted, struct error *err)
{
    OWNED_BUFFER parts = {0};
    if (io_read_file(snapshot->lock, &PROGRAM_PARTS[1], MAX_PARTS_BYTES, &parts, err) < 0)
        return -1;
    opt_programs_mount(&parts, store, &snapshot->mounts);
    buffer_append(&snapshot->mounts, granted->data, granted->size);
    return buffer_check(&snapshot->mounts, err);
}

int host_snapshot_open(struct host_snapshot *snapshot, const struct store *store,
                       struct container_spec *spec, struct error *err)
{
    struct digest_text key;
    if (find_key(&spec->mounts, &key, err) < 0 ||
        (!open_shared(snapshot, key.text, &spec->mounts) &&
         build_in_workspace(snapshot, spec, err) < 0) ||
        buffer_check(&snapshot->path, err) < 0 ||
        list_mounts(snapshot, store, &spec->mounts, err) < 0)
        return error_wrap(err, "preparing the host's /etc and /var");
    spec->host_snapshot = snapshot->path.data;
    spec->mounts = snapshot->mounts;
    return 0;
}

void host_snapshot_close(struct host_snapshot *snapshot)
{
    buffer_free(&snapshot->path);
    buffer_free(&snapshot->mounts);
    fd_close(&snapshot->lock);
}
