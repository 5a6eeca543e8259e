#include "base/io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

int sink_write(const struct sink *sink, const void *data, size_t size, struct error *err)
{
    return sink && sink->write && size > 0 ? sink->write(sink->context, data, size, err) : 0;
}

static int write_to_buffer(void *buffer, const void *data, size_t size, struct error *err)
{
    buffer_append(buffer, data, size);
    return buffer_check(buffer, err);
}

struct sink sink_to_buffer(struct buffer *buffer)
{
    return (struct sink){write_to_buffer, buffer};
}

static int write_to_fd(void *fd, const void *data, size_t size, struct error *err)
{
    return io_write(*(int *)fd, data, size) < 0 ? error_errno(err, errno, "cannot write") : 0;
}

struct sink sink_to_fd(int *fd)
{
    return (struct sink){write_to_fd, fd};
}

static bool worth_retrying(int fd, short events)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
}

ssize_t io_read(int fd, void *data, size_t size)
{
    for (;;) {
        ssize_t got = read(fd, data, size);
        if (got >= 0 || !worth_retrying(fd, POLLIN))
            return got;
    }
}

int io_write(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(fd, (const char *)data + done, size - done);
        if (put >= 0)
            done += (size_t)put;
        else if (!worth_retrying(fd, POLLOUT))
            return -1;
    }
    return 0;
}

bool io_await(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

bool io_is_ready(int fd)
{
    return io_await(fd, 0);
}

int io_cancelled(struct error *err)
{
    return error_set_code(err, ERROR_CONFLICT, ECANCELED, "it was cancelled before it started");
}

int io_drain(int fd, uint64_t limit, const struct sink *to, struct error *err)
{
    return io_drain_until(fd, -1, limit, to, err);
}

int io_write_until(int fd, int cancel_fd, const void *data, size_t size)
{
    struct pollfd events[] = {{.fd = fd, .events = POLLOUT}, {.fd = cancel_fd, .events = POLLIN}};
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EAGAIN && errno != EINTR)
            return -1;
        done += wrote > 0 ? (size_t)wrote : 0;
        if (wrote < 0 && poll(events, COUNT_OF(events), -1) > 0 && events[1].revents) {
            errno = ECANCELED;
            return -1;
        }
    }
    return 0;
}

int io_drain_until(int fd, int cancel_fd, uint64_t limit, const struct sink *to, struct error *err)
{
    char block[64 * 1024];
    struct pollfd events[] = {{.fd = fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    for (uint64_t total = 0;;) {
        if (cancel_fd >= 0 && poll(events, COUNT_OF(events), -1) > 0 && events[1].revents)
            return io_cancelled(err);
        ssize_t got = (cancel_fd >= 0 ? read : io_read)(fd, block, sizeof block);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (got <= 0)
            return got < 0 ? error_errno(err, errno, "cannot read") : 0;
        total += (uint64_t)got;
        if (total > limit)
            return error_set_code(err, ERROR_INVALID, EFBIG,
                                  "larger than the limit of %" PRIu64 " bytes", limit);
        if (sink_write(to, block, (size_t)got, err) < 0)
            return -1;
    }
}

int io_read_file(int dir, const char *name, size_t limit, struct buffer *to, struct error *err)
{
    OWNED_FD fd = openat(dir, name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "cannot read %s", name);
    struct sink sink = sink_to_buffer(to);
    return io_drain(fd, limit, &sink, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

int io_save_file(int dir, const char *name, const struct buffer *content, struct error *err)
{
    char temporary[NAME_MAX + 1];
    snprintf(temporary, sizeof temporary, "%s.new", name);
    if (buffer_check(content, err) < 0)
        return -1;
    unlinkat(dir, temporary, 0);
    OWNED_FD file = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || io_write(file, content->data, content->size) < 0 || fsync(file) < 0 ||
        renameat(dir, temporary, dir, name) < 0 || fsync(dir) < 0)
        return error_errno(err, errno, "cannot write %s", name);
    return 0;
}

int io_create_file(int dir, const char *name, mode_t mode)
{
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || fchmod(file, mode) < 0 ? -1 : fd_take(&file);
}

struct descriptor_path io_fd_path(int fd)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int io_read_setting(int dir, const char *name, char *text, size_t room)
{
    text[0] = '\0';
    OWNED_FD fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : io_read(fd, text, room - 1);
    if (got < 0)
        return -1;
    text[got] = '\0';
    return 0;
}

int io_write_setting(int dir, const char *name, const char *format, ...)
{
    char text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    OWNED_FD fd = openat(dir, name, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : io_write(fd, text, strlen(text));
}

uint64_t io_setting_field(const char *text, const char *key)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key))
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return 0;
}

int io_memory_file(const void *data, size_t size)
{
    OWNED_FD fd = memfd_create("outseal", MFD_CLOEXEC);
    if (fd < 0 || io_write(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return fd_take(&fd);
}

int io_memory_program(const char *name, const void *data, size_t size)
{
    OWNED_FD fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* Before Linux 6.3, every memfd was executable. */
        fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || io_write(fd, data, size) < 0 || fchmod(fd, 0555) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&fd);
}
