/* Answers the code's DNS queries inside the container. A name that the run may connect to gets an
 * address on the loopback, where the container's init (PID 1) accepts the connections. Any other
 * name does not exist, and is noted so that the user can be told. No query is ever passed on. */
#pragma once

#include "executor/init/protocol.h"

/* Returns the socket to poll, or -1 if the init cannot have the port. Names then do not resolve. */
int resolver_open(const struct init_spec *spec);
/* Answers one query, if any is waiting. */
void resolver_serve(int socket);
/* Copies the first names that were asked for and are not granted, with a space after each.
 * The next call lists only the names that are asked for after this one. */
void resolver_take_unresolved(char names[static INIT_UNRESOLVED_BYTES]);
