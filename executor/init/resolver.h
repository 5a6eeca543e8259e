/* Answers the code's DNS queries inside the container. A granted name gets an address on the
 * loopback, and any other name does not exist. No query is ever passed on. */
#pragma once

#include "executor/init/protocol.h"

/* Returns the socket to poll, or -1 if the init cannot have the port. Names then do not resolve. */
int resolver_open(const struct init_spec *spec);
/* Answers one query, if any is waiting. */
void resolver_serve(int socket);
/* Copies the first names that were asked for and are not granted, with a space after each. */
void resolver_list_unresolved(char names[static INIT_UNRESOLVED_BYTES]);
