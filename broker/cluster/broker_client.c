#include "broker/cluster/broker_client.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "artifacts/receipt/signed_json.h"
#include "base/env_var.h"
#include "base/http_client.h"
#include "base/mutex.h"
#include "base/os/disk.h"
#include "base/threads.h"
#include "net/egress/url.h"

enum {
    PART_BYTES = 1024 * 1024,
    GATHER_MS = 10, /* between two pieces of news that are not full */
    REST_MS = 200,
    TRANSFER_REST_MS = 1000,
};

struct inlet {
    struct broker_client *broker_client;
    struct buffer *part;
};

struct broker_client {
    const char *url;
    const char *pin;
    const char *id;
    const char *pod;
    uint64_t patience_ms;
    struct buffer headers;
    struct http *http; /* the main thread's */
    int cancel_fd;
    int broken_fd;
    struct inlet inlets[NEWS_PARTS];
    struct thread beat;
    uint64_t answered_ms; /* when the last request that was answered began */

    /* The rest is under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct news unsent;
    int journal;
    off_t journal_sent;
    bool urgent;
    bool draining; /* until all is sent */
    bool cancelled;
    bool closing;
    bool broken;
    struct error breakage;
};

static int read_variables(struct broker_client *broker_client, struct error *err)
{
    struct protocol_word holder;
    const char *token = env_var_get(WORKER_TOKEN);
    broker_client->url = env_var_get(WORKER_BROKER);
    broker_client->pin = env_var_get(WORKER_PIN);
    broker_client->id = env_var_get(WORKER_RUN) ?: "";
    broker_client->pod = env_var_get(WORKER_POD);
    if (!token || !broker_client->url || !entry_id_is_valid(broker_client->id) ||
        !broker_client->pod ||
        units_parse_count(env_var_get(WORKER_PATIENCE) ?: "", &broker_client->patience_ms, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "a worker is started by 'outseal serve --kubernetes', and not by hand");
    struct url url;
    if (url_parse_prefix(broker_client->url, &url, err) < 0)
        return error_wrap(err, WORKER_BROKER);
    if (url_is_insecure(&url) && !http_insecure_is_allowed())
        return error_set(err, ERROR_REFUSED,
                         "the broker at %s has no TLS, so secrets would cross the network in the "
                         "clear; give 'outseal serve' --tls-cert and --tls-key, or --insecure-http",
                         broker_client->url);
    if (protocol_random_word(&holder, err) < 0)
        return -1;
    buffer_printf(&broker_client->headers, "Authorization: Bearer %s.%s%c", token, holder.text,
                  '\0');
    buffer_printf(&broker_client->headers, WORKER_VERSION_HEADER ": %s%c", protocol_version().text,
                  '\0');
    buffer_append_item(&broker_client->headers, "Expect:"); /* which would cost a round trip */
    return buffer_check(&broker_client->headers, err);
}

int broker_client_open(int cancel_fd, struct broker_client **out, struct error *err)
{
    struct broker_client *broker_client = *out = malloc(sizeof *broker_client);
    if (!broker_client)
        return error_memory(err);
    *broker_client = (struct broker_client){.cancel_fd = cancel_fd,
                                            .broken_fd = eventfd(0, EFD_CLOEXEC),
                                            .answered_ms = clock_ms(),
                                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                                            .changed = PTHREAD_COND_INITIALIZER,
                                            .journal = -1};
    for (size_t i = 0; i < NEWS_PARTS; i++)
        broker_client->inlets[i] = (struct inlet){broker_client, &broker_client->unsent.parts[i]};
    if (broker_client->broken_fd < 0)
        return error_errno(err, errno, "cannot start a worker");
    return read_variables(broker_client, err) < 0 ? -1 : http_open(&broker_client->http, err);
}

void broker_client_close(struct broker_client **held)
{
    struct broker_client *broker_client = TAKE(*held);
    if (!broker_client)
        return;
    pthread_mutex_lock(&broker_client->mutex);
    broker_client->closing = true;
    pthread_cond_broadcast(&broker_client->changed);
    pthread_mutex_unlock(&broker_client->mutex);
    thread_join(&broker_client->beat);
    news_free(&broker_client->unsent);
    buffer_free(&broker_client->headers);
    http_close(&broker_client->http);
    fd_close(&broker_client->broken_fd);
    free(broker_client);
}

const char *broker_client_run_id(const struct broker_client *broker_client)
{
    return broker_client->id;
}

/* What is worth another try is ERROR_BUSY. */
static int call_once(const struct broker_client *broker_client, struct http *http,
                     struct http_call *call, const char *route, struct error *err)
{
    OWNED_BUFFER url = {0};
    buffer_printf(&url, "%s/worker/%s/%s", broker_client->url, broker_client->id, route);
    call->url = buffer_text(&url);
    call->headers = &broker_client->headers;
    call->direct = true;
    call->pin = broker_client->pin;
    int result = http_perform(http, call, err);
    call->url = NULL;
    if (result < 0) {
        /* An answer that broke off for no fault of the line could not be kept. */
        bool ours = http_succeeded(call) && call->fault == HTTP_FAULT_LASTING;
        err->kind = ours ? ERROR_SYSTEM : ERROR_BUSY;
        return error_wrap(err, "the broker at %s", broker_client->url);
    }
    if (http_succeeded(call))
        return 0;
    json_auto_t *problem = json_loads(buffer_text(&call->refusal), 0, NULL);
    return error_set(err, call->status == 429 || call->status > 500 ? ERROR_BUSY : ERROR_DENIED,
                     "the broker answered %ld: %s", call->status, value_text(problem, "detail"));
}

/* Tries until the broker has not answered for as long as a worker may wait. */
static int tell(struct broker_client *broker_client, struct http *http, const char *route,
                const struct buffer *body, struct buffer *answer, struct error *err)
{
    error_record(err, ERROR_BUSY, "the worker was held up, and has lost its broker");
    for (uint64_t now;
         (now = clock_ms()) < broker_client->answered_ms + broker_client->patience_ms;) {
        uint64_t left = broker_client->answered_ms + broker_client->patience_ms - now;
        uint64_t share = broker_client->patience_ms / 2 + 1;
        buffer_truncate(answer, 0);
        OWNED_CALL call = {"POST", .body = body, .to = http_keep_in(answer),
                           .most_ms = (unsigned)(left < share ? left : share)};
        int result = call_once(broker_client, http, &call, route, err);
        if (result == 0 || call.status == 429)
            broker_client->answered_ms = now;
        if (result == 0 || err->kind != ERROR_BUSY)
            return result;
        clock_sleep_ms(REST_MS);
    }
    return -1;
}

static int read_journal(struct broker_client *broker_client, struct buffer *to, struct error *err)
{
    char block[64 * 1024];
    ssize_t size = 0;
    while (broker_client->journal >= 0 && to->size < PART_BYTES &&
           (size = pread(broker_client->journal, block, sizeof block,
                         broker_client->journal_sent)) > 0) {
        buffer_append(to, block, (size_t)size);
        broker_client->journal_sent += size;
    }
    return size < 0 ? error_errno(err, errno, "cannot read the network log") : 0;
}

/* Waits for something to say, or for the next beat. Returns 0 at the close. */
static int gather(struct broker_client *broker_client, struct news *news, struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_BEAT_MS);
    HOLD(&broker_client->mutex);
    while (!broker_client->urgent && !broker_client->draining && !broker_client->closing &&
           pthread_cond_clockwait(&broker_client->changed, &broker_client->mutex, CLOCK_MONOTONIC,
                                  &until) == 0)
        ;
    *news = broker_client->unsent;
    news->number++;
    broker_client->unsent = (struct news){news->number, .started = news->started};
    broker_client->urgent = false;
    if (read_journal(broker_client, &news->parts[NEWS_JOURNAL], err) < 0)
        return -1;
    size_t size = 0;
    for (size_t i = 0; i < NEWS_PARTS; i++)
        size += news->parts[i].size;
    if (broker_client->draining && size == 0) {
        broker_client->draining = false;
        broker_client->journal = -1;
    }
    pthread_cond_broadcast(&broker_client->changed);
    return !broker_client->closing;
}

