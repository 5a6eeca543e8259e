/* The files and listeners that a drill sets up on the host for its probes to aim at. They are in a
 * new folder of /tmp, in the store's cache and on the loopback, and lead nowhere. */
#pragma once

#include "broker/cache/workspace.h"
#include "broker/diagnose/drill_probes.h"

enum watch {
    WATCH_FILE,
    WATCH_SOCKET,
    WATCH_FIFO,
    WATCH_MOUNTED_FILE,
    WATCH_MOUNTED_SOCKET,
    WATCH_MOUNTED_FIFO,
    WATCH_ABSTRACT,
    WATCH_TCP,
    WATCH_UDP,
    WATCH_PROXY,
    WATCH_GATEWAY,
    WATCH_COUNT,
    UNWATCHED,
};

struct canaries {
    struct buffer arguments[ARGUMENT_COUNT]; /* all of them set, whether or not they are needed */
    struct buffer program;                   /* the path of the probes */

    int watches[WATCH_COUNT];
    int inheritable;
    void *segment;
    struct entry trial; /* its id names the folders in the cache and in /tmp */
    int alive;
    struct workspace workspace;
};

/* Takes zeroed canaries. canaries_remove follows, whatever the result. */
int canaries_set_up(struct canaries *canaries, const struct broker *broker, struct error *err);
void canaries_remove(struct canaries *canaries);
/* For any id that a dead broker left in the cache. */
void canaries_sweep(const char *id);
/* Whether anything was written or sent to this one. */
bool canaries_noticed(const struct canaries *canaries, enum watch watch);
