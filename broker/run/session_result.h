/* Converts to and from JSON what the holder of a session tells the process that asked for a
 * command: how the command ended, and what the holder stored when it paused the container
 * afterwards. A session is a container that stays alive for many commands, and its holder is the
 * process that keeps it. See broker/core/session_message.h. */
#pragma once

#include "broker/run/state_scan.h"

json_t *session_result_write_outcome(const struct exec_outcome *outcome);
void session_result_read_outcome(const json_t *message, struct exec_outcome *outcome);

/* Adds the trees to a message, along with the network log and the unresolved names that `logs`
 * has. On failure the message is released and set to NULL. */
void session_result_write_state(json_t **message, const struct scanned_state *scanned,
                                const struct entry *logs);
/* Fills a zeroed `scanned`, and gives the entry its network log and unresolved names. Everything
 * that the message names is held under the store's lease. */
int session_result_read_state(struct store *store, const json_t *message,
                              struct scanned_state *scanned, struct entry *entry,
                              struct error *err);
