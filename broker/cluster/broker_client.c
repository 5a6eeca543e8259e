#include "broker/cluster/broker_client.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/env_var.h"
#include "base/http_client.h"
#include "base/mutex.h"
#include "base/os/disk.h"
#include "base/threads.h"
#include "net/egress/url.h"

enum {
    PART_BYTES = 1024 * 1024,
    UPDATE_INTERVAL_MS = 10, /* the pause after an update that is not full */
    RETRY_DELAY_MS = 200,
    TRANSFER_RETRY_DELAY_MS = 1000,
};

struct part_writer {
    struct broker_client *client;
    struct buffer *part;
};

struct broker_client {
    const char *url;
    const char *pin;
    const char *id;
    const char *pod;
    uint64_t timeout_ms;
    struct buffer bearer;
    struct buffer headers;
    struct http *http; /* for the main thread only */
    int cancel_fd;
    int broken_fd;
    struct part_writer writers[UPDATE_PARTS];
    struct thread heartbeat;
    uint64_t answered_ms; /* when the last request that was answered began */

    /* The rest is under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct worker_update unsent;
    int journal;
    off_t journal_sent;
    bool urgent;
    bool draining; /* until everything has been sent */
    bool cancelled;
    bool closing;
    bool broken;
    struct error failure;
};

static int read_variables(struct broker_client *client, struct error *err)
{
    struct protocol_text worker_id;
    const char *token = env_var_get(WORKER_TOKEN);
    client->url = env_var_get(WORKER_BROKER);
    client->pin = env_var_get(WORKER_PIN);
    client->id = env_var_get(WORKER_RUN) ?: "";
    client->pod = env_var_get(WORKER_POD);
    if (!token || !client->url || !entry_id_is_valid(client->id) || !client->pod ||
        units_parse_count(env_var_get(WORKER_TIMEOUT) ?: "", &client->timeout_ms, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "a worker is started by 'outseal serve --kubernetes', and not by hand");
    struct url url;
    if (url_parse_prefix(client->url, &url, err) < 0)
        return error_wrap(err, WORKER_BROKER);
    if (url_is_insecure(&url) && !http_insecure_is_allowed())
        return error_set(err, ERROR_REFUSED,
                         "the broker at %s has no TLS, so secrets would cross the network in the "
                         "clear; give 'outseal serve' --tls-cert and --tls-key, or --insecure-http",
                         client->url);
    if (protocol_random_secret(&worker_id, err) < 0)
        return -1;
    buffer_printf(&client->bearer, "%s.%s", token, worker_id.text);
    buffer_printf(&client->headers, WORKER_VERSION_HEADER ": %s%c", protocol_version().text, '\0');
    /* A 100 Continue would cost a round trip. */
    buffer_append_item(&client->headers, "Expect:");
    return buffer_check(&client->bearer, err) < 0 ? -1 : buffer_check(&client->headers, err);
}

int broker_client_open(int cancel_fd, struct broker_client **out, struct error *err)
{
    struct broker_client *client = *out = malloc(sizeof *client);
    if (!client)
        return error_memory(err);
    *client = (struct broker_client){.cancel_fd = cancel_fd,
                                     .broken_fd = eventfd(0, EFD_CLOEXEC),
                                     .answered_ms = clock_ms(),
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .journal = -1};
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        client->writers[i] =
            (struct part_writer){.client = client, .part = &client->unsent.parts[i]};
    if (client->broken_fd < 0)
        return error_errno(err, errno, "cannot start a worker");
    return read_variables(client, err) < 0 ? -1 : http_open(&client->http, err);
}

void broker_client_close(struct broker_client **held)
{
    struct broker_client *client = TAKE(*held);
    if (!client)
        return;
    pthread_mutex_lock(&client->mutex);
    client->closing = true;
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->mutex);
    thread_join(&client->heartbeat);
    worker_update_free(&client->unsent);
    buffer_free(&client->bearer);
    buffer_free(&client->headers);
    http_close(&client->http);
    fd_close(&client->broken_fd);
    free(client);
}

const char *broker_client_run_id(const struct broker_client *client)
{
    return client->id;
}

