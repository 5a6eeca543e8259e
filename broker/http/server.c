/* Starts a server, checks its connections and tokens at intervals, and drains it at the end. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/http/deadlines.h"
#include "broker/http/microhttpd.h"
#include "broker/http/pending_runs.h"
#include "broker/run/recovery.h"

enum {
    TICK_MS = 250,
    DRAIN_TICK_MS = 20,
    RECOVERY_TICKS = 20,
    /* After the last run, its caller may still come for the receipt. */
    QUIET_MS = 250,
    MAX_LINGER_MS = 2000,
    LAST_ANSWERS_MS = 5000,
};

void server_log(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    OWNED_BUFFER line = {0};
    text_append_escaped(&line, text, strlen(text));
    buffer_append(&line, "\n", 1);
    io_write(STDERR_FILENO, line.data, line.size);
}

/* Tokens are revoked by another process, so the server must poll the store. Requests notice by
 * themselves that their account is marked as revoked, and runs are cancelled here. */
static void check_tokens(struct server *server)
{
    if (clock_ms() < server->tokens_checked_ms + TICK_MS || !accounts_have_tokens(server->accounts))
        return;
    server->tokens_checked_ms = clock_ms();
    OWNED_POOLED_BROKER pooled = {0};
    if (store_pool_acquire(server->service.handles, NULL, &pooled, &(struct error){0}) == 0 &&
        accounts_check_tokens(server->accounts, pooled.broker.store))
        pending_runs_cancel_revoked(server->pending_runs);
}

/* Waits up to `ms` and does the periodic checks. Returns whether a signal came or the parent
 * ended. */
static bool tick(struct server *server, int ms)
{
    struct pollfd events[] = {
        {.fd = server->service.signals, .events = POLLIN},
        {.fd = server->draining ? -1 : server->settings.parent, .events = POLLIN}};
    poll(events, COUNT_OF(events), ms);
    check_tokens(server);
    held_sessions_sweep(&server->sessions, false);
    deadlines_sweep(&server->deadlines);
    return service_take_signal(&server->service) || events[1].revents;
}

/* Records the runs of another process that has died, since no other command may ever open the
 * store. */
static void recover_others(struct server *server)
{
    OWNED_POOLED_BROKER pooled = {0};
    if (store_pool_acquire(server->service.handles, NULL, &pooled, &(struct error){0}) == 0)
        recovery_run(&pooled.broker);
}

static bool is_quiet(const struct server *server, uint64_t idle_since)
{
    uint64_t now = clock_ms();
    return server->requests == 0 &&
           (server->settings.parent >= 0 || now >= server->last_request_ms + QUIET_MS ||
            now >= idle_since + MAX_LINGER_MS);
}

/* Waits for the runs to end, and keeps listening so that callers can fetch their results. Returns
 * whether every request was answered. */
static bool drain(struct server *server)
{
    server->draining = true;
    pending_runs_close(server->pending_runs);
    server_log("outseal: draining; another signal cancels the runs that are left");
    uint64_t end = clock_ms() + server->settings.drain_ms;
    bool cancelled = false;
    for (uint64_t idle_since = clock_ms();;) {
        bool hurry = tick(server, DRAIN_TICK_MS);
        bool busy = pending_runs_count(server->pending_runs).held > 0;
        if (!cancelled && (hurry || clock_ms() >= end)) {
            pending_runs_cancel_all(server->pending_runs);
            cancelled = true;
            idle_since = clock_ms();
        }
        /* A session ends once its commands have had their time. */
        busy |= held_sessions_sweep(&server->sessions, cancelled || !busy) > 0;
        if (busy)
            idle_since = clock_ms();
        else if (is_quiet(server, idle_since) && held_sessions_sweep(&server->sessions, true) == 0)
            return true;
        else if (cancelled && clock_ms() >= idle_since + LAST_ANSWERS_MS)
            return false;
    }
}

static int start(struct server *server, const struct broker *broker, struct error *err)
{
    const struct server_settings *settings = &server->settings;
    if (service_start(&server->service, broker, settings->terms, settings->workers, err) < 0)
        return -1;
    server->owner = broker;
    server->accounts = accounts_new(settings->workers + settings->queue);
    if (!server->accounts)
        return error_memory(err);
    return pending_runs_start(server, &server->pending_runs, err);
}

static void log_warning(const char *message)
{
    server_log("outseal: warning: %s", message);
}

static int start_listening(struct server *server, struct listener *listener,
                           struct microhttpd **daemon, struct error *err)
{
    const struct server_settings *settings = &server->settings;
    struct cluster *cluster = settings->terms->cluster;
    if (listener_open(listener, settings, err) < 0 ||
        (cluster && cluster_start(cluster, server->owner, listener->port, settings->certificate,
                                  log_warning, err) < 0) ||
        microhttpd_start(server, listener, daemon, err) < 0)
        return -1;
    if (listener->exposed)
        log_warning("tokens will cross the network in the clear, as --insecure-http allows");
    broker_ready(server->owner);
    server_log("outseal: listening on %s", listener->address.data);
    return 0;
}

int server_run(const struct broker *broker, const struct server_settings *settings,
               struct error *err)
{
    struct server *server = calloc(1, sizeof *server);
    if (!server)
        return error_memory(err);
    server->settings = *settings;
    name_locks_init(&server->names);
    pthread_mutex_init(&server->trees.mutex, NULL);
    pthread_mutex_init(&server->deadlines.mutex, NULL);
    pthread_mutex_init(&server->sessions.mutex, NULL);
    OWNED(listener_close) struct listener listener = {.socket = -1};
    struct microhttpd *daemon = NULL;
    int result =
        start(server, broker, err) < 0 ? -1 : start_listening(server, &listener, &daemon, err);
    if (result == 0) {
        for (unsigned ticks = 1; !tick(server, TICK_MS); ticks++)
            if (ticks % RECOVERY_TICKS == 0)
                recover_others(server);
        /* A thread that waits for the database's lock cannot be woken. It has promised nothing to
         * its client, so it can simply end with the process. */
        if (!drain(server)) {
            cluster_stop_sweeping(settings->terms->cluster);
            return 0;
        }
    }
    microhttpd_stop(daemon);
    service_stop(&server->service);
    cluster_stop(settings->terms->cluster);
    pending_runs_free(server->pending_runs);
    accounts_free(server->accounts);
    free(server);
    return result;
}
