/* A run's use of the network, and its log.
 *
 * The journal is the file network/ID in the store, from after the intent is recorded until after
 * the intent ends. It is not in cache/, which may be deleted after a crash. */
#pragma once

#include "broker/core/broker.h"
#include "net/egress/egress.h"

/* Zeroed, it is not in use, and all but network_begin do nothing. */
struct network {
    const struct broker *broker;
    const char *id;
    struct egress egress;
};

/* Gives an intent the log that it has if its journal is lost: empty, and not complete. */
int network_seal_nothing(const struct broker *broker, struct entry *entry, struct error *err);

int network_begin(struct network *network, const struct broker *broker, const char *id,
                  const struct egress_rules *egress_rules, int cancel_fd, struct error *err);
/* Starts the proxy and the gateways, if any are granted, on the socket of a job in `folder`. */
int network_serve(struct network *network, int folder, struct error *err);
int network_stop(struct network *network, struct error *err);
/* After that: stores the log, and names it in the entry. */
int network_seal(struct network *network, struct entry *entry, struct error *err);
/* The journal is removed only if the intent has `ended`. */
void network_end(struct network *network, bool ended);

/* The same as network_seal, for the intent of a run that had a log and whose broker died. */
int network_recover(const struct broker *broker, struct entry *entry, struct error *err);
void network_remove_journal(const struct broker *broker, const char *id); /* removes its journal */
/* Opens the folder of journals, or returns -1 if there is none. */
int network_open_folder(const struct broker *broker);

/* Visits each connection in an entry's log, as a JSON object. */
typedef int connection_visitor(void *context, json_t *connection, struct error *err);
int network_visit(const struct broker *broker, const struct entry *entry, connection_visitor *visit,
                  void *context, struct error *err);
