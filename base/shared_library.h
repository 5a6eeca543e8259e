/* Loads a shared library when it is first needed, and fills a table with pointers to its functions.
 * Commands that do not use the library then do not spend time on loading it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

/* Define this in static storage, and set only the first four fields. In `files` and `functions`,
 * each name is followed by "\0". */
struct shared_library {
    const char *files;     /* The first of these files that loads is used. */
    const char *functions; /* These are the full names of the symbols. */
    void *table;           /* This struct starts with one pointer for each function, in order. */
    bool (*init)(void);    /* This is optional, and is called once the table is filled. */

    pthread_mutex_t mutex;
    bool loaded;
};

/* Loads the library unless it is loaded already. Any thread may call this. The error holds only the
 * reason, for the caller to put into its own message. A failure is not remembered, because it may
 * come from a lack of memory or descriptors. */
int shared_library_load(struct shared_library *library, struct error *err);
