#include "broker/remote/input_sender.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "artifacts/receipt/json_values.h"

enum {
    PIECE_BYTES = 128 * 1024,
    MAX_RETRIES = 30,
    RETRY_DELAY_MS = 1000,
};

/* Takes ownership of `piece`. Returns 1, or 0 if the command takes no more input. */
static int post(struct input_sender *sender, const char *action, json_t *piece, struct error *err)
{
    json_auto_t *owned = piece;
    OWNED_BUFFER body = {0};
    char target[64];
    snprintf(target, sizeof target, "/v1/runs/%s/%s", sender->id, action);
    if (owned && value_dump(owned, JSON_COMPACT, &body, err) < 0)
        return -1;
    for (int retries = 0; !io_is_ready(sender->stop_fd); retries++) {
        OWNED_CALL call = {
            .method = "POST", .body = &body, .waits = true, .cancel_fd = &sender->stop_fd};
        if (connection_call(&sender->remote, &call, target, NULL, err) == 0) {
            json_auto_t *answer = http_answer_json(&call, 0);
            return json_is_true(json_object_get(answer, "open"));
        }
        if ((err->kind != ERROR_SYSTEM && err->kind != ERROR_BUSY) || retries == MAX_RETRIES)
            return -1;
        io_await(sender->stop_fd, RETRY_DELAY_MS);
    }
    return 0;
}

static int send_all(struct input_sender *sender, struct error *err)
{
    const struct run_request *request = sender->request;
    struct pollfd events[] = {
        {.fd = sender->stop_fd, .events = POLLIN},
        {.fd = request->stdin_fd, .events = POLLIN},
        {.fd = request->resize_fd ? *request->resize_fd : -1, .events = POLLIN},
    };
    OWNED_MEMORY char *bytes = malloc(PIECE_BYTES);
    for (uint64_t offset = 0; bytes;) {
        poll(events, COUNT_OF(events), -1);
        if (events[0].revents)
            return 0;
        json_t *piece = json_pack("{sI}", "offset", (json_int_t)offset);
        struct winsize terminal;
        if (events[2].revents && read(events[2].fd, &terminal, sizeof terminal) == sizeof terminal)
            value_set(&piece, "terminal", json_sprintf("%ux%u", terminal.ws_col, terminal.ws_row));
        if (events[1].revents) {
            ssize_t size = io_read(request->stdin_fd, bytes, PIECE_BYTES);
            value_set(&piece, size > 0 ? "base64" : "end",
                      size > 0 ? value_from_base64(bytes, (size_t)size) : json_true());
            offset += size > 0 ? (uint64_t)size : 0;
        }
        int is_open = piece ? post(sender, "input", piece, err) : error_memory(err);
        if (is_open < 0)
            return -1;
        events[1].fd = is_open ? events[1].fd : -1;
    }
    return error_memory(err);
}

static void *run_sender(void *context)
{
    struct input_sender *sender = context;
    sender->has_failed = send_all(sender, &sender->failure) < 0;
    if (sender->has_failed)
        post(sender, "cancel", NULL, &(struct error){0});
    return NULL;
}

int input_sender_start(struct input_sender *sender, const struct remote *remote,
                       const struct run_request *request, const char *id, struct error *err)
{
    if (!request->streams_stdin)
        return 0;
    *sender = (struct input_sender){
        .remote = *remote, .request = request, .id = id, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    sender->remote.http = NULL;
    if (http_open(&sender->remote.http, err) < 0)
        return -1;
    int failure = sender->stop_fd < 0 ? errno : thread_start(&sender->thread, run_sender, sender);
    return failure ? error_errno(err, failure, "cannot send stdin to %s", id) : 0;
}

void input_sender_stop(struct input_sender *sender)
{
    if (!sender->request)
        return;
    eventfd_write(sender->stop_fd, 1);
    thread_join(&sender->thread);
    http_close(&sender->remote.http);
    fd_close(&sender->stop_fd);
    sender->request = NULL;
}

int input_sender_finish(struct input_sender *sender, struct error *err)
{
    input_sender_stop(sender);
    if (!sender->has_failed)
        return 0;
    *err = sender->failure;
    return error_wrap(err, "%s was cancelled, because its stdin could not be sent", sender->id);
}
