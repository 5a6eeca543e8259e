/* A worker's line to its broker. A thread sends the output and the journal as they come, and a beat
 * when there is neither.
 *
 * If the broker cancels the run, refuses the worker or is not heard from, `cancel_fd` is written
 * to. So code never runs on for long with no one to record it. */
#pragma once

#include "broker/cluster/protocol.h"

struct broker_client;

#define OWNED_BROKER_CLIENT OWNED(broker_client_close) struct broker_client

/* From the variables of the pod. `cancel_fd` is an eventfd. */
int broker_client_open(int cancel_fd, struct broker_client **out, struct error *err);
void broker_client_close(struct broker_client **held);
const char *broker_client_run_id(const struct broker_client *client);

/* Starts the beat, too. */
int broker_client_claim(struct broker_client *client, struct buffer *assignment, struct error *err);
int broker_client_fetch_transfer_set(struct broker_client *client, int file, struct error *err);

/* Says that the code is about to start. `journal` is borrowed until the drain, and may be -1. */
void broker_client_start(struct broker_client *client, int journal);
/* It blocks while the broker is behind. */
struct sink broker_client_sink(struct broker_client *client, enum update_part part);
/* Waits until the broker has all that was written. */
int broker_client_drain(struct broker_client *client, struct error *err);
bool broker_client_was_cancelled(struct broker_client *client); /* by the broker */

int broker_client_deliver(struct broker_client *client, int file, const struct digest *report,
                          struct error *err);