static int send_news(struct broker_client *broker_client, struct http *http, struct error *err)
{
    OWNED_NEWS news = {0};
    OWNED_BUFFER body = {0};
    OWNED_BUFFER answer = {0};
    int more = gather(broker_client, &news, err);
    if (more <= 0)
        return more;
    news_encode(&news, &body);
    if (buffer_check(&body, err) < 0 || tell(broker_client, http, "news", &body, &answer, err) < 0)
        return -1;
    if (buffer_text(&answer)[0]) {
        HOLD(&broker_client->mutex);
        broker_client->cancelled = true;
        eventfd_write(broker_client->cancel_fd, 1);
    }
    if (body.size < PART_BYTES / 4)
        clock_sleep_ms(GATHER_MS);
    return 1;
}

static void *keep_beating(void *context)
{
    struct broker_client *broker_client = context;
    struct error err;
    OWNED_HTTP *http = NULL;
    int result = http_open(&http, &err) < 0 ? -1 : 1;
    while (result > 0)
        result = send_news(broker_client, http, &err);
    if (result == 0)
        return NULL;
    HOLD(&broker_client->mutex);
    broker_client->broken = true;
    broker_client->breakage = err;
    eventfd_write(broker_client->cancel_fd, 1);
    eventfd_write(broker_client->broken_fd, 1);
    pthread_cond_broadcast(&broker_client->changed);
    return NULL;
}

