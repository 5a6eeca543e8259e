/* Serves a CONNECT request to the network proxy, by relaying bytes between the code in a container
 * and one host that the run is allowed to reach. None of the code's bytes leave until they are
 * known either to be TLS for that host, or not to be TLS. */
#pragma once

#include "net/proxy/connector.h"

/* A host that the proxy decrypts is passed on to decrypted_accept, whose result this returns. For
 * any other host, the connection is of no further use afterwards. */
int tunnel_serve(struct connector *connector, struct error *err);
