/* CONNECT: bytes both ways between the code and one granted host. None of the code's bytes leave
 * until they are seen to be TLS for that host, or to be no TLS at all. */
#pragma once

#include "net/proxy/connector.h"

/* The connection is of no further use afterwards. */
int tunnel_serve(struct dial *dial, struct error *err);
