/* Provides macros that declare a variable whose resource, such as a descriptor or memory, is
 * released when the variable goes out of scope. They use the compiler's cleanup attribute. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define OWNED(release) __attribute__((cleanup(release)))
#define OWNED_FD OWNED(fd_close) int
#define OWNED_MEMORY OWNED(memory_free)

/* Yields an owned pointer and sets the variable to NULL, which transfers the ownership. */
#define TAKE(pointer) \
    ({ \
        __typeof__(pointer) taken = (pointer); \
        (pointer) = NULL; \
        taken; \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Preserves errno, so that a function with owned descriptors can return -1 with errno set. */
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
