/* Lists the live sessions of a store, and connects to the process that holds each one. A session is
 * a container that stays alive on a channel for many commands, and that process is its "holder".
 *
 * Each session has a record and a Unix socket in the store's folder sessions/. The holder locks the
 * record, so a session stops being live at the moment that its holder dies. A session is found by
 * its "key", which is its channel's name, or its id if it has no channel. */
#pragma once

#include "broker/core/broker.h"

/* The holder's side of a record. Start with `folder` and `file` set to -1. */
struct session_claim {
    int folder;
    int file;
    struct digest_text name;
    json_t *record;
};

/* Makes the record of a session that is starting, and returns a listening socket, or -1. The caller
 * has the channel's lock. Fails if the broker's caller has `most` sessions already. `end_id` is the
 * id that the session's last entry will have. */
int session_registry_claim(const struct broker *broker, const char *key, const char *end_id,
                           uint64_t most, struct session_claim *claim, struct error *err);
/* Lets others find the session. `description` is the object that users are shown. */
int session_registry_publish(struct session_claim *claim, json_t *description, struct error *err);
/* Removes the record and the socket. Whoever waits for the session's end waits until `file` is
 * closed too. */
void session_registry_withdraw(struct session_claim *claim);

/* Returns whether the channel has a live session, even one that is starting or ending. */
bool session_registry_has(const struct broker *broker, const char *channel);

/* A session that was found. Zeroed, it holds nothing. */
struct live_session {
    json_t *record;
    json_t *description; /* is borrowed from the record */
    const char *id;
    const char *end_id;
    struct digest_text name;
    int file;
};

#define OWNED_LIVE_SESSION OWNED(live_session_free) struct live_session

void live_session_free(struct live_session *session);
/* Fails with ERROR_NOT_FOUND if the broker's caller can see no such session. If `id` is not NULL,
 * the session must have that id. */
int session_registry_find(const struct broker *broker, const char *key, const char *id,
                          struct live_session *session, struct error *err);
/* Returns a connection to the session's holder, or -1. See session_message.h. */
int session_registry_connect(const struct broker *broker, const struct live_session *session,
                             struct error *err);
/* Returns whether the session's holder has finished, or has died. */
bool session_registry_has_ended(const struct live_session *session);
/* Makes an array that describes each session that the broker's caller can see, by channel. */
int session_registry_list(const struct broker *broker, json_t **descriptions, struct error *err);
/* Removes what dead holders have left in the folder. */
void session_registry_sweep(const struct broker *broker);
