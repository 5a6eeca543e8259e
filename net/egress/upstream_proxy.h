/* The proxy that the broker's own environment names, read as curl reads it. */
#pragma once

#include "net/egress/host.h"

/* Appends its URL, or nothing to connect directly. `secure` is for https and for tunnels. */
void upstream_choose(const struct host *host, bool secure, struct buffer *url);
/* Whether a no_proxy list has the host: as "*", a domain, an address or a range. */
bool upstream_is_bypassed(const char *list, const struct host *host);
