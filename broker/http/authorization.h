/* Identifies who sent an HTTP request, and checks that they may use its route. The sender is the
 * holder of a token, the owner of the Unix socket, or the pod that carries out a run in a cluster.
 * Which stored data a token may see is enforced by broker/core/caller_scope.h. */
#pragma once

#include "broker/http/exchange.h"

/* Sets the exchange's caller or its worker slot. The exchange need not have matched a route. */
int authorization_identify(struct exchange *exchange, struct error *err);
int authorization_check(const struct exchange *exchange, struct error *err);
