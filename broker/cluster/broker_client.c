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
    struct tether *tether;
    struct buffer *part;
};

struct tether {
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

static int read_variables(struct tether *tether, struct error *err)
{
    struct protocol_word holder;
    const char *token = variable_get(WORKER_TOKEN);
    tether->url = variable_get(WORKER_BROKER);
    tether->pin = variable_get(WORKER_PIN);
    tether->id = variable_get(WORKER_RUN) ?: "";
    tether->pod = variable_get(WORKER_POD);
    if (!token || !tether->url || !entry_id_is_valid(tether->id) || !tether->pod ||
        units_parse_count(variable_get(WORKER_PATIENCE) ?: "", &tether->patience_ms, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "a worker is started by 'outseal serve --kubernetes', and not by hand");
    struct url url;
    if (url_parse_prefix(tether->url, &url, err) < 0)
        return error_wrap(err, WORKER_BROKER);
    if (url_is_insecure(&url) && !http_insecure_is_allowed())
        return error_set(err, ERROR_REFUSED,
                         "the broker at %s has no TLS, so secrets would cross the network in the "
                         "clear; give 'outseal serve' --tls-cert and --tls-key, or --insecure-http",
                         tether->url);
    if (protocol_random_word(&holder, err) < 0)
        return -1;
    buffer_printf(&tether->headers, "Authorization: Bearer %s.%s%c", token, holder.text, '\0');
    buffer_printf(&tether->headers, WORKER_VERSION_HEADER ": %s%c", protocol_version().text, '\0');
    buffer_append_item(&tether->headers, "Expect:"); /* which would cost a round trip */
    return buffer_check(&tether->headers, err);
}

int tether_open(int cancel_fd, struct tether **out, struct error *err)
{
    struct tether *tether = *out = malloc(sizeof *tether);
    if (!tether)
        return error_memory(err);
    *tether = (struct tether){.cancel_fd = cancel_fd,
                              .broken_fd = eventfd(0, EFD_CLOEXEC),
                              .answered_ms = clock_ms(),
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .journal = -1};
    for (size_t i = 0; i < NEWS_PARTS; i++)
        tether->inlets[i] = (struct inlet){tether, &tether->unsent.parts[i]};
    if (tether->broken_fd < 0)
        return error_errno(err, errno, "cannot start a worker");
    return read_variables(tether, err) < 0 ? -1 : http_open(&tether->http, err);
}

void tether_close(struct tether **held)
{
    struct tether *tether = TAKE(*held);
    if (!tether)
        return;
    pthread_mutex_lock(&tether->mutex);
    tether->closing = true;
    pthread_cond_broadcast(&tether->changed);
    pthread_mutex_unlock(&tether->mutex);
    thread_join(&tether->beat);
    news_free(&tether->unsent);
    buffer_free(&tether->headers);
    http_close(&tether->http);
    fd_close(&tether->broken_fd);
    free(tether);
}

const char *tether_run_id(const struct tether *tether)
{
    return tether->id;
}

/* What is worth another try is ERROR_BUSY. */
static int call_once(const struct tether *tether, struct http *http, struct http_call *call,
                     const char *route, struct error *err)
{
    OWNED_BUFFER url = {0};
    buffer_printf(&url, "%s/worker/%s/%s", tether->url, tether->id, route);
    call->url = buffer_text(&url);
    call->headers = &tether->headers;
    call->direct = true;
    call->pin = tether->pin;
    int result = http_perform(http, call, err);
    call->url = NULL;
    if (result < 0) {
        /* An answer that broke off for no fault of the line could not be kept. */
        bool ours = http_succeeded(call) && call->fault == HTTP_FAULT_LASTING;
        err->kind = ours ? ERROR_SYSTEM : ERROR_BUSY;
        return error_wrap(err, "the broker at %s", tether->url);
    }
    if (http_succeeded(call))
        return 0;
    json_auto_t *problem = json_loads(buffer_text(&call->refusal), 0, NULL);
    return error_set(err, call->status == 429 || call->status > 500 ? ERROR_BUSY : ERROR_DENIED,
                     "the broker answered %ld: %s", call->status, value_text(problem, "detail"));
}

/* Tries until the broker has not answered for as long as a worker may wait. */
static int tell(struct tether *tether, struct http *http, const char *route,
                const struct buffer *body, struct buffer *answer, struct error *err)
{
    error_record(err, ERROR_BUSY, "the worker was held up, and has lost its broker");
    for (uint64_t now; (now = clock_ms()) < tether->answered_ms + tether->patience_ms;) {
        uint64_t left = tether->answered_ms + tether->patience_ms - now;
        uint64_t share = tether->patience_ms / 2 + 1;
        buffer_truncate(answer, 0);
        OWNED_CALL call = {"POST", .body = body, .to = http_keep_in(answer),
                           .most_ms = (unsigned)(left < share ? left : share)};
        int result = call_once(tether, http, &call, route, err);
        if (result == 0 || call.status == 429)
            tether->answered_ms = now;
        if (result == 0 || err->kind != ERROR_BUSY)
            return result;
        clock_sleep_ms(REST_MS);
    }
    return -1;
}

static int read_journal(struct tether *tether, struct buffer *to, struct error *err)
{
    char block[64 * 1024];
    ssize_t size = 0;
    while (tether->journal >= 0 && to->size < PART_BYTES &&
           (size = pread(tether->journal, block, sizeof block, tether->journal_sent)) > 0) {
        buffer_append(to, block, (size_t)size);
        tether->journal_sent += size;
    }
    return size < 0 ? error_errno(err, errno, "cannot read the network log") : 0;
}

/* Waits for something to say, or for the next beat. Returns 0 at the close. */
static int gather(struct tether *tether, struct news *news, struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_BEAT_MS);
    HOLD(&tether->mutex);
    while (!tether->urgent && !tether->draining && !tether->closing &&
           pthread_cond_clockwait(&tether->changed, &tether->mutex, CLOCK_MONOTONIC, &until) == 0)
        ;
    *news = tether->unsent;
    news->number++;
    tether->unsent = (struct news){news->number, .started = news->started};
    tether->urgent = false;
    if (read_journal(tether, &news->parts[NEWS_JOURNAL], err) < 0)
        return -1;
    size_t size = 0;
    for (size_t i = 0; i < NEWS_PARTS; i++)
        size += news->parts[i].size;
    if (tether->draining && size == 0) {
        tether->draining = false;
        tether->journal = -1;
    }
    pthread_cond_broadcast(&tether->changed);
    return !tether->closing;
}

static int send_news(struct tether *tether, struct http *http, struct error *err)
{
    OWNED_NEWS news = {0};
    OWNED_BUFFER body = {0};
    OWNED_BUFFER answer = {0};
    int more = gather(tether, &news, err);
    if (more <= 0)
        return more;
    news_encode(&news, &body);
    if (buffer_check(&body, err) < 0 || tell(tether, http, "news", &body, &answer, err) < 0)
        return -1;
    if (buffer_text(&answer)[0]) {
        HOLD(&tether->mutex);
        tether->cancelled = true;
        eventfd_write(tether->cancel_fd, 1);
    }
    if (body.size < PART_BYTES / 4)
        clock_sleep_ms(GATHER_MS);
    return 1;
}

static void *keep_beating(void *context)
{
    struct tether *tether = context;
    struct error err;
    OWNED_HTTP *http = NULL;
    int result = http_open(&http, &err) < 0 ? -1 : 1;
    while (result > 0)
        result = send_news(tether, http, &err);
    if (result == 0)
        return NULL;
    HOLD(&tether->mutex);
    tether->broken = true;
    tether->breakage = err;
    eventfd_write(tether->cancel_fd, 1);
    eventfd_write(tether->broken_fd, 1);
    pthread_cond_broadcast(&tether->changed);
    return NULL;
}

int tether_claim(struct tether *tether, struct buffer *assignment, struct error *err)
{
    OWNED_BUFFER pod = {0};
    buffer_printf(&pod, "%s", tether->pod);
    if (tell(tether, tether->http, "claim", &pod, assignment, err) < 0)
        return -1;
    int failure = thread_start(&tether->beat, keep_beating, tether);
    return failure ? error_errno(err, failure, "cannot start a thread") : 0;
}

/* The beat says when the broker is lost, or has waited long enough. */
static bool may_try_again(int cancel_fd, const struct error *err)
{
    return err->kind == ERROR_BUSY &&
           poll(&(struct pollfd){cancel_fd, .events = POLLIN}, 1, TRANSFER_REST_MS) <= 0;
}

static unsigned patience_s(const struct tether *tether)
{
    return (unsigned)(tether->patience_ms / 1000 + 1);
}

int tether_fetch_cargo(struct tether *tether, int file, struct error *err)
{
    for (;;) {
        if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
            return error_errno(err, errno, "cannot keep the cargo");
        OWNED_CALL call = {"GET", .patience_s = patience_s(tether), .cancel_fd = &tether->cancel_fd,
                           .to = disk_sink(&file)};
        if (call_once(tether, tether->http, &call, "cargo", err) == 0)
            return lseek(file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "the cargo") : 0;
        if (!may_try_again(tether->cancel_fd, err))
            return -1;
    }
}

void tether_start(struct tether *tether, int journal)
{
    HOLD(&tether->mutex);
    tether->journal = journal;
    tether->unsent.started = tether->urgent = true;
    pthread_cond_broadcast(&tether->changed);
}

static int check_whole(const struct tether *tether, struct error *err)
{
    if (tether->broken)
        *err = tether->breakage;
    return tether->broken ? -1 : 0;
}

static int write_to_inlet(void *context, const void *data, size_t size, struct error *err)
{
    const struct inlet *inlet = context;
    struct tether *tether = inlet->tether;
    HOLD(&tether->mutex);
    while (inlet->part->size >= PART_BYTES && !tether->broken)
        pthread_cond_wait(&tether->changed, &tether->mutex);
    if (check_whole(tether, err) < 0)
        return -1;
    buffer_append(inlet->part, data, size);
    tether->urgent = true;
    pthread_cond_broadcast(&tether->changed);
    return buffer_check(inlet->part, err);
}

struct sink tether_sink(struct tether *tether, enum news_part part)
{
    return (struct sink){write_to_inlet, &tether->inlets[part]};
}

int tether_drain(struct tether *tether, struct error *err)
{
    HOLD(&tether->mutex);
    tether->draining = true;
    pthread_cond_broadcast(&tether->changed);
    while (tether->draining && !tether->broken)
        pthread_cond_wait(&tether->changed, &tether->mutex);
    return check_whole(tether, err);
}

bool tether_was_cancelled(struct tether *tether)
{
    HOLD(&tether->mutex);
    return tether->cancelled;
}

static void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

int tether_deliver(struct tether *tether, int file, const struct digest *account, struct error *err)
{
    char route[sizeof "result/" + sizeof(struct digest_text)];
    snprintf(route, sizeof route, "result/%s", digest_hex(account).text);
    OWNED_FD copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    OWNED(stream_close) FILE *upload = copy < 0 ? NULL : fdopen(copy, "r");
    if (!upload)
        return error_errno(err, errno, "cannot read the result");
    fd_take(&copy);
    for (;;) {
        OWNED_CALL call = {"POST", .patience_s = patience_s(tether),
                           .cancel_fd = &tether->broken_fd, .grace_s = 1, .upload = upload};
        if (call_once(tether, tether->http, &call, route, err) == 0)
            return 0;
        if (!may_try_again(tether->broken_fd, err))
            return -1;
    }
}
