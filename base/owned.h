/* Variables that release their resource when they leave scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define OWNED(release) __attribute__((cleanup(release)))
#define OWNED_FD OWNED(fd_close) int
#define OWNED_MEMORY OWNED(memory_free)

/* Hands an owned pointer to someone else. */
#define TAKE(pointer) \
    ({ \
        __typeof__(pointer) taken = (pointer); \
        (pointer) = NULL; \
        taken; \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Keeps errno, so that a function may return -1 with errno set past its owned descriptors. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void memory_free(void *variable)
{
    free(*(void **)variable);
}
