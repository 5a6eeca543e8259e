/* Starts and stops libmicrohttpd, the HTTP server library, and passes each request from its
 * callbacks to exchange.h. No other module uses the library. It is loaded at run time, because it
 * and its TLS library would slow the start of every other command. */
#pragma once

#include "broker/http/listener.h"
#include "broker/http/server_private.h"

struct microhttpd;

int microhttpd_load(struct error *err);
/* Takes over the listener's socket. microhttpd_stop must follow, whatever the result. */
int microhttpd_start(struct server *server, struct listener *listener, struct microhttpd **out,
                     struct error *err);
void microhttpd_stop(struct microhttpd *daemon);
