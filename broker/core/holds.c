#include "broker/core/holds.h"

#include <fcntl.h>
#include <stdio.h>

#include "broker/cache/eviction.h"
#include "broker/core/lock.h"

#define PINS_FOLDER "pins"

struct pin {
    uint8_t kind;
    struct digest digest;
};

static int open_folder(const struct broker *broker, struct error *err)
{
    int folder = dir_ensure(store_dir(broker->store), PINS_FOLDER, 0700);
    return folder >= 0
               ? folder
               : error_errno(err, errno, "cannot open %s/" PINS_FOLDER, store_path(broker->store));
}

int pins_open(const struct broker *broker, struct pins *pins, struct error *err)
{
    *pins = (struct pins){.broker = broker, .folder = -1, .file = -1};
    entry_new_id(&pins->name);
    if ((pins->alive = lock_run(broker, pins->name.id, err)) < 0 ||
        (pins->folder = open_folder(broker, err)) < 0)
        return -1;
    pins->file = openat(pins->folder, pins->name.id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (pins->file < 0)
        return error_errno(err, errno, "cannot write in %s/" PINS_FOLDER,
                           store_path(broker->store));
    return 0;
}

/* A pin that is cut short is never read, and the next is written over it. */
static int add_pin(void *context, enum hold kind, const struct digest *digest, struct error *err)
{
    struct pins *pins = context;
    struct pin pin = {(uint8_t)kind, *digest};
    cache_watch_room(pins->broker, &pins->room_countdown);
    ssize_t written = pwrite(pins->file, &pin, sizeof pin, pins->size);
    if (written != sizeof pin)
        return error_errno(err, written < 0 ? errno : ENOSPC, "cannot write in %s/" PINS_FOLDER,
                           store_path(pins->broker->store));
    pins->size += written;
    return lock_pass_gate(pins->broker, pins->alive, err);
}

static int check_pins(void *context, struct error *err)
{
    const struct pins *pins = context;
    char path[sizeof PINS_FOLDER + sizeof pins->name.id];
    snprintf(path, sizeof path, PINS_FOLDER "/%s", pins->name.id);
    return lock_check(pins->broker, pins->alive, err) < 0
               ? -1
               : lock_check_file(pins->broker, pins->file, path, err);
}

struct store_guard pins_guard(struct pins *pins)
{
    return (struct store_guard){.hold = add_pin, .check = check_pins, .context = pins};
}

int pins_truncate(struct pins *pins, off_t size, struct error *err)
{
    if (ftruncate(pins->file, size) < 0)
        return error_errno(err, errno, "cannot write in %s/" PINS_FOLDER,
                           store_path(pins->broker->store));
    pins->size = size;
    return 0;
}

void pins_close(struct pins *pins)
{
    if (!pins->name.id[0])
        return;
    if (pins->file >= 0 && lock_upkeep_is_idle(pins->alive))
        unlinkat(pins->folder, pins->name.id, 0);
    fd_close(&pins->file);
    fd_close(&pins->folder);
    fd_close(&pins->alive);
    *pins = (struct pins){0};
}

void pins_tidy(const struct broker *broker)
{
    OWNED_FD folder = dir_open(store_dir(broker->store), PINS_FOLDER);
    OWNED_STREAM *stream = folder < 0 ? NULL : dir_stream(folder);
    for (const struct dirent *file; stream && (file = dir_next(stream));) {
        OWNED_FD ended = lock_run(broker, file->d_name, &(struct error){0});
        if (ended >= 0 && !lock_upkeep_is_idle(ended))
            return;
        if (ended >= 0)
            dir_remove(folder, file->d_name);
    }
}

void pin_reader_free(struct pin_reader *reader)
{
    dir_stream_close(&reader->folder);
    digest_set_free(&reader->names);
    buffer_free(&reader->offsets);
}

static off_t *find_offset(struct pin_reader *reader, const char *name, struct error *err)
{
    struct digest key = digest_of_text(name);
    ssize_t number = digest_set_place(&reader->names, &key, &reader->offsets, sizeof(off_t), err);
    return number < 0 ? NULL : (off_t *)reader->offsets.data + number;
}

static int read_pins(struct pin_reader *reader, int folder, const char *name, struct error *err)
{
    OWNED_FD file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read the pins of a writer");
    off_t *offset = find_offset(reader, name, err);
    while (offset) {
        struct pin pins[256];
        ssize_t size = pread(file, pins, sizeof pins, *offset);
        if (size < 0)
            return error_errno(err, errno, "cannot read the pins of a writer");
        size_t count = (size_t)size / sizeof *pins;
        for (size_t i = 0; i < count; i++)
            if (reach_add_remains(reader->reach, pins[i].kind, &pins[i].digest, err) < 0)
                return -1;
        *offset += (off_t)(count * sizeof *pins);
        if (count < COUNT_OF(pins))
            return 0;
    }
    return -1;
}

/* Writers would not stop at a gate in a deleted lock file, and deleted pins cannot be read. */
static int check_reader(struct pin_reader *reader, int folder, struct error *err)
{
    if (!reader->folder && !(reader->folder = dir_stream(folder)))
        return error_errno(err, errno, "cannot read the pins of writers");
    if (lock_check(reader->broker, reader->lock, err) < 0)
        return -1;
    return lock_check_file(reader->broker, dirfd(reader->folder), PINS_FOLDER, err);
}

int pin_reader_catch_up(struct pin_reader *reader, struct error *err)
{
    OWNED_FD folder = open_folder(reader->broker, err);
    OWNED(dir_names_free) struct dir_names files = {0};
    if (folder < 0 || dir_list(folder, &files, err) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++) {
        /* Asked first, since a writer may add a pin and end between the two. */
        OWNED_FD ended = lock_run(reader->broker, files.names[i], &(struct error){0});
        if (reader->reach && read_pins(reader, folder, files.names[i], err) < 0)
            return -1;
        if (ended >= 0)
            dir_remove(folder, files.names[i]);
    }
    return check_reader(reader, folder, err);
}
