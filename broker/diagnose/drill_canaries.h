/* Sets up the canaries for a drill, which is a run that tests a container's isolation. Canaries are
 * harmless files and listeners on the host that the drill's probes try to reach from inside the
 * container. They are in a new folder of /tmp, in the store's cache and on the loopback, and
 * reaching one gives access to nothing else. */
#pragma once

#include <stdatomic.h>

#include "base/threads.h"
#include "broker/cache/workspace.h"
#include "broker/diagnose/drill_probes.h"

enum canary {
    CANARY_HOST_FILE,
    CANARY_HOST_SOCKET,
    CANARY_HOST_FIFO,
    CANARY_MOUNTED_FILE,
    CANARY_MOUNTED_SOCKET,
    CANARY_MOUNTED_FIFO,
    CANARY_ABSTRACT,
    CANARY_TCP_PORT,
    CANARY_UDP_PORT,
    CANARY_PROXY_PORT,
    CANARY_GATEWAY_PORT,
    CANARY_READ_ONLY_PORT,
    CANARY_SECRET_PORT,
    CANARY_COUNT,
    NO_CANARY,
};

struct canaries {
    /* the probe program's arguments, all of which are set here */
    struct buffer arguments[ARGUMENT_COUNT];
    struct buffer program; /* the path of the probe program */

    int fds[CANARY_COUNT];
    struct thread secret_server; /* answers on CANARY_SECRET_PORT */
    atomic_bool saw_secret;
    int inheritable;
    void *segment;
    struct entry_link trial; /* This random id names the folders in the cache and in /tmp. */
    int alive;
    struct workspace workspace;
};

/* Fills in a zeroed struct. Call canaries_remove afterwards, whatever the result. */
int canaries_set_up(struct canaries *canaries, const struct broker *broker, struct error *err);
void canaries_remove(struct canaries *canaries);
/* Returns whether anything was written or sent to this canary. The secret's port is meant to
 * get a request, so there only the secret's value counts. */
bool canaries_noticed(const struct canaries *canaries, enum canary canary);
