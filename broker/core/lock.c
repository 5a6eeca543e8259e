/* Each lock is one byte of a single empty file, chosen by hashing the lock's name. So locks leave
 * no files behind. */
#include "broker/core/lock.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/store/lock_wait.h"

#define LOCK_FILE "locks"

enum {
    RETRY_MS = 10,
};

enum {
    UPKEEP_BYTE,
    DELETION_BYTE,
    FIRST_NAMED_BYTE,
};

static struct flock range_of(off_t byte, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static int take(const struct broker *broker, off_t byte, short type, const char *waiting,
                struct error *err)
{
    OWNED_FD file = openat(store_dir(broker->store), LOCK_FILE,
                           O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, errno, "cannot open %s/" LOCK_FILE, store_path(broker->store));

    struct flock range = range_of(byte, type);
    if (fcntl(file, F_OFD_SETLK, &range) == 0)
        return fd_take(&file);
    if (errno == EAGAIN && !waiting)
        return error_set(err, ERROR_CONFLICT, "the run is live");
    broker_phase(broker, waiting);
    while (errno == EAGAIN || errno == EINTR)
        if (fcntl(file, F_OFD_SETLKW, &range) == 0)
            return fd_take(&file);
    return error_errno(err, errno, "cannot lock the store");
}

/* Channels and runs can share this function, because no channel is named like a run. */
static off_t byte_of(const char *name)
{
    struct digest digest = digest_of_text(name);
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    return (off_t)(number >> 2) + FIRST_NAMED_BYTE;
}

int lock_channel(const struct broker *broker, const char *channel, const int *cancel_fd,
                 struct error *err)
{
    if (!cancel_fd)
        return take(broker, byte_of(channel), F_WRLCK, "waiting for the channel", err);
    /* Only a signal can end a wait in the kernel, so a wait that can be cancelled has to poll. */
    int lock;
    while ((lock = take(broker, byte_of(channel), F_WRLCK, NULL, err)) < 0 &&
           err->kind == ERROR_CONFLICT)
        if (io_await(*cancel_fd, RETRY_MS))
            return io_cancelled(err);
    return lock;
}

bool lock_run_is_held(const struct broker *broker, const char *id)
{
    struct flock range = range_of(byte_of(id), F_RDLCK);
    OWNED_FD file = openat(store_dir(broker->store), LOCK_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return file >= 0 && fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

int lock_run(const struct broker *broker, const char *id, struct error *err)
{
    return take(broker, byte_of(id), F_WRLCK, NULL, err);
}

/* The colon keeps these names apart from the names of channels. */
static off_t byte_of_image(const char *use, const char *tree)
{
    char name[NAME_MAX + 16];
    snprintf(name, sizeof name, "%s:%s", use, tree);
    return byte_of(name);
}

int lock_image(const struct broker *broker, const char *tree, bool alone, struct error *err)
{
    return take(broker, byte_of_image("using", tree), alone ? F_WRLCK : F_RDLCK,
                alone ? NULL : "waiting for the image", err);
}

int lock_unpacking(const struct broker *broker, const char *tree, struct error *err)
{
    return take(broker, byte_of_image("unpacking", tree), F_WRLCK, "waiting for the image", err);
}

int lock_upkeep(const struct broker *broker, struct error *err)
{
    return take(broker, UPKEEP_BYTE, F_WRLCK, "waiting for another prune or gc", err);
}

int lock_upkeep_within_timeout(const struct broker *broker, struct error *err)
{
    static const struct lock_query upkeep = {
        .name = LOCK_FILE, .one_byte = true, .byte = UPKEEP_BYTE};
    struct lock_wait wait = {.store = broker->store, .lock = &upkeep};
    int lock;
    while ((lock = take(broker, UPKEEP_BYTE, F_WRLCK, NULL, err)) < 0 &&
           err->kind == ERROR_CONFLICT)
        if (lock_wait_pause(&wait, err) < 0)
            return -1;
    return lock;
}

int lock_deletion(const struct broker *broker, struct error *err)
{
    return take(broker, DELETION_BYTE, F_WRLCK, "deleting", err);
}

static bool is_free(int lock, off_t byte)
{
    struct flock range = range_of(byte, F_RDLCK);
    return fcntl(lock, F_OFD_GETLK, &range) == 0 && range.l_type == F_UNLCK;
}

bool lock_upkeep_is_idle(int lock)
{
    return is_free(lock, UPKEEP_BYTE);
}

int lock_await_deletion(const struct broker *broker, int lock, struct error *err)
{
    static const struct lock_query deletion = {
        .name = LOCK_FILE, .one_byte = true, .byte = DELETION_BYTE};
    struct lock_wait wait = {.store = broker->store, .lock = &deletion};
    while (!is_free(lock, DELETION_BYTE))
        if (lock_wait_pause(&wait, err) < 0)
            return -1;
    return 0;
}

int lock_check_file(const struct broker *broker, int file, const char *path, struct error *err)
{
    struct stat held;
    struct stat named;
    if (fstat(file, &held) == 0 && fstatat(store_dir(broker->store), path, &named, 0) == 0 &&
        dir_is_same_file(&held, &named))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "%s/%s was deleted or replaced while it was in use, so it is not safe to go "
                     "on; try again",
                     store_path(broker->store), path);
}

int lock_check(const struct broker *broker, int lock, struct error *err)
{
    return lock_check_file(broker, lock, LOCK_FILE, err);
}
