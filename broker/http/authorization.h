/* Who is asking, and whether they may: a token's holder, the socket's owner, or a run's worker. */
#pragma once

#include "broker/http/exchange.h"

/* Sets the caller, or the worker slot. The exchange need not have matched a route. */
int access_identify(struct exchange *exchange, struct error *err);
int access_check(const struct exchange *exchange, struct error *err);
