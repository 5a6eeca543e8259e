/* Keeps the sessions of `outseal mcp --session`, one for each channel that the model runs code on.
 * A session is a container that stays alive for many commands. The table lends each channel's
 * session to one call at a time, and limits how many sessions are alive.
 *
 * At that limit, a new session takes the place of the one that has gone longest without a call. The
 * main channel's is chosen last, and one in which a background command runs is never chosen. */
#pragma once

#include "broker/mcp/channel_session.h"

enum {
    MAX_LIVE_SESSIONS = 4,
};

struct session_table;

/* Fails if no session could start under the operator's terms, which the table borrows. */
int session_table_new(const struct broker *broker, const struct run_request *terms,
                      struct session_table **out, struct error *err);
/* Ends and seals every session. No call may be under way. `table` may be NULL. */
void session_table_free(struct session_table *table);
const struct session_settings *session_table_settings(const struct session_table *table);

/* Waits until no other call uses the channel, and returns its struct, or NULL. If its session has
 * ended meanwhile, the struct has no session, and its news says why. */
struct channel_session *session_table_borrow(struct session_table *table,
                                             const struct broker *broker, const char *channel,
                                             struct error *err);
void session_table_give_back(struct session_table *table, struct channel_session *session);
/* Starts the session of a borrowed struct, unless it has one. */
int session_table_start(struct session_table *table, struct channel_session *session,
                        const struct broker *broker, const struct limits *limits, int cancel_fd,
                        struct error *err);
