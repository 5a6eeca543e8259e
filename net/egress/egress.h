/* The broker's side of the network helper. The helper alone loads libcurl and reads what the code
 * or a server sends. It is given neither the store nor the key, and does not outlive the broker. */
#pragma once

#include "base/io.h"
#include "net/egress/rules.h"

/* Set the first four, and zero the rest. */
struct egress {
    const struct egress_rules *egress_rules;
    int journal;   /* open for appending */
    uid_t id;      /* whom a helper runs as, or -1 for the caller */
    int cancel_fd; /* ends a download; or -1 */

    pid_t helper;
    int control;
    int complaints;
    bool crashed; /* a helper ended without closing its records */
};

/* Starts the proxy and the gateways. egress_stop must follow, whatever the result. */
int egress_serve(struct egress *egress, int listener, struct error *err);
/* On return no helper is left, and so no connection. */
int egress_stop(struct egress *egress, struct error *err);

/* Past `limit` bytes it fails with the code EFBIG. */
int egress_download(struct egress *egress, const struct url *url, uint64_t timeout_ms,
                    uint64_t limit, const struct sink *to, struct error *err);
