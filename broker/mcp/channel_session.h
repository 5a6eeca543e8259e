/* Starts and ends the session of one channel for `outseal mcp --session`, and keeps the news that
 * the model has yet to be told about it. A session is a container that stays alive for many
 * commands, and a channel is a named series of steps that share their files. The same struct serves
 * all the sessions that a channel has, one after another.
 *
 * Only one thread at a time may use the struct, which session_table.h arranges. */
#pragma once

#include "broker/mcp/background_command.h"
#include "broker/session/holder_thread.h"

#define NEW_CHANNEL_NOTE "This channel is new, and began with no files; fork copies them. "

enum {
    /* A channel remembers this many background commands, whether they run or have ended. */
    MAX_REMEMBERED_COMMANDS = 16,
};

/* Zeroed apart from `channel`, this has no session. */
struct channel_session {
    char channel[CHANNEL_MAX + 1];
    struct holder_thread *holder;           /* or NULL if there is no session */
    struct parsed_request start;            /* The holder borrows this request. */
    struct entry_link started;              /* Only the id is set, which is the latest session's. */
    uint16_t host_ports[SESSION_MAX_PORTS]; /* These are the latest session's too. */

    struct background_command *commands[MAX_REMEMBERED_COMMANDS]; /* oldest first */
    size_t command_count;
    struct buffer news; /* sentences for the note of the next answer on this channel */
};

/* The operator's settings for every session. */
struct session_settings {
    const struct run_request *terms; /* as service.h describes them */
    struct session_terms checked;    /* the values of --idle, --lifetime and --publish */
};

/* Fails if no session could start under these terms. */
int session_settings_read(struct session_settings *settings, const struct broker *broker,
                          const struct run_request *terms, struct error *err);

/* Fails if the channel has a session that another program holds. The struct must have none. */
int channel_session_check_free(const struct channel_session *session, const struct broker *broker,
                               struct error *err);
/* Starts a session with these limits. `cancel_fd` can end the wait for it. */
int channel_session_start(struct channel_session *session, const struct broker *broker,
                          const struct session_settings *settings, const struct limits *limits,
                          int cancel_fd, struct error *err);
/* Returns whether there is a session that has ended by itself, or is about to. */
bool channel_session_is_lost(const struct channel_session *session);
/* Ends the session if there is one, and waits until its end and its commands are in the log. The
 * news then says that it ended `because` of something. For a session that is lost, the true reason
 * is given instead, and `because` may be NULL. */
void channel_session_end(struct channel_session *session, const struct broker *broker,
                         const char *because);
size_t channel_session_count_running(const struct channel_session *session);
/* Ends the session without news, and frees all that the struct holds. */
void channel_session_free(struct channel_session *session);
