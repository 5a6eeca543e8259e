/* Reads, writes and waits on file descriptors, handling short transfers and interruptions. It also
 * reads and saves small files whole, including those of /proc and /sys, and makes files in memory.
 * Streams are written to a sink, a callback that receives bytes piece by piece. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

struct sink {
    int (*write)(void *context, const void *data, size_t size, struct error *err);
    void *context;
};

/* A sink that is NULL or zeroed discards the data. */
int sink_write(const struct sink *sink, const void *data, size_t size, struct error *err);
struct sink sink_to_buffer(struct buffer *buffer);
struct sink sink_to_fd(int *fd);

/* io_read and io_write retry after a signal, and wait on a non-blocking descriptor. On failure they
 * return -1 with errno set. */
ssize_t io_read(int fd, void *data, size_t size);
int io_write(int fd, const void *data, size_t size);
/* Works like io_write on a non-blocking descriptor, but fails with ECANCELED if it would have to
 * wait while `cancel_fd` is readable. */
int io_write_until(int fd, int cancel_fd, const void *data, size_t size);

/* Waits until `fd` is readable, for ever if `timeout_ms` is -1. A signal ends the wait early. */
bool io_await(int fd, int timeout_ms);
/* Returns whether `fd` can be read without waiting. A descriptor of -1 is never ready. */
bool io_is_ready(int fd);

/* Copies `fd` to the sink until end of file. Beyond `limit` bytes it fails with the code EFBIG. */
int io_drain(int fd, uint64_t limit, const struct sink *to, struct error *err);
/* Works like io_drain, but fails with the code ECANCELED once `cancel_fd` is readable. */
int io_drain_until(int fd, int cancel_fd, uint64_t limit, const struct sink *to, struct error *err);
/* Records an error with the code ECANCELED, and returns -1. */
int io_cancelled(struct error *err);
int io_read_file(int dir, const char *name, size_t limit, struct buffer *to, struct error *err);
/* Atomically and durably replaces a file that only its owner may read. */
int io_save_file(int dir, const char *name, const struct buffer *content, struct error *err);
/* Creates a new file for writing, with exactly this mode whatever the umask is. Returns the
 * descriptor, or -1 with errno set. */
int io_create_file(int dir, const char *name, mode_t mode);

/* A path under /proc that leads to the same file as a descriptor, for a call that takes a path. */
struct descriptor_path {
    char text[32];
};

struct descriptor_path io_fd_path(int fd);

/* A setting is one of the small files in /proc and /sys. Both functions fail with errno set. */
int io_read_setting(int dir, const char *name, char *text, size_t room);
int io_write_setting(int dir, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* Returns the number that follows `key` at the start of a line in `text`, or 0. */
uint64_t io_setting_field(const char *text, const char *key);

/* Returns an in-memory file that holds `data`, or -1 with errno set. */
int io_memory_file(const void *data, size_t size);
/* Returns an in-memory file that is executable and cannot be changed. On a host that forbids such
 * files, it fails with EACCES. */
int io_memory_program(const char *name, const void *data, size_t size);
