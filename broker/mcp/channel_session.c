#include "broker/mcp/channel_session.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "base/os/socket_relay.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/session/session_control.h"

enum {
    /* News piles up only while the client cancels every call that would have carried it. */
    MAX_NEWS_BYTES = 8 * 1024,
    STOP_POLL_MS = 2,
    STOP_TIMEOUT_MS = 5000,
};

int session_settings_read(struct session_settings *settings, const struct broker *broker,
                          const struct run_request *terms, struct error *err)
{
    OWNED_POLICY policy = {0};
    OWNED(grants_free) struct grants grants = {0};
    *settings = (struct session_settings){.terms = terms};
    if (policy_load(broker, &policy, err) < 0 ||
        grants_add(&grants, broker, &policy, &terms->grants, err) < 0)
        return -1;
    return session_grants_add(&grants, &policy, &terms->new_session, &settings->checked, err);
}

int channel_session_check_free(const struct channel_session *session, const struct broker *broker,
                               struct error *err)
{
    if (!session_registry_has(broker, session->channel))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "another program holds a session on '%s'; ask the operator to stop that "
                     "session, or use fork and work on the new channel",
                     session->channel);
}

static bool is_main(const struct channel_session *session, const struct broker *broker)
{
    return strcmp(session->channel, caller_prefix(broker)) == 0;
}

/* If the host's port is free, `probe` gets a socket that keeps it from being chosen twice. */
static bool is_free(uint16_t port, int *probe)
{
    return port > 0 && (*probe = socket_relay_listen(&port, &(struct error){0})) >= 0;
}

/* Returns the array of ports to publish. The host port that the operator chose is for the main
 * channel. Otherwise a channel gets the port that it had before, so that a page in the operator's
 * browser survives a restart. A port that is taken is replaced by a free one, because the model
 * could otherwise run nothing at all. */
static json_t *choose_ports(const struct channel_session *session, const struct broker *broker,
                            const struct session_terms *terms)
{
    json_t *ports = json_array();
    int probes[SESSION_MAX_PORTS];
    for (size_t i = 0; i < terms->port_count; i++) {
        uint16_t chosen = is_main(session, broker) ? terms->ports[i].host_port : 0;
        probes[i] = -1;
        if (!is_free(chosen, &probes[i]))
            chosen = is_free(session->host_ports[i], &probes[i]) ? session->host_ports[i] : 0;
        value_push(&ports, json_sprintf("%u:%u", chosen, terms->ports[i].port));
    }
    for (size_t i = 0; i < terms->port_count; i++)
        fd_close(&probes[i]);
    return ports;
}

/* Tells the model where each port is, and the operator too if the address is new. */
static void announce_ports(struct channel_session *session, const struct broker *broker,
                           const struct session_terms *terms, const json_t *ports)
{
    for (size_t i = 0; i < terms->port_count; i++) {
        const struct published_port *port = &terms->ports[i];
        const char *address = value_text(json_array_get(ports, i), "address");
        uint16_t host_port = (uint16_t)strtoul(address + strlen("127.0.0.1:"), NULL, 10);
        char remark[64] = "";
        if (port->host_port && port->host_port != host_port && is_main(session, broker))
            snprintf(remark, sizeof remark, ", because port %u of the host is taken",
                     port->host_port);
        buffer_printf(&session->news, "The operator reaches port %u at %s%s. ", port->port, address,
                      remark);
        if (host_port != session->host_ports[i])
            fprintf(stderr, "outseal: port %u of %s is at %s%s\n", port->port, session->channel,
                    address, remark);
        session->host_ports[i] = host_port;
    }
}

static int hold(struct channel_session *session, const struct broker *broker,
                const struct session_settings *settings, const struct limits *limits, int cancel_fd,
                json_t **description, struct error *err)
{
    const struct session_request *asked = &settings->terms->new_session;
    json_auto_t *document =
        json_pack("{ss ss* ss* so}", "channel", session->channel, "idle", asked->idle, "lifetime",
                  asked->lifetime, "publish", choose_ports(session, broker, &settings->checked));
    if (!document)
        return error_memory(err);
    if (parsed_request_read(&session->start, document, settings->terms, err) < 0)
        return -1;
    session->start.request.operator_limits = *limits;
    session->start.request.cancel_fd = cancel_fd;
    return holder_thread_start(broker, &session->start.request, true, &session->holder, description,
                               err);
}

static void release_holder(struct channel_session *session)
{
    holder_thread_join(&session->holder);
    parsed_request_free(&session->start);
}

