/* Binds a session's published ports on the host's loopback, and relays connections to them. */
#include "artifacts/receipt/json_values.h"
#include "base/mutex.h"
#include "broker/session/holder_private.h"
#include "executor/supervise/session_container.h"

enum {
    /* The container's init has room for these and for the code's own connections to the proxy. */
    MAX_RELAYS = 256,
};

static json_t *open_port(struct holder *holder, size_t index, struct error *err)
{
    struct published_port port = holder->run.admitted.new_session.ports[index];
    json_t *address = json_null();
    if (!holder->settings->binds_ports && port.host_port) {
        error_record(err, ERROR_INVALID,
                     "a server binds no port; publish just %u, and reach it with 'outseal session "
                     "forward %s %u:%u'",
                     port.port, holder->end.channel, port.host_port, port.port);
        return NULL;
    }
    if (holder->settings->binds_ports) {
        holder->port_listeners[index] = socket_relay_listen(&port.host_port, err);
        if (holder->port_listeners[index] < 0)
            return NULL;
        address = json_sprintf("127.0.0.1:%u", port.host_port);
    }
    json_t *described = json_pack("{si so}", "port", (int)port.port, "address", address);
    if (!described)
        error_record(err, ERROR_SYSTEM, "out of memory");
    return described;
}

json_t *holder_open_ports(struct holder *holder, struct error *err)
{
    json_auto_t *ports = json_array();
    for (size_t i = 0; i < holder->run.admitted.new_session.port_count; i++) {
        json_t *port = open_port(holder, i, err);
        if (!port)
            return NULL;
        value_push(&ports, port);
    }
    if (!ports)
        error_record(err, ERROR_SYSTEM, "out of memory");
    return TAKE(ports);
}

static unsigned count_relays(struct holder *holder, int change)
{
    MUTEX_GUARD(&holder->mutex);
    return holder->relay_count += (unsigned)change;
}

int holder_relay(struct holder *holder, struct relay_end outer, uint16_t port, int watched,
                 struct error *err)
{
    bool has_room = count_relays(holder, 1) <= MAX_RELAYS;
    OWNED_FD inner = has_room ? session_container_connect(holder->container, port) : -1;
    if (inner >= 0)
        socket_relay_run(&outer, &(struct relay_end){.fd = inner},
                         (int[]){holder->ended_fd, watched});
    count_relays(holder, -1);
    if (!has_room)
        return error_set(err, ERROR_BUSY, "the session has %d connections, which is the most",
                         MAX_RELAYS);
    return inner < 0 ? error_errno(err, errno, "cannot reach the session's port %u", port) : 0;
}

int holder_connect(struct holder *holder, int connection, const json_t *message, int *fds,
                   struct error *err)
{
    const struct session_terms *terms = &holder->run.admitted.new_session;
    struct relay_end outer = {.fd = fds[0],
                              .is_framed = json_is_true(json_object_get(message, "framed"))};
    for (size_t i = 0; i < terms->port_count; i++)
        if (terms->ports[i].port == value_number(message, "port"))
            return holder_relay(holder, outer, terms->ports[i].port, connection, err);
    return error_set(err, ERROR_DENIED, "the session does not publish that port");
}
