#include "net/proxy/server.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "base/clock.h"
#include "net/proxy/forward.h"
#include "net/proxy/tunnel.h"

enum {
    MAX_CONNECTIONS = 256, /* more wait their turn; this is what bounds the helper's memory */
    STACK_BYTES = 1024 * 1024,
    SHORTAGE_REST_MS = 50,
};

static sem_t vacancies;

struct connection {
    const struct egress_rules *egress_rules;
    struct client client;
};

/* Returns 1 if another request may follow, and 0 if none can. */
static int serve_request(struct dial *dial, struct error *err)
{
    int found = client_next_request(dial->client, err);
    if (found < 0)
        record_turn_away(err);
    if (found <= 0)
        return found;
    bool tunnel = strcasecmp(dial->client->request.method, "CONNECT") == 0;
    return tunnel ? tunnel_serve(dial, err) : forward_serve(dial, err);
}

static void *serve_connection(void *context)
{
    struct connection *connection = context;
    struct dial dial = {connection->egress_rules, .client = &connection->client};
    struct error err;
    int more;
    while ((more = serve_request(&dial, &err)) > 0)
        ;
    dial_free(&dial);
    if (more < 0)
        client_refuse(dial.client, &err);
    client_linger(dial.client);
    close(dial.client->fd);
    free(connection);
    sem_post(&vacancies);
    return NULL;
}

static bool take_connection(const struct egress_rules *egress_rules, int listener,
                            const pthread_attr_t *manner)
{
    poll(&(struct pollfd){listener, .events = POLLIN}, 1, -1);
    OWNED_FD fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct connection *connection = fd < 0 ? NULL : calloc(1, sizeof *connection);
    if (!connection)
        return false;
    connection->egress_rules = egress_rules;
    connection->client.fd = fd;
    pthread_t thread;
    if (pthread_create(&thread, manner, serve_connection, connection) != 0) {
        free(connection);
        return false;
    }
    fd_take(&fd);
    return true;
}

int server_run(const struct egress_rules *egress_rules, int listener, struct error *err)
{
    pthread_attr_t manner;
    if (sem_init(&vacancies, 0, MAX_CONNECTIONS) < 0 || pthread_attr_init(&manner) != 0 ||
        pthread_attr_setdetachstate(&manner, PTHREAD_CREATE_DETACHED) != 0 ||
        pthread_attr_setstacksize(&manner, STACK_BYTES) != 0)
        return error_set(err, ERROR_SYSTEM, "cannot set up threads");
    for (;;) {
        while (sem_wait(&vacancies) < 0)
            ;
        while (!take_connection(egress_rules, listener, &manner))
            clock_sleep_ms(SHORTAGE_REST_MS);
    }
}
