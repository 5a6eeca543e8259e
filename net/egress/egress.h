/* Starts and stops the proxy, the separate program in net/proxy through which all of a run's
 * network traffic passes. A proxy either serves a container, or downloads one input that was named
 * by URL. Only the proxy parses what the sandboxed code or a server sends. It is given neither the
 * store nor the signing key, and does not outlive the process that started it. Messages for users
 * call it the network helper. */
#pragma once

#include "base/io.h"
#include "net/egress/rules.h"

/* Set the first four fields, and zero the rest. */
struct egress {
    const struct egress_rules *egress_rules;
    int journal;   /* This file is open for appending. See journal.h. */
    uid_t id;      /* The proxy runs as this user, or as the caller if this is -1. */
    int cancel_fd; /* A download stops when this becomes readable. It may be -1. */

    pid_t pid;
    int control;
    int error_file;
    bool crashed; /* A proxy ended without completing its journal. */
};

/* Starts a proxy that serves `listener`. egress_stop must follow, whatever the result. */
int egress_serve(struct egress *egress, int listener, struct error *err);
/* Waits until that proxy is ready, and appends the certificate of its authority if it has one. Does
 * nothing if no proxy was started. */
int egress_await_ready(struct egress *egress, struct buffer *authority, struct error *err);
/* Fails if the proxy has died, or has failed to write its journal, since egress_serve. */
int egress_check(const struct egress *egress, struct error *err);
/* On return, the proxy has exited and so all its connections are closed. */
int egress_stop(struct egress *egress, struct error *err);

/* Starts a proxy that downloads one URL. Beyond `limit` bytes this fails with the code EFBIG. */
int egress_download(struct egress *egress, const struct url *url, uint64_t timeout_ms,
                    uint64_t limit, const struct sink *to, struct error *err);