int broker_client_claim(struct broker_client *broker_client, struct buffer *assignment,
                        struct error *err)
{
    OWNED_BUFFER pod = {0};
    buffer_printf(&pod, "%s", broker_client->pod);
    if (tell(broker_client, broker_client->http, "claim", &pod, assignment, err) < 0)
        return -1;
    int failure = thread_start(&broker_client->beat, keep_beating, broker_client);
    return failure ? error_errno(err, failure, "cannot start a thread") : 0;
}

/* The beat says when the broker is lost, or has waited long enough. */
static bool may_try_again(int cancel_fd, const struct error *err)
{
    return err->kind == ERROR_BUSY &&
           poll(&(struct pollfd){cancel_fd, .events = POLLIN}, 1, TRANSFER_REST_MS) <= 0;
}

static unsigned patience_s(const struct broker_client *broker_client)
{
    return (unsigned)(broker_client->patience_ms / 1000 + 1);
}

int broker_client_fetch_cargo(struct broker_client *broker_client, int file, struct error *err)
{
    for (;;) {
        if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
            return error_errno(err, errno, "cannot keep the cargo");
        OWNED_CALL call = {"GET", .patience_s = patience_s(broker_client),
                           .cancel_fd = &broker_client->cancel_fd, .to = disk_sink(&file)};
        if (call_once(broker_client, broker_client->http, &call, "cargo", err) == 0)
            return lseek(file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "the cargo") : 0;
        if (!may_try_again(broker_client->cancel_fd, err))
            return -1;
    }
}

void broker_client_start(struct broker_client *broker_client, int journal)
{
    HOLD(&broker_client->mutex);
    broker_client->journal = journal;
    broker_client->unsent.started = broker_client->urgent = true;
    pthread_cond_broadcast(&broker_client->changed);
}

static int check_whole(const struct broker_client *broker_client, struct error *err)
{
    if (broker_client->broken)
        *err = broker_client->breakage;
    return broker_client->broken ? -1 : 0;
}

static int write_to_inlet(void *context, const void *data, size_t size, struct error *err)
{
    const struct inlet *inlet = context;
    struct broker_client *broker_client = inlet->broker_client;
    HOLD(&broker_client->mutex);
    while (inlet->part->size >= PART_BYTES && !broker_client->broken)
        pthread_cond_wait(&broker_client->changed, &broker_client->mutex);
    if (check_whole(broker_client, err) < 0)
        return -1;
    buffer_append(inlet->part, data, size);
    broker_client->urgent = true;
    pthread_cond_broadcast(&broker_client->changed);
    return buffer_check(inlet->part, err);
}

struct sink broker_client_sink(struct broker_client *broker_client, enum news_part part)
{
    return (struct sink){write_to_inlet, &broker_client->inlets[part]};
}

int broker_client_drain(struct broker_client *broker_client, struct error *err)
{
    HOLD(&broker_client->mutex);
    broker_client->draining = true;
    pthread_cond_broadcast(&broker_client->changed);
    while (broker_client->draining && !broker_client->broken)
        pthread_cond_wait(&broker_client->changed, &broker_client->mutex);
    return check_whole(broker_client, err);
}

bool broker_client_was_cancelled(struct broker_client *broker_client)
{
    HOLD(&broker_client->mutex);
    return broker_client->cancelled;
}

static void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

int broker_client_deliver(struct broker_client *broker_client, int file,
                          const struct digest *account, struct error *err)
{
    char route[sizeof "result/" + sizeof(struct digest_text)];
    snprintf(route, sizeof route, "result/%s", digest_hex(account).text);
    OWNED_FD copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    OWNED(stream_close) FILE *upload = copy < 0 ? NULL : fdopen(copy, "r");
    if (!upload)
        return error_errno(err, errno, "cannot read the result");
    fd_take(&copy);
    for (;;) {
        OWNED_CALL call = {"POST", .patience_s = patience_s(broker_client),
                           .cancel_fd = &broker_client->broken_fd, .grace_s = 1, .upload = upload};
        if (call_once(broker_client, broker_client->http, &call, route, err) == 0)
            return 0;
        if (!may_try_again(broker_client->broken_fd, err))
            return -1;
    }
}
