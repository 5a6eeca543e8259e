/* Decides whether an outgoing connection goes directly or through an upstream proxy, such as a
 * company's. That proxy is named by https_proxy, no_proxy and the related variables of Outseal's
 * own environment, which are read as curl reads them. */
#pragma once

#include "net/egress/host_match.h"

/* Appends the upstream proxy's URL, or nothing for a direct connection. Set `secure` for https and
 * for tunnels. */
void upstream_choose(const struct host *host, bool secure, struct buffer *url);
/* Returns whether a no_proxy list matches the host, by "*", a domain, an address or a range. */
bool upstream_is_bypassed(const char *list, const struct host *host);
