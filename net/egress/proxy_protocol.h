/* Defines the file descriptors and the configuration with which Outseal starts its network proxy,
 * and the proxy's exit codes. The proxy is a separate program, embedded in the `outseal`
 * executable, through which all of a run's network traffic passes. */
#pragma once

#include <stdint.h>

#include "net/egress/url.h"

/* The proxy starts with these descriptors. It writes a download's body to stdout, and the reason
 * for a failure to stderr. */
enum {
    /* When it is ready, the proxy sends one string here: its authority's certificate in PEM, which
     * is empty if it decrypts no host. The proxy exits when this closes. */
    PROXY_FD_CONTROL = 3,
    PROXY_FD_CONFIG, /* This file holds a struct proxy_config, and then the egress rules. */
    PROXY_FD_JOURNAL,
    PROXY_FD_LISTENER, /* The container's connections arrive here. A download does not use it. */
    PROXY_FD_END,
};

/* These are the proxy's exit codes, apart from 0. */
enum {
    PROXY_FAILED = 3, /* The proxy could not do its job, but its journal is complete. */
    PROXY_BROKEN = 4, /* The journal could not be written. */
};

/* The proxy writes these words to stderr as soon as it fails to write its journal. It then keeps
 * running, and refuses every connection. */
#define PROXY_CANNOT_LOG "cannot write the network log"

struct proxy_config {
    uid_t id; /* This is the user to become, or -1. */
    bool downloads;
    struct url url;
    uint64_t timeout_ms;
};
