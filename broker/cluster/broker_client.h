/* Sends the requests of a worker, the program that carries out one run in a Kubernetes pod, to the
 * broker, the Outseal server that records the run. The worker claims its run, downloads the run's
 * files and uploads the result. A background thread sends the run's output and its record of
 * network connections as they are written, and sends a heartbeat when there is nothing else to
 * send.
 *
 * If the broker cancels the run, refuses the worker or stops answering, the client writes to
 * `cancel_fd` to stop the run. So the code never keeps running for long when no broker is recording
 * it. */
#pragma once

#include "broker/cluster/protocol.h"

struct broker_client;

/* Reads the broker's address and the credential from the pod's environment. `cancel_fd` is an
 * eventfd. */
int broker_client_open(int cancel_fd, struct broker_client **out, struct error *err);
void broker_client_close(struct broker_client **held);
const char *broker_client_run_id(const struct broker_client *client);

/* Claims the run, receives its assignment, and starts the background thread. */
int broker_client_claim(struct broker_client *client, struct buffer *assignment, struct error *err);
/* Downloads the pack of the run's state, inputs and image into `file`. */
int broker_client_fetch_transfer_set(struct broker_client *client, int file, struct error *err);

/* Tells the broker that the code is about to start. `journal` is borrowed until
 * broker_client_drain, and may be -1. */
void broker_client_start(struct broker_client *client, int journal);
/* Writing to the sink blocks while the broker is behind. */
struct sink broker_client_sink(struct broker_client *client, enum update_part part);
/* Waits until the broker has received everything that was written. */
int broker_client_drain(struct broker_client *client, struct error *err);
/* Returns whether the broker has cancelled the run. */
bool broker_client_was_cancelled(struct broker_client *client);

/* Uploads the pack in `file`, which contains the worker's report under this digest. */
int broker_client_deliver(struct broker_client *client, int file, const struct digest *report,
                          struct error *err);
