/* A worker's line to its broker. A thread sends the output and the journal as they come, and a beat
 * when there is neither.
 *
 * If the broker cancels the run, refuses the worker or is not heard from, `cancel_fd` is written
 * to. So code never runs on for long with no one to record it. */
#pragma once

#include "broker/cluster/protocol.h"

struct tether;

#define OWNED_TETHER OWNED(tether_close) struct tether

/* From the variables of the pod. `cancel_fd` is an eventfd. */
int tether_open(int cancel_fd, struct tether **out, struct error *err);
void tether_close(struct tether **held);
const char *tether_run_id(const struct tether *tether);

/* Starts the beat, too. */
int tether_claim(struct tether *tether, struct buffer *assignment, struct error *err);
int tether_fetch_cargo(struct tether *tether, int file, struct error *err);

/* Says that the code is about to start. `journal` is borrowed until the drain, and may be -1. */
void tether_start(struct tether *tether, int journal);
/* It blocks while the broker is behind. */
struct sink tether_sink(struct tether *tether, enum news_part part);
/* Waits until the broker has all that was written. */
int tether_drain(struct tether *tether, struct error *err);
bool tether_was_cancelled(struct tether *tether); /* by the broker */

int tether_deliver(struct tether *tether, int file, const struct digest *account,
                   struct error *err);
