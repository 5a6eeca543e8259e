/* A plain HTTP request from the code: to a granted host, or through a gateway. Each request is
 * judged by itself, whatever came before it on its connection. */
#pragma once

#include "net/proxy/connector.h"

/* Returns 1 if the connection can take another request, and 0 if it cannot. */
int forward_serve(struct dial *dial, struct error *err);
