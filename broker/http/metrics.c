#include "broker/http/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "broker/http/deadlines.h"
#include "broker/http/exchange.h"
#include "broker/http/pending_runs.h"

static const char *const outcomes[METRICS_OUTCOMES] = {
    "exited",    "signaled",        "timeout", "memory_limit", "outbox_limit",
    "cancelled", "secret_withheld", "failed",  "refused"};
static const uint64_t bucket_ms[METRICS_BUCKETS] = {25,   50,   100,   250,    500,
                                                    1000, 5000, 30000, 300000, UINT64_MAX};

void metrics_count_request(struct metrics *metrics, const struct route *route, unsigned status)
{
    metrics->requests[route ? route - routes : ROUTES_MAX][status % METRICS_STATUSES]++;
}

void metrics_count_run(struct metrics *metrics, const char *status, uint64_t ms)
{
    for (size_t i = 0; i < METRICS_OUTCOMES; i++)
        metrics->runs[i] += strcmp(status, outcomes[i]) == 0;
    size_t bucket = 0;
    while (ms > bucket_ms[bucket])
        bucket++;
    metrics->run_buckets[bucket]++;
    metrics->run_ms += ms;
}

static void add_heading(struct buffer *to, const char *name, const char *type, const char *help)
{
    buffer_printf(to, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_gauge(struct buffer *to, const char *name, const char *help, uint64_t value)
{
    add_heading(to, name, "gauge", help);
    buffer_printf(to, "%s %" PRIu64 "\n", name, value);
}

static void add_requests(struct buffer *to, const struct metrics *metrics)
{
    add_heading(to, "outseal_http_requests_total", "counter", "Requests that have ended.");
    for (size_t i = 0; i <= ROUTES_MAX; i++) {
        for (unsigned status = 0; status < METRICS_STATUSES; status++) {
            uint64_t count = metrics->requests[i][status];
            if (count > 0)
                buffer_printf(to,
                              "outseal_http_requests_total{method=\"%s\",route=\"%s\",code=\"%u\"} "
                              "%" PRIu64 "\n",
                              i < ROUTES_MAX ? routes[i].method : "other",
                              i < ROUTES_MAX ? routes[i].pattern : "other", status, count);
        }
    }
}

static void add_runs(struct buffer *to, const struct metrics *metrics)
{
    add_heading(to, "outseal_runs_total", "counter", "Runs that have left the queue and ended.");
    for (size_t i = 0; i < METRICS_OUTCOMES; i++)
        buffer_printf(to, "outseal_runs_total{status=\"%s\"} %" PRIu64 "\n", outcomes[i],
                      (uint64_t)metrics->runs[i]);
    add_heading(to, "outseal_run_duration_seconds", "histogram", "From the queue to the receipt.");
    uint64_t count = 0;
    for (size_t i = 0; i < METRICS_BUCKETS; i++)
        buffer_printf(to, "outseal_run_duration_seconds_bucket{le=\"%s\"} %" PRIu64 "\n",
                      bucket_ms[i] == UINT64_MAX ? "+Inf" : units_thousandths(bucket_ms[i]).text,
                      count += metrics->run_buckets[i]);
    buffer_printf(to, "outseal_run_duration_seconds_sum %.3f\n", (double)metrics->run_ms / 1000);
    buffer_printf(to, "outseal_run_duration_seconds_count %" PRIu64 "\n", count);
}

static void add_process(struct buffer *to)
{
    char status[4096];
    uint64_t files = 0;
    OWNED_FD dir = dir_open(AT_FDCWD, "/proc/self/fd");
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    while (stream && dir_next(stream))
        files++;
    io_read_setting(AT_FDCWD, "/proc/self/status", status, sizeof status);
    add_gauge(to, "process_open_fds", "Open descriptors.", files);
    add_gauge(to, "process_resident_memory_bytes", "Resident memory, without the containers'.",
              io_setting_field(status, "VmRSS:") * KIB);
}

int route_metrics(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    struct server *server = exchange->server;
    struct queued_run_counts counts = pending_runs_count(server->pending_runs);
    OWNED_BUFFER text = {0};
    add_requests(&text, &server->metrics);
    add_runs(&text, &server->metrics);
    add_gauge(&text, "outseal_runs_running", "Runs that have a worker.", counts.running);
    add_gauge(&text, "outseal_runs_queued", "Runs that wait for one.",
              counts.held - counts.running);
    add_gauge(&text, "outseal_workers", "Runs that can go on at once.", server->settings.workers);
    add_gauge(&text, "outseal_http_connections", "Open connections.",
              deadlines_count(&server->deadlines));
    add_process(&text);
    return reply_text(&exchange->reply, "text/plain; version=0.0.4; charset=utf-8", &text, err);
}
