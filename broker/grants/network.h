/* Starts and stops the proxy for a run that is allowed network access, and stores and reads the log
 * of the run's connections.
 *
 * The proxy records the connections in a journal, which is the file network/ID in the store, where
 * ID is the run's id. The journal is created after the run has been recorded as under way (see
 * artifacts/log/run_intent.h), and is removed after the run's signed record is in the log. It is
 * not in cache/, because it is needed after a crash, and someone may have deleted the cache by
 * then. */
#pragma once

#include "broker/core/broker.h"
#include "net/egress/egress.h"
#include "net/egress/journal.h"

/* While this is zeroed, the run has no network, and every function on it but network_begin does
 * nothing. */
struct network {
    const struct broker *broker;
    const char *id;
    struct egress egress;
    struct journal_position sealed; /* A session's earlier entries have the log up to here. */
};

/* Gives an intent an empty log that is marked as incomplete. The run keeps that log if its journal
 * is lost. */
int network_seal_nothing(const struct broker *broker, struct entry *entry, struct error *err);

int network_begin(struct network *network, const struct broker *broker, const char *id,
                  const struct egress_rules *egress_rules, int cancel_fd, struct error *err);
/* Starts the proxy and the gateways, if any are granted. They listen on a socket in the run's
 * `folder`. Call egress_await_ready before the code starts. */
int network_serve(struct network *network, int folder, struct error *err);
/* Lists the granted hosts as an array of struct init_host, for a container_spec. */
int network_list_hosts(const struct egress_rules *egress_rules, struct buffer *hosts,
                       struct error *err);
/* After egress_stop, stores the log and names it in the entry. */
int network_seal(struct network *network, struct entry *entry, struct error *err);
/* Does the same for a session, whose proxy keeps running, and fills a zeroed `end`. A connection is
 * listed in every entry during which it was open. */
int network_seal_so_far(const struct network *network, struct entry *entry,
                        struct journal_position *end, struct error *err);
/* Makes the next log begin at `end`. Call this once the entry is in the log. */
void network_mark_sealed(struct network *network, struct journal_position *end);
/* Closes the journal, and removes it if the run's intent has `ended`. */
void network_end(struct network *network, bool ended);

/* Does what network_seal does, for the intent of a run whose broker died. */
int network_recover(const struct broker *broker, struct entry *entry, struct error *err);
void network_remove_journal(const struct broker *broker, const char *id);
/* Opens the folder of journals, or returns -1 if there is none. */
int network_open_folder(const struct broker *broker);

/* Visits each connection in an entry's log, as a JSON object. */
typedef int connection_visitor(void *context, json_t *connection, struct error *err);
int network_visit(const struct broker *broker, const struct entry *entry, connection_visitor *visit,
                  void *context, struct error *err);
