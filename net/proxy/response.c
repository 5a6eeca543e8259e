#include "net/proxy/response.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool passes(const struct response *response, const struct transfer *transfer,
                   const char *line)
{
    char name[128];
    size_t size = strcspn(line, ":");
    snprintf(name, sizeof name, "%.*s", (int)size, line);
    return line[size] && http_request_is_token(name) && !http_request_is_hop_header(name) &&
           !(response->drops_cookies && strcasecmp(name, "Set-Cookie") == 0) &&
           !(transfer_masks(transfer) && strcasecmp(name, "Content-Encoding") == 0);
}

void response_free(struct response *response)
{
    buffer_free(&response->end);
    buffer_free(&response->chunk);
}

/* The part that completes a response waits for response_finish. */
static int send_part(struct response *response, const void *data, size_t size, struct error *err)
{
    if (!response->has_length || response->left > 0)
        return client_send(response->client, data, size, err);
    buffer_append(&response->end, data, size);
    return buffer_check(&response->end, err);
}

static int send_head(struct response *response, struct buffer *head, struct error *err)
{
    buffer_printf(head, "%s\r\n", response->client->request.closes ? "Connection: close\r\n" : "");
    return buffer_check(head, err) < 0 ? -1 : send_part(response, head->data, head->size, err);
}

static void add_framing(struct response *response, const struct transfer *transfer,
                        struct buffer *head)
{
    const char *length = transfer_header(transfer, "Content-Length");
    bool bodiless =
        transfer->status == 204 || transfer->status == 304 || strcmp(transfer->method, "HEAD") == 0;
    /* Masking may change the length. */
    if (length && !transfer_header(transfer, "Transfer-Encoding") &&
        (bodiless || !transfer_masks(transfer))) {
        response->has_length = true;
        response->left = strtoull(length, NULL, 10);
        buffer_printf(head, "Content-Length: %" PRIu64 "\r\n", response->left);
    }
    if (bodiless) {
        response->has_length = true;
        response->left = 0;
    }
    response->chunked = !response->has_length && !response->client->request.is_http_1_0;
    buffer_printf(head, "%s", response->chunked ? "Transfer-Encoding: chunked\r\n" : "");
}

static int pass_head(void *context, const struct transfer *transfer, struct error *err)
{
    struct response *response = context;
    const char *line = buffer_next_item(&transfer->head, NULL) ?: "";
    const char *status = line + strcspn(line, " ");
    status += strspn(status, " ");
    const char *phrase = status + strcspn(status, " ");
    OWNED_BUFFER head = {0};
    buffer_printf(&head, "HTTP/1.1 %ld ", transfer->status);
    transfer_append_masked(transfer, &head, phrase + strspn(phrase, " "));
    buffer_printf(&head, "\r\n");
    for (line = NULL; (line = buffer_next_item(&transfer->head, line));) {
        if (!passes(response, transfer, line))
            continue;
        transfer_append_masked(transfer, &head, line);
        buffer_printf(&head, "\r\n");
    }
    add_framing(response, transfer, &head);
    return send_head(response, &head, err);
}

static int pass_body(void *context, const void *data, size_t size, struct error *err)
{
    struct response *response = context;
    if (response->has_length && size > response->left)
        return error_set(err, ERROR_SYSTEM, "the response is longer than it says");
    response->left -= response->has_length ? size : 0;
    if (!response->chunked)
        return send_part(response, data, size, err);
    struct buffer *chunk = &response->chunk;
    buffer_truncate(chunk, 0);
    buffer_printf(chunk, "%zx\r\n", size);
    buffer_append(chunk, data, size);
    buffer_printf(chunk, "\r\n");
    return buffer_check(chunk, err) < 0
               ? -1
               : client_send(response->client, chunk->data, chunk->size, err);
}

void response_attach(struct response *response, struct transfer *transfer)
{
    transfer->on_head = pass_head;
    transfer->context = response;
    transfer->body = (struct sink){pass_body, response};
}

int response_finish(struct response *response, struct connection_log *log, struct error *err)
{
    struct client *client = response->client;
    struct buffer *end = &response->end;
    connection_log_close(log);
    buffer_printf(end, "%s", response->chunked ? "0\r\n\r\n" : "");
    if (buffer_check(end, err) < 0 ||
        (end->size > 0 && client_send(client, end->data, end->size, err) < 0))
        return -1;
    bool reusable = response->left == 0 && client->body_done && !client->request.closes;
    return reusable ? 1 : 0;
}

int response_redirect(struct response *response, const struct transfer *transfer,
                      const struct url *to, struct connection_log *log, struct error *err)
{
    response->has_length = true;
    OWNED_BUFFER head = {0};
    buffer_printf(&head,
                  "HTTP/1.1 %ld Redirect\r\nContent-Length: 0\r\nLocation: ", transfer->status);
    transfer_append_masked(transfer, &head, url_format(to).text);
    buffer_printf(&head, "\r\n");
    return send_head(response, &head, err) < 0 ? -1 : response_finish(response, log, err);
}
