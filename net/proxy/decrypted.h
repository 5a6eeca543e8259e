/* Serves the hosts whose requests the proxy must read: those of --read-host, and those for which it
 * adds a secret. The proxy answers the code's TLS itself (authority.h), judges each request, and
 * makes a request of its own to the real server. */
#pragma once

#include "net/proxy/connector.h"

/* Answers a CONNECT to such a host. Returns 1 if requests for that host now follow on the client's
 * connection, 0 if none does, or -1. */
int decrypted_accept(struct connector *connector, const struct host *host, struct error *err);
/* Serves the client's present request. `absolute` is its URL, or NULL for a request that came
 * after decrypted_accept. Returns 1 if another request may follow, 0 if none can, or -1. */
int decrypted_serve(struct connector *connector, const struct url *absolute, struct error *err);