/* A failure that is worth another attempt is reported as ERROR_BUSY. */
static int call_once(const struct broker_client *client, struct http *http, struct http_call *call,
                     const char *route, struct error *err)
{
    OWNED_BUFFER url = {0};
    buffer_printf(&url, "%s/worker/%s/%s", client->url, client->id, route);
    call->url = buffer_text(&url);
    call->bearer = client->bearer.data;
    call->headers = &client->headers;
    call->direct = true;
    call->pin = client->pin;
    int result = http_perform(http, call, err);
    call->url = NULL;
    if (result < 0) {
        /* If a good answer broke off and the connection was not at fault, the worker could not save
         * it. */
        bool ours = http_succeeded(call) && call->fault == HTTP_FAULT_PERMANENT;
        err->kind = ours ? ERROR_SYSTEM : ERROR_BUSY;
        return error_wrap(err, "the broker at %s", client->url);
    }
    if (http_succeeded(call))
        return 0;
    return error_set(err, call->status == 429 || call->status > 500 ? ERROR_BUSY : ERROR_DENIED,
                     "the broker answered %ld: %s", call->status,
                     http_refusal_text(call, "detail"));
}

/* Retries until the broker has been silent for the worker's whole timeout. */
static int post_with_retries(struct broker_client *client, struct http *http, const char *route,
                             const struct buffer *body, struct buffer *answer, struct error *err)
{
    error_record(err, ERROR_BUSY, "the worker was held up, and has lost its broker");
    bool has_cause = false;
    for (uint64_t now; (now = clock_ms()) < client->answered_ms + client->timeout_ms;) {
        uint64_t left = client->answered_ms + client->timeout_ms - now;
        uint64_t share = client->timeout_ms / 2 + 1;
        buffer_truncate(answer, 0);
        OWNED_CALL call = {.method = "POST",
                           .body = body,
                           .to = http_answer_sink(answer),
                           .max_ms = (unsigned)(left < share ? left : share)};
        struct error failure;
        int result = call_once(client, http, &call, route, &failure);
        if (result == 0 || call.status == 429)
            client->answered_ms = now;
        if (result == 0)
            return 0;
        /* An attempt near the deadline may fail for lack of time alone, which hides the cause. */
        if (!has_cause || left >= share || failure.kind != ERROR_BUSY)
            *err = failure;
        if (failure.kind != ERROR_BUSY)
            return -1;
        has_cause = true;
        clock_sleep_ms(RETRY_DELAY_MS);
    }
    return -1;
}

static int read_journal(struct broker_client *client, struct buffer *to, struct error *err)
{
    char block[64 * 1024];
    ssize_t size = 0;
    while (client->journal >= 0 && to->size < PART_BYTES &&
           (size = pread(client->journal, block, sizeof block, client->journal_sent)) > 0) {
        buffer_append(to, block, (size_t)size);
        client->journal_sent += size;
    }
    return size < 0 ? error_errno(err, errno, "cannot read the network log") : 0;
}

/* Waits until there is something to send, or a heartbeat is due. Returns 1, or 0 if the client is
 * closing. */
static int wait_for_update(struct broker_client *client, struct worker_update *update,
                           struct error *err)
{
    struct timespec until = clock_after_ms(WORKER_HEARTBEAT_MS);
    MUTEX_GUARD(&client->mutex);
    while (!client->urgent && !client->draining && !client->closing &&
           pthread_cond_clockwait(&client->changed, &client->mutex, CLOCK_MONOTONIC, &until) == 0)
        ;
    *update = client->unsent;
    update->number++;
    client->unsent = (struct worker_update){.number = update->number, .started = update->started};
    client->urgent = false;
    if (read_journal(client, &update->parts[UPDATE_JOURNAL], err) < 0)
        return -1;
    size_t size = 0;
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        size += update->parts[i].size;
    if (client->draining && size == 0) {
        client->draining = false;
        client->journal = -1;
    }
    pthread_cond_broadcast(&client->changed);
    return !client->closing;
}

static int send_update(struct broker_client *client, struct http *http, struct error *err)
{
    OWNED_WORKER_UPDATE update = {0};
    OWNED_BUFFER body = {0};
    OWNED_BUFFER answer = {0};
    int more = wait_for_update(client, &update, err);
    if (more <= 0)
        return more;
    worker_update_encode(&update, &body);
    if (buffer_check(&body, err) < 0 ||
        post_with_retries(client, http, "update", &body, &answer, err) < 0)
        return -1;
    if (buffer_text(&answer)[0]) {
        MUTEX_GUARD(&client->mutex);
        client->cancelled = true;
        eventfd_write(client->cancel_fd, 1);
    }
    if (body.size < PART_BYTES / 4)
        clock_sleep_ms(UPDATE_INTERVAL_MS);
    return 1;
}

