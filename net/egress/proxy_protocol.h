/* What passes between the broker and the network helper, a program that is built into it. */
#pragma once

#include <stdint.h>

#include "net/egress/url.h"

/* The descriptors that the helper starts with. Its stdout is a download's body, and its stderr
 * says why it failed. */
enum {
    HELPER_FD_CONTROL = 3, /* it sends one byte when it is ready, and ends when this closes */
    HELPER_FD_ORDER,       /* a struct helper_order, and then the egress rules */
    HELPER_FD_JOURNAL,
    HELPER_FD_LISTENER, /* where the container's connections arrive, unless it is to download */
    HELPER_FD_END,
};

/* Its exit codes, other than 0. */
enum {
    HELPER_FAILED = 3, /* it could not do as it was told, and its journal is in order */
    HELPER_BROKEN = 4,
};

struct helper_order {
    uid_t id; /* the user to become, or -1 */
    bool downloads;
    struct url url;
    uint64_t timeout_ms;
};
