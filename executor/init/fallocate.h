/* Carries out a call of fallocate in the container's init (PID 1), on behalf of the command.
 *
 * One such call can fill a whole disk before the periodic check of disk usage notices. So the init
 * first asks the supervisor, which is the part of the broker that watches the container from
 * outside, to approve the space. The init makes the call itself, instead of letting the command go
 * ahead, so that each call has ended before the supervisor is asked about the next. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct allocation {
    int file; /* the init's own descriptor for the command's file */
    off_t offset;
    off_t length;
    uint64_t growth; /* the most space that the call can add to the file */
    bool in_memory;  /* The file is a memfd, and so takes memory instead of disk space. */
};

/* Checks the arguments of a call by a `thread` of `process`, and opens the file. Returns 0, or the
 * errno with which the call fails. */
int fallocate_open(struct allocation *allocation, pid_t process, pid_t thread, int fd, off_t offset,
                   off_t length);
/* Allocates the space if it was `granted`, and closes the file. Returns 0 or an errno. */
int fallocate_finish(struct allocation *allocation, bool granted);