int channel_session_start(struct channel_session *session, const struct broker *broker,
                          const struct session_settings *settings, const struct limits *limits,
                          int cancel_fd, struct error *err)
{
    OWNED_ENTRY head = {0};
    json_auto_t *description = NULL;
    int has_head = channel_head(broker, session->channel, &head, err);
    if (has_head < 0 || hold(session, broker, settings, limits, cancel_fd, &description, err) < 0) {
        release_holder(session);
        return error_wrap(err, "the session did not start");
    }
    if (!has_head && !is_main(session, broker))
        buffer_printf(&session->news, NEW_CHANNEL_NOTE);
    if (entry_link_is_set(&session->started))
        buffer_printf(&session->news, "The session was restarted, with nothing running in it. ");
    snprintf(session->started.id, sizeof session->started.id, "%s", value_text(description, "id"));
    announce_ports(session, broker, &settings->checked, json_object_get(description, "ports"));
    return 0;
}

bool channel_session_is_lost(const struct channel_session *session)
{
    return session->holder && holder_thread_end_id(session->holder);
}

/* Asks as `session stop` does, so that the session's end records a stop. If that fails, joining the
 * holder's thread still ends the session. */
static void ask_to_stop(const struct channel_session *session, const struct broker *broker)
{
    OWNED_LIVE_SESSION live = {0};
    if (session_ask_to_stop(broker, session->channel, session->started.id, &live,
                            &(struct error){0}) < 0)
        return;
    for (uint64_t end = clock_ms() + STOP_TIMEOUT_MS;
         !channel_session_is_lost(session) && clock_ms() < end;)
        clock_sleep_ms(STOP_POLL_MS);
}

/* Appends a clause that says why a session ended by itself. */
static void explain_end(const struct entry *end, struct buffer *to)
{
    const json_t *terms = json_object_get(end->request, "session");
    const char *reason = session_entry_end_reason(end);
    if (strcmp(reason, "idle") == 0)
        buffer_printf(to, "it was idle for %s", units_time(value_number(terms, "idleMs")).text);
    else if (strcmp(reason, "lifetime") == 0)
        buffer_printf(to, "it reached its lifetime of %s",
                      units_time(value_number(terms, "lifetimeMs")).text);
    else if (strcmp(reason, "stop") == 0)
        buffer_printf(to, "someone else stopped it");
    else if (strcmp(end->outcome.status, "memory_limit") == 0)
        buffer_printf(to, "it ran out of memory");
    else if (strcmp(end->outcome.status, "outbox_limit") == 0)
        buffer_printf(to, "its files went over their limit");
    else
        buffer_printf(to, "it failed");
}

static void tell_of_end(struct channel_session *session, const struct entry *end,
                        const char *because)
{
    struct buffer *news = &session->news;
    if (news->size > MAX_NEWS_BYTES)
        buffer_free(news);
    buffer_printf(news, "The session ended because %s", because ?: "");
    if (!because)
        explain_end(end, news);
    buffer_printf(news, ", so its processes and /tmp are gone. ");
    if (end->outcome.error[0])
        buffer_printf(news, "At its end: %s. ", end->outcome.error);
}

/* Waits for the commands of a session that has ended, and names those that it took with it. */
static void finish_commands(struct channel_session *session)
{
    OWNED_BUFFER ids = {0};
    for (size_t i = 0; i < session->command_count; i++) {
        struct background_command *command = session->commands[i];
        background_command_stop(command);
        const struct entry *entry = &command->entry;
        if (strcmp(session_entry_id(entry), session->started.id) == 0 &&
            strcmp(session_entry_pause(entry), "ended") == 0)
            buffer_printf(&ids, "%s%s", ids.size > 0 ? ", " : "", entry->self.id);
    }
    if (ids.size > 0)
        buffer_printf(&session->news, "These background commands ended with it: %s. ", ids.data);
}

void channel_session_end(struct channel_session *session, const struct broker *broker,
                         const char *because)
{
    if (!session->holder)
        return;
    if (channel_session_is_lost(session))
        because = NULL;
    else
        ask_to_stop(session, broker);
    struct entry_link end_link = {0};
    snprintf(end_link.id, sizeof end_link.id, "%s", holder_thread_end_id(session->holder) ?: "");
    release_holder(session);

    /* The session may be on a channel that the present caller cannot see. */
    struct broker as_owner = *broker;
    as_owner.caller = NULL;
    OWNED_ENTRY end = {0};
    ref_resolve(&as_owner, end_link.id, &end, &(struct error){0});
    tell_of_end(session, &end, because);
    finish_commands(session);
}

size_t channel_session_count_running(const struct channel_session *session)
{
    size_t count = 0;
    for (size_t i = 0; i < session->command_count; i++)
        count += !background_command_has_ended(session->commands[i]);
    return count;
}

void channel_session_free(struct channel_session *session)
{
    release_holder(session);
    while (session->command_count > 0)
        background_command_free(&session->commands[--session->command_count]);
    buffer_free(&session->news);
}
