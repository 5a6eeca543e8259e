/* Deadlines for connections. libmicrohttpd's own timeout is reset by every byte, so a client that
 * trickles could keep a thread for ever; and it also runs while the server itself is working. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "broker/http/fair_share.h"

struct watch;
struct watched;

struct watch *watch_new(void);
void watch_free(struct watch *watch);
size_t watch_count(struct watch *watch);
/* Hangs up on each that is overdue, and on each that keeps a revoked token's transfer going. */
void watch_sweep(struct watch *watch);

/* With more than `most`, the connection that has been unprotected longest is hung up on, so that
 * those who only hold connections open shut nobody out. NULL if memory runs out. */
struct watched *watch_add(struct watch *watch, int socket, uint64_t patience_ms, size_t most);
void watch_remove(struct watched *watched);

/* Protects the connection, because its request counts against `account` or, for NULL, is a
 * worker's. */
void watch_protect(struct watched *watched, const struct account *account);
/* Makes each sweep call the interrupt, and write to the eventfd `cancel_fd` if that fails. */
void watch_notify(struct watched *watched, struct store_interrupt interrupt, int cancel_fd);
void watch_end_request(struct watched *watched); /* undoes both of those */

void watch_await_request(struct watched *watched);
void watch_await_body(struct watched *watched);
/* Buys time for so many bytes, but never more than the patience is saved up. */
void watch_credit(struct watched *watched, uint64_t bytes);
/* While it is the server that is slow, no time passes. */
void watch_pause(struct watched *watched);
void watch_resume(struct watched *watched);
