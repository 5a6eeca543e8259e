/* Deadlines for connections. libmicrohttpd's own timeout is reset by every byte, so a client that
 * trickles could keep a thread for ever; and it also runs while the server itself is working. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct watch;
struct watched;

struct watch *watch_new(void);
void watch_free(struct watch *watch);
size_t watch_count(struct watch *watch);
void watch_sweep(struct watch *watch); /* hangs up on each that is overdue */

/* It begins idle. With more than `most`, the one that has been idle longest is hung up on, so that
 * those who only hold connections open shut nobody out. NULL if memory runs out. */
struct watched *watch_add(struct watch *watch, int socket, uint64_t patience_ms, size_t most);
void watch_remove(struct watched *watched);

void watch_await_request(struct watched *watched); /* it is idle until the whole head has come */
void watch_await_body(struct watched *watched);
/* Buys time for so many bytes, but never more than the patience is saved up. */
void watch_credit(struct watched *watched, uint64_t bytes);
/* While it is the server that is slow, no time passes. */
void watch_pause(struct watched *watched);
void watch_resume(struct watched *watched);
