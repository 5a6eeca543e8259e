/* The one place that knows libmicrohttpd. It is loaded here, since with the TLS library behind it,
 * it would slow the start of every other command. */
#pragma once

#include "broker/http/listener.h"
#include "broker/http/server_private.h"

struct daemon;

int daemon_load(struct error *err);
/* Takes the listener's socket. daemon_stop follows, whatever the result. */
int daemon_start(struct server *server, struct listener *listener, struct daemon **out,
                 struct error *err);
void daemon_stop(struct daemon *daemon);
