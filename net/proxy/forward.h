/* Forwards a plain HTTP request from the code in a container, either to a host that the run is
 * allowed to reach or through a gateway. A gateway is a local address that the proxy maps to one
 * allowed URL prefix, and for which it may add a credential. Each request is checked by itself,
 * whatever came before it on the same connection. */
#pragma once

#include "net/proxy/connector.h"

/* Returns 1 if the connection can take another request, 0 if it cannot, or -1. */
int forward_serve(struct connector *connector, struct error *err);
