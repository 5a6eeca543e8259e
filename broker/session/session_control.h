/* Describes a session, stops it, and connects to its published ports if the policy allows that. A
 * session is a container that stays alive for many commands, and any process that uses the store
 * may call these functions. To run a command in a session, call run_execute. */
#pragma once

#include "broker/core/session_registry.h"
#include "broker/grants/grants.h"

/* This names, in an Upgrade header, a connection to a server that is relayed to a session's port.
 */
#define SESSION_TUNNEL_PROTOCOL "outseal-tunnel"

/* Makes the object that describes the channel's session. */
int session_describe(const struct broker *broker, const char *channel, json_t **description,
                     struct error *err);

/* Asks the channel's session to end. If `id` is not NULL, the session must have that id. */
int session_ask_to_stop(const struct broker *broker, const char *channel, const char *id,
                        struct live_session *session, struct error *err);
/* Fills a zeroed entry with the end of a session for which session_registry_has_ended is true. */
int session_read_end(const struct broker *broker, const struct live_session *session,
                     struct entry *end, struct error *err);
/* Ends the channel's session, and waits until its end, which fills a zeroed entry, is in the log.
 */
int session_stop(const struct broker *broker, const char *channel, struct entry *end,
                 struct error *err);

/* Finds the channel's session, and fails unless it publishes the port and the policy allows the
 * broker's caller all of its grants. `of_operator` has the grants that a server gives to every run.
 * Unless `id` is NULL, the session must have that id. */
int session_check_port(const struct broker *broker, const char *channel, const char *id,
                       uint64_t port, const struct grant_request *of_operator,
                       struct live_session *session, struct error *err);
/* Has the holder relay `socket` to the port. Returns a descriptor that turns readable when the
 * relay has finished, or -1. Closing that descriptor stops the relay. base/os/socket_relay.h
 * explains `is_framed`. */
int session_connect(const struct broker *broker, const struct live_session *session, uint64_t port,
                    int socket, bool is_framed, struct error *err);
