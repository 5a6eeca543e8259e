#include "broker/retention/content_holds.h"

#include <fcntl.h>
#include <stdio.h>

#include "broker/cache/eviction.h"
#include "broker/core/lock.h"

#define HOLDS_FOLDER "holds"

struct hold_record {
    uint8_t kind;
    struct digest digest;
};

static int open_folder(const struct broker *broker, struct error *err)
{
    int folder = dir_ensure(store_dir(broker->store), HOLDS_FOLDER, 0700);
    return folder >= 0
               ? folder
               : error_errno(err, errno, "cannot open %s/" HOLDS_FOLDER, store_path(broker->store));
}

int holds_open(const struct broker *broker, struct holds *holds, struct error *err)
{
    *holds = (struct holds){.broker = broker, .folder = -1, .file = -1};
    entry_new_id(&holds->name);
    if ((holds->live_lock = lock_run(broker, holds->name.id, err)) < 0 ||
        (holds->folder = open_folder(broker, err)) < 0)
        return -1;
    holds->file =
        openat(holds->folder, holds->name.id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (holds->file < 0)
        return error_errno(err, errno, "cannot write in %s/" HOLDS_FOLDER,
                           store_path(broker->store));
    return 0;
}

/* A record that is only partly written is never read, and the next record overwrites it. */
static int add_hold_record(void *context, enum hold kind, const struct digest *digest,
                           struct error *err)
{
    struct holds *holds = context;
    struct hold_record record = {.kind = (uint8_t)kind, .digest = *digest};
    cache_watch_room(holds->broker, &holds->room_countdown);
    ssize_t written = pwrite(holds->file, &record, sizeof record, holds->size);
    if (written != sizeof record)
        return error_errno(err, written < 0 ? errno : ENOSPC, "cannot write in %s/" HOLDS_FOLDER,
                           store_path(holds->broker->store));
    holds->size += written;
    return lock_await_deletion(holds->broker, holds->live_lock, err);
}

static int check_holds(void *context, struct error *err)
{
    const struct holds *holds = context;
    char path[sizeof HOLDS_FOLDER + sizeof holds->name.id];
    snprintf(path, sizeof path, HOLDS_FOLDER "/%s", holds->name.id);
    return lock_check(holds->broker, holds->live_lock, err) < 0
               ? -1
               : lock_check_file(holds->broker, holds->file, path, err);
}

struct store_guard holds_guard(struct holds *holds)
{
    return (struct store_guard){.hold = add_hold_record, .check = check_holds, .context = holds};
}

int holds_truncate(struct holds *holds, off_t size, struct error *err)
{
    if (ftruncate(holds->file, size) < 0)
        return error_errno(err, errno, "cannot write in %s/" HOLDS_FOLDER,
                           store_path(holds->broker->store));
    holds->size = size;
    return 0;
}

void holds_close(struct holds *holds)
{
    if (!holds->name.id[0])
        return;
    if (holds->file >= 0 && lock_upkeep_is_idle(holds->live_lock))
        unlinkat(holds->folder, holds->name.id, 0);
    fd_close(&holds->file);
    fd_close(&holds->folder);
    fd_close(&holds->live_lock);
    *holds = (struct holds){0};
}

void holds_remove_ended(const struct broker *broker)
{
    OWNED_FD folder = dir_open(store_dir(broker->store), HOLDS_FOLDER);
    OWNED_DIR_STREAM *stream = folder < 0 ? NULL : dir_stream(folder);
    for (const struct dirent *file; stream && (file = dir_next(stream));) {
        OWNED_FD ended = lock_run(broker, file->d_name, &(struct error){0});
        if (ended >= 0 && !lock_upkeep_is_idle(ended))
            return;
        if (ended >= 0)
            dir_remove(folder, file->d_name);
    }
}

void hold_reader_free(struct hold_reader *reader)
{
    dir_stream_close(&reader->folder);
    digest_set_free(&reader->names);
    buffer_free(&reader->offsets);
}

static off_t *find_offset(struct hold_reader *reader, const char *name, struct error *err)
{
    struct digest key = digest_of_text(name);
    ssize_t number =
        digest_set_find_or_add(&reader->names, &key, &reader->offsets, sizeof(off_t), err);
    return number < 0 ? NULL : (off_t *)reader->offsets.data + number;
}

static int read_holds(struct hold_reader *reader, int folder, const char *name, struct error *err)
{
    OWNED_FD file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read the holds of a writer");
    off_t *offset = find_offset(reader, name, err);
    while (offset) {
        struct hold_record holds[256];
        ssize_t size = pread(file, holds, sizeof holds, *offset);
        if (size < 0)
            return error_errno(err, errno, "cannot read the holds of a writer");
        size_t count = (size_t)size / sizeof *holds;
        for (size_t i = 0; i < count; i++)
            if (reachable_add_tolerant(reader->reach, holds[i].kind, &holds[i].digest, err) < 0)
                return -1;
        *offset += (off_t)(count * sizeof *holds);
        if (count < COUNT_OF(holds))
            return 0;
    }
    return -1;
}

/* Writers would not see a lock in a deleted lock file, and deleted holds cannot be read. */
static int check_reader(struct hold_reader *reader, int folder, struct error *err)
{
    if (!reader->folder && !(reader->folder = dir_stream(folder)))
        return error_errno(err, errno, "cannot read the holds of writers");
    if (lock_check(reader->broker, reader->lock, err) < 0)
        return -1;
    return lock_check_file(reader->broker, dirfd(reader->folder), HOLDS_FOLDER, err);
}

int hold_reader_catch_up(struct hold_reader *reader, struct error *err)
{
    OWNED_FD folder = open_folder(reader->broker, err);
    OWNED(dir_names_free) struct dir_names files = {0};
    if (folder < 0 || dir_list(folder, &files, err) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++) {
        /* The lock is tried before the file is read, because the writer may add a hold and end in
         * between. */
        OWNED_FD ended = lock_run(reader->broker, files.names[i], &(struct error){0});
        if (reader->reach && read_holds(reader, folder, files.names[i], err) < 0)
            return -1;
        if (ended >= 0)
            dir_remove(folder, files.names[i]);
    }
    return check_reader(reader, folder, err);
}
