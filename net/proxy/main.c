/* Starts the proxy, a separate program that serves one run's granted hosts and gateways, or
 * downloads one of the run's inputs. Messages for users call it the network helper. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/env_var.h"
#include "base/libcurl.h"
#include "base/units.h"
#include "net/egress/proxy_protocol.h"
#include "net/proxy/authority.h"
#include "net/proxy/certificates.h"
#include "net/proxy/connection_log.h"
#include "net/proxy/download.h"
#include "net/proxy/drop_privileges.h"
#include "net/proxy/server.h"

enum {
    FLUSH_TIMEOUT_MS = 2000, /* This is less than the broker waits for the proxy to exit. */
};

static int read_config(struct proxy_config *config, struct egress_rules *egress_rules,
                       struct error *err)
{
    OWNED_BUFFER bytes = {0};
    struct sink sink = sink_to_buffer(&bytes);
    if (io_drain(PROXY_FD_CONFIG, GIB, &sink, err) < 0)
        return -1;
    struct cursor cursor = {.at = bytes.data, .left = bytes.size};
    cursor_copy(&cursor, config, sizeof *config);
    return egress_rules_decode(&cursor, egress_rules)
               ? 0
               : error_set(err, ERROR_SYSTEM, "it has no orders");
}

/* Ends the proxy as soon as the broker dies, whatever the other threads are waiting for. If the
 * broker has only shut down its side of the socket, tunnels first pass on the code's last bytes. */
static void *exit_with_broker(void *context)
{
    const struct proxy_config *config = context;
    struct pollfd control = {.fd = PROXY_FD_CONTROL, .events = POLLIN};
    while (poll(&control, 1, -1) <= 0)
        ;
    if (!(control.revents & POLLHUP))
        connection_logs_await_sent(FLUSH_TIMEOUT_MS);
    connection_logs_exit(config->downloads ? PROXY_FAILED : 0);
}

static int work(struct error *err)
{
    static struct proxy_config config;
    static struct egress_rules egress_rules;
    OWNED_BUFFER readable = {0};
    /* Most runs make no request, so libcurl is loaded by the first. A libcurl in a folder of the
     * user's choice would be out of reach by then. */
    if (env_var_get("LD_LIBRARY_PATH") && libcurl_load(err) < 0)
        return -1;
    if (read_config(&config, &egress_rules, err) < 0 || certificates_read(&readable, err) < 0 ||
        drop_privileges(config.id, &readable, err) < 0)
        return -1;
    OWNED_BUFFER authority = {0};
    if (!config.downloads && egress_rules.decrypted_hosts.size > 0 &&
        authority_create(&egress_rules, &authority, err) < 0)
        return -1;
    connection_logs_start(&egress_rules);
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, exit_with_broker, &config) != 0 ||
        io_write(PROXY_FD_CONTROL, buffer_text(&authority), authority.size + 1) < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start the network helper");

    if (!config.downloads)
        return server_accept_loop(&egress_rules, PROXY_FD_LISTENER, err);
    struct sink body = sink_to_fd(&(int){STDOUT_FILENO});
    return download_perform(&egress_rules, &config.url, config.timeout_ms, &body, err);
}

int main(void)
{
    struct error err;
    prctl(PR_SET_NAME, "outseal-net");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (work(&err) == 0)
        connection_logs_exit(0);
    dprintf(STDERR_FILENO, "%s\n", err.message);
    connection_logs_exit(PROXY_FAILED);
}
