/* A lock is one byte of one empty file, chosen by hashing its name, so locks leave no litter. */
#include "broker/lock.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "broker/cache.h"

enum {
    RETRY_MS = 10,
};

enum {
    STORE_BYTE,
    UPKEEP_BYTE,
    GATE_BYTE,
    FIRST_NAMED_BYTE,
};

static struct flock range_of(off_t byte, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static int take(const struct broker *broker, off_t byte, short type, const char *waiting,
                struct error *err)
{
    OWNED_FD cache = cache_open(broker, NULL, err);
    if (cache < 0)
        return -1;
    OWNED_FD file = openat(cache, "locks", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, errno, "cannot open %s/cache/locks", store_path(broker->store));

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

/* No channel is named like a run. */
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
    /* The kernel's own wait ends only for a signal. */
    int lock;
    while ((lock = take(broker, byte_of(channel), F_WRLCK, NULL, err)) < 0 &&
           err->kind == ERROR_CONFLICT)
        if (poll(&(struct pollfd){*cancel_fd, .events = POLLIN}, 1, RETRY_MS) > 0)
            return io_cancelled(err);
    return lock;
}

int lock_run(const struct broker *broker, const char *id, struct error *err)
{
    return take(broker, byte_of(id), F_WRLCK, NULL, err);
}

/* No channel's name has a colon. */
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

int lock_store(const struct broker *broker, struct error *err)
{
    return take(broker, STORE_BYTE, F_RDLCK, "waiting for the store", err);
}

int lock_upkeep(const struct broker *broker, struct error *err)
{
    return take(broker, UPKEEP_BYTE, F_WRLCK, "waiting for another prune or gc", err);
}

int lock_gate(const struct broker *broker, struct error *err)
{
    return take(broker, GATE_BYTE, F_WRLCK, "deleting", err);
}

bool lock_store_alone(int lock, bool alone)
{
    struct flock range = range_of(STORE_BYTE, alone ? F_WRLCK : F_RDLCK);
    return fcntl(lock, F_OFD_SETLK, &range) == 0;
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

int lock_pass_gate(int lock, struct error *err)
{
    if (is_free(lock, GATE_BYTE))
        return 0;
    struct flock range = range_of(GATE_BYTE, F_RDLCK);
    while (fcntl(lock, F_OFD_SETLKW, &range) < 0)
        if (errno != EINTR)
            return error_errno(err, errno, "cannot lock the store");
    range.l_type = F_UNLCK;
    return fcntl(lock, F_OFD_SETLK, &range) < 0 ? error_errno(err, errno, "cannot unlock the store")
                                                : 0;
}
