/* The network helper. It serves one run's proxy and gateways, or downloads one of its inputs. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/units.h"
#include "net/egress/proxy_protocol.h"
#include "net/proxy/certificates.h"
#include "net/proxy/connection_log.h"
#include "net/proxy/download.h"
#include "net/proxy/drop_privileges.h"
#include "net/proxy/server.h"

enum {
    FLUSH_PATIENCE_MS = 2000, /* less than the broker waits for the helper to end */
};

static int read_order(struct helper_order *order, struct egress_rules *egress_rules,
                      struct error *err)
{
    OWNED_BUFFER bytes = {0};
    struct sink sink = sink_to_buffer(&bytes);
    if (io_drain(HELPER_FD_ORDER, GIB, &sink, err) < 0)
        return -1;
    struct cursor cursor = {bytes.data, .left = bytes.size};
    cursor_copy(&cursor, order, sizeof *order);
    return egress_rules_decode(&cursor, egress_rules)
               ? 0
               : error_set(err, ERROR_SYSTEM, "it has no orders");
}

/* Whatever the other threads are waiting for, the helper ends at once with its broker. A broker
 * that only shuts its side down is still there, and lets tunnels pass on the code's last bytes. */
static void *await_dismissal(void *context)
{
    const struct helper_order *order = context;
    struct pollfd control = {.fd = HELPER_FD_CONTROL, .events = POLLIN};
    while (poll(&control, 1, -1) <= 0)
        ;
    if (!(control.revents & POLLHUP))
        records_await_sent(FLUSH_PATIENCE_MS);
    records_end(order->downloads ? HELPER_FAILED : 0);
}

static int work(struct error *err)
{
    static struct helper_order order;
    static struct egress_rules egress_rules;
    OWNED_BUFFER readable = {0};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, ERROR_SYSTEM, "cannot set up libcurl");
    if (read_order(&order, &egress_rules, err) < 0 || certificates_read(&readable, err) < 0 ||
        confine_self(order.id, &readable, err) < 0)
        return -1;
    records_start(&egress_rules);
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, await_dismissal, &order) != 0 ||
        io_write(HELPER_FD_CONTROL, "", 1) < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start the network helper");

    if (!order.downloads)
        return server_run(&egress_rules, HELPER_FD_LISTENER, err);
    struct sink body = sink_to_fd(&(int){STDOUT_FILENO});
    return download_perform(&egress_rules, &order.url, order.timeout_ms, &body, err);
}

int main(void)
{
    struct error err;
    prctl(PR_SET_NAME, "outseal-net");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (work(&err) == 0)
        records_end(0);
    dprintf(STDERR_FILENO, "%s\n", err.message);
    records_end(HELPER_FAILED);
}