static void *send_updates(void *context)
{
    struct broker_client *client = context;
    struct error err;
    OWNED_HTTP *http = NULL;
    int result = http_open(&http, &err) < 0 ? -1 : 1;
    while (result > 0)
        result = send_update(client, http, &err);
    if (result == 0)
        return NULL;
    MUTEX_GUARD(&client->mutex);
    client->broken = true;
    client->failure = err;
    eventfd_write(client->cancel_fd, 1);
    eventfd_write(client->broken_fd, 1);
    pthread_cond_broadcast(&client->changed);
    return NULL;
}

int broker_client_claim(struct broker_client *client, struct buffer *assignment, struct error *err)
{
    OWNED_BUFFER pod = {0};
    buffer_printf(&pod, "%s", client->pod);
    if (post_with_retries(client, client->http, "claim", &pod, assignment, err) < 0)
        return -1;
    int failure = thread_start(&client->heartbeat, send_updates, client);
    return failure ? error_errno(err, failure, "cannot start a thread") : 0;
}

/* A transfer has no deadline of its own. The heartbeat thread signals `cancel_fd` when the broker
 * is lost, or when the broker has waited long enough. */
static bool may_try_again(int cancel_fd, const struct error *err)
{
    return err->kind == ERROR_BUSY && !io_await(cancel_fd, TRANSFER_RETRY_DELAY_MS);
}

static unsigned timeout_s(const struct broker_client *client)
{
    return (unsigned)(client->timeout_ms / 1000 + 1);
}

int broker_client_fetch_transfer_set(struct broker_client *client, int file, struct error *err)
{
    for (;;) {
        if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
            return error_errno(err, errno, "cannot save what the broker sends");
        OWNED_CALL call = {.method = "GET",
                           .stall_timeout_s = timeout_s(client),
                           .cancel_fd = &client->cancel_fd,
                           .to = disk_sink(&file)};
        if (call_once(client, client->http, &call, "files", err) == 0)
            return lseek(file, 0, SEEK_SET) < 0
                       ? error_errno(err, errno, "cannot read what the broker sent")
                       : 0;
        if (!may_try_again(client->cancel_fd, err))
            return -1;
    }
}

void broker_client_start(struct broker_client *client, int journal)
{
    MUTEX_GUARD(&client->mutex);
    client->journal = journal;
    client->unsent.started = client->urgent = true;
    pthread_cond_broadcast(&client->changed);
}

static int check_not_broken(const struct broker_client *client, struct error *err)
{
    if (client->broken)
        *err = client->failure;
    return client->broken ? -1 : 0;
}

static int write_to_part(void *context, const void *data, size_t size, struct error *err)
{
    const struct part_writer *writer = context;
    struct broker_client *client = writer->client;
    MUTEX_GUARD(&client->mutex);
    while (writer->part->size >= PART_BYTES && !client->broken)
        pthread_cond_wait(&client->changed, &client->mutex);
    if (check_not_broken(client, err) < 0)
        return -1;
    buffer_append(writer->part, data, size);
    client->urgent = true;
    pthread_cond_broadcast(&client->changed);
    return buffer_check(writer->part, err);
}

struct sink broker_client_sink(struct broker_client *client, enum update_part part)
{
    return (struct sink){write_to_part, &client->writers[part]};
}

int broker_client_drain(struct broker_client *client, struct error *err)
{
    MUTEX_GUARD(&client->mutex);
    client->draining = true;
    pthread_cond_broadcast(&client->changed);
    while (client->draining && !client->broken)
        pthread_cond_wait(&client->changed, &client->mutex);
    return check_not_broken(client, err);
}

bool broker_client_was_cancelled(struct broker_client *client)
{
    MUTEX_GUARD(&client->mutex);
    return client->cancelled;
}

static void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

int broker_client_deliver(struct broker_client *client, int file, const struct digest *report,
                          struct error *err)
{
    char route[sizeof "result/" + sizeof(struct digest_text)];
    snprintf(route, sizeof route, "result/%s", digest_hex(report).text);
    OWNED_FD copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    OWNED(stream_close) FILE *upload = copy < 0 ? NULL : fdopen(copy, "r");
    if (!upload)
        return error_errno(err, errno, "cannot read the result");
    fd_take(&copy);
    for (;;) {
        OWNED_CALL call = {.method = "POST",
                           .stall_timeout_s = timeout_s(client),
                           .cancel_fd = &client->broken_fd,
                           .grace_s = 1,
                           .upload = upload};
        if (call_once(client, client->http, &call, route, err) == 0)
            return 0;
        if (!may_try_again(client->broken_fd, err))
            return -1;
    }
}
