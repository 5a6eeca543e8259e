/* Whole reads and writes over descriptors, and the sink that streams are poured into. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

struct sink {
    int (*write)(void *context, const void *data, size_t size, struct error *err);
    void *context;
};

/* A NULL or zeroed sink discards. */
int sink_write(const struct sink *sink, const void *data, size_t size, struct error *err);
struct sink sink_to_buffer(struct buffer *buffer);
struct sink sink_to_fd(int *fd);

/* These two wait out signals and non-blocking descriptors, and fail with errno set. */
ssize_t io_read(int fd, void *data, size_t size);
int io_write(int fd, const void *data, size_t size);

bool io_is_ready(int fd); /* to be read, now. -1 never is */

/* Pours `fd` into `to` until its end. Past `limit` bytes it fails with the code EFBIG. */
int io_drain(int fd, uint64_t limit, const struct sink *to, struct error *err);
/* The same, but once `cancel_fd` is readable it fails with the code ECANCELED. */
int io_drain_until(int fd, int cancel_fd, uint64_t limit, const struct sink *to, struct error *err);
int io_cancelled(struct error *err); /* fails so */
int io_read_file(int dir, const char *name, size_t limit, struct buffer *to, struct error *err);
/* Replaces a private file, whole or not at all. Durable on return. */
int io_save_file(int dir, const char *name, const struct buffer *content, struct error *err);

/* For the small files of /proc and /sys. Both fail with errno set. */
int io_read_setting(int dir, const char *name, char *text, size_t room);
int io_write_setting(int dir, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* The number after `key` at the start of a line of such a file, or 0. */
uint64_t io_setting_field(const char *text, const char *key);

/* A descriptor that reads `data` from memory, or -1 with errno set. */
int io_memory_file(const void *data, size_t size);
/* The same, to be executed and never changed. A host that forbids that gives EACCES. */
int io_memory_program(const char *name, const void *data, size_t size);
