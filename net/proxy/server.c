#include "net/proxy/server.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "base/clock.h"
#include "base/os/idle_memory.h"
#include "net/proxy/decrypted.h"
#include "net/proxy/forward.h"
#include "net/proxy/tunnel.h"

enum {
    MAX_CONNECTIONS = 256, /* Further connections wait. This bounds the proxy's memory. */
    STACK_BYTES = 1024 * 1024,
    ACCEPT_RETRY_MS = 50,
    IDLE_AFTER_MS = 1000,
};

static sem_t free_slots;

struct accepted_connection {
    const struct egress_rules *egress_rules;
    struct client client;
};

/* The container's init answers DNS itself, and sends a LOOKUP request when the code has asked for a
 * name that is not granted. The proxy only logs the denial, and never looks the name up. */
static int deny_lookup(const struct connector *connector, struct error *err)
{
    struct host host;
    OWNED_CONNECTION_LOG log = {0};
    connection_log_begin(&log, "host", "LOOKUP", NULL, NULL);
    if (host_parse(connector->client->request.target, PORT_HTTPS, &host, err) < 0)
        return connection_log_deny(&log, err, NULL, "the name is not a host's");
    connection_log_hide_secret(&log, &host);
    connection_log_note(&log, "host", host.name);
    return connection_log_deny(&log, err, missing_grant_for_host(&host).text, "%s is not granted",
                               host.name);
}

/* Returns 1 if another request may follow, and 0 if none can. */
static int serve_request(struct connector *connector, struct error *err)
{
    const struct host *tunnel_host = &connector->client->tunnel_host;
    int found = client_next_request(connector->client, err);
    if (found < 0)
        connection_log_deny_malformed(tunnel_host->port ? tunnel_host : NULL, err);
    if (found <= 0)
        return found;
    if (tunnel_host->port)
        return decrypted_serve(connector, NULL, err);
    const char *method = connector->client->request.method;
    if (strcmp(method, "LOOKUP") == 0 && !strchr(connector->client->request.target, '/'))
        return deny_lookup(connector, err);
    bool tunnel = strcasecmp(method, "CONNECT") == 0;
    return tunnel ? tunnel_serve(connector, err) : forward_serve(connector, err);
}

static void *serve_connection(void *context)
{
    struct accepted_connection *connection = context;
    struct connector connector = {.egress_rules = connection->egress_rules,
                                  .client = &connection->client};
    struct error err;
    int more;
    while ((more = serve_request(&connector, &err)) > 0)
        ;
    connector_free(&connector);
    bool whole = more == 0 || !connector.client->replied;
    if (more < 0)
        client_refuse(connector.client, &err);
    client_close(connector.client, whole);
    free(connection);
    sem_post(&free_slots);
    return NULL;
}

/* A session's proxy may wait for hours, so it gives back its spare memory meanwhile. */
static void await_connection(int listener)
{
    while (!io_await(listener, IDLE_AFTER_MS)) {
        /* The caller has taken one slot for the connection that it awaits. */
        int slots = 0;
        if (sem_getvalue(&free_slots, &slots) == 0 && slots == MAX_CONNECTIONS - 1) {
            idle_memory_release();
            io_await(listener, -1);
        }
    }
}

static bool take_connection(const struct egress_rules *egress_rules, int listener,
                            const pthread_attr_t *attributes)
{
    await_connection(listener);
    OWNED_FD fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct accepted_connection *connection = fd < 0 ? NULL : calloc(1, sizeof *connection);
    if (!connection)
        return false;
    connection->egress_rules = egress_rules;
    connection->client.fd = fd;
    pthread_t thread;
    if (pthread_create(&thread, attributes, serve_connection, connection) != 0) {
        free(connection);
        return false;
    }
    fd_take(&fd);
    return true;
}

int server_accept_loop(const struct egress_rules *egress_rules, int listener, struct error *err)
{
    pthread_attr_t attributes;
    if (sem_init(&free_slots, 0, MAX_CONNECTIONS) < 0 || pthread_attr_init(&attributes) != 0 ||
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) != 0 ||
        pthread_attr_setstacksize(&attributes, STACK_BYTES) != 0)
        return error_set(err, ERROR_SYSTEM, "cannot set up threads");
    for (;;) {
        while (sem_wait(&free_slots) < 0)
            ;
        while (!take_connection(egress_rules, listener, &attributes))
            clock_sleep_ms(ACCEPT_RETRY_MS);
    }
}
