/* Finds the process that holds a file lock, so that an error message can name it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Describes some of the locks on one file. They may have been taken with flock or with fcntl. */
struct lock_query {
    const char *name;
    bool include_shared; /* If this is false, only exclusive locks match. */
    bool one_byte;       /* Only locks that start at `byte` match. */
    off_t byte;
};

struct lock_holder {
    pid_t pid;
    bool stopped;
    /* This holds the program's name and its subcommand. Other arguments are left out, because they
     * may be secret. */
    char command[64];
};

/* Searches /proc, and so sees only the processes that this user may inspect. The file is never
 * opened, because closing it would release this process's own fcntl locks on it. */
bool lock_holder_find(int dir, const struct lock_query *query, struct lock_holder *holder);
