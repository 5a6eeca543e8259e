#include "broker/session/session_control.h"

#include "artifacts/receipt/json_values.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/core/caller_scope.h"
#include "broker/core/session_message.h"
#include "broker/grants/session_grants.h"
#include "broker/run/recovery.h"

enum {
    STOP_POLL_MS = 2,
};

static int find(const struct broker *broker, const char *channel, const char *id,
                struct live_session *session, struct error *err)
{
    return channel_check_name(channel, err) < 0
               ? -1
               : session_registry_find(broker, channel, id, session, err);
}

int session_describe(const struct broker *broker, const char *channel, json_t **description,
                     struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    if (find(broker, channel, NULL, &session, err) < 0)
        return -1;
    *description = json_incref(session.description);
    return 0;
}

int session_ask_to_stop(const struct broker *broker, const char *channel, const char *id,
                        struct live_session *session, struct error *err)
{
    if (find(broker, channel, id, session, err) < 0)
        return -1;
    OWNED_FD connection =
        session_message_begin(broker, session, json_pack("{ss}", "op", "stop"), NULL, 0, err);
    /* A conflict means that the session is ending already. */
    return connection >= 0 || err->kind == ERROR_CONFLICT ? 0 : -1;
}

int session_read_end(const struct broker *broker, const struct live_session *session,
                     struct entry *end, struct error *err)
{
    recovery_if_dead(broker, session->end_id);
    if (ref_resolve(broker, session->end_id, end, err) < 0)
        return error_wrap(err, "the session has ended, but its end is not in the log yet");
    return 0;
}

int session_stop(const struct broker *broker, const char *channel, struct entry *end,
                 struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    if (session_ask_to_stop(broker, channel, NULL, &session, err) < 0)
        return -1;
    broker_phase(broker, "sealing");
    while (!session_registry_has_ended(&session))
        clock_sleep_ms(STOP_POLL_MS);
    return session_read_end(broker, &session, end, err);
}

int session_check_port(const struct broker *broker, const char *channel, const char *id,
                       uint64_t port, const struct grant_request *of_operator,
                       struct live_session *session, struct error *err)
{
    OWNED_POLICY policy = {
        .token = broker->caller && !broker->caller->local ? broker->caller->token.name : NULL};
    OWNED_ENTRY start = {0};
    if (find(broker, channel, id, session, err) < 0 || policy_load(broker, &policy, err) < 0 ||
        session_grants_check(broker, &policy, of_operator, session->id, &start, err) < 0)
        return -1;
    const json_t *ports = json_object_get(session->description, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (value_number(json_array_get(ports, i), "port") == port)
            return 0;
    return error_set(err, ERROR_NOT_FOUND,
                     "the session on '%s' does not publish port %s; start it with --publish %s",
                     channel, units_count(port).text, units_count(port).text);
}

int session_connect(const struct broker *broker, const struct live_session *session, uint64_t port,
                    int socket, bool is_framed, struct error *err)
{
    return session_message_begin(
        broker, session,
        json_pack("{ss sI sb}", "op", "connect", "port", (json_int_t)port, "framed", is_framed),
        &socket, 1, err);
}
