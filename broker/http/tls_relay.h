/* Encrypts and decrypts a tunnel, which is a connection that has been upgraded from HTTP and leads
 * to a session's port. libmicrohttpd can do this itself, but its version 0.9.75 then moves only
 * four bytes at a time. So the server uses the connection's GnuTLS session directly. */
#pragma once

#include "base/error.h"

/* Finds the functions of the GnuTLS that libmicrohttpd uses. Call this before tls_relay_run. */
int tls_relay_load(struct error *err);
/* Copies the tunnel's frames between `plain` and the TLS session on the non-blocking `socket`.
 * Returns when both directions have ended, when either side closes, or when `stop_fd` turns
 * readable. No other thread may use the session meanwhile. */
void tls_relay_run(void *session, int socket, int plain, int stop_fd);
