#include "net/proxy/response.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void reply_free(struct reply *reply)
{
    masker_free(&reply->masker);
}

static bool passes(const struct reply *reply, const char *line)
{
    char name[128];
    size_t size = strcspn(line, ":");
    snprintf(name, sizeof name, "%.*s", (int)size, line);
    return line[size] && request_is_token(name) && !request_is_hop_header(name) &&
           !(reply->drops_cookies && strcasecmp(name, "Set-Cookie") == 0);
}

static int send_head(struct reply *reply, struct buffer *head, struct error *err)
{
    buffer_printf(head, "%s\r\n", reply->client->request.closes ? "Connection: close\r\n" : "");
    return buffer_check(head, err) < 0 ? -1
                                       : client_send(reply->client, head->data, head->size, err);
}

static void add_framing(struct reply *reply, const struct transfer *transfer, struct buffer *head)
{
    const char *length = transfer_header(transfer, "Content-Length");
    bool bodiless =
        transfer->status == 204 || transfer->status == 304 || strcmp(transfer->method, "HEAD") == 0;
    /* Masking may change the length. */
    if (length && !transfer_header(transfer, "Transfer-Encoding") &&
        (bodiless || reply->masker.values->size == 0)) {
        reply->counted = true;
        reply->left = strtoull(length, NULL, 10);
        buffer_printf(head, "Content-Length: %" PRIu64 "\r\n", reply->left);
    }
    if (bodiless) {
        reply->counted = true;
        reply->left = 0;
    }
    reply->chunked = !reply->counted && !reply->client->request.old;
    buffer_printf(head, "%s", reply->chunked ? "Transfer-Encoding: chunked\r\n" : "");
}

static int pass_head(void *context, const struct transfer *transfer, struct error *err)
{
    struct reply *reply = context;
    const char *line = buffer_next_item(&transfer->head, NULL) ?: "";
    const char *phrase = line + strcspn(line, " ");
    OWNED_BUFFER head = {0};
    buffer_printf(&head, "HTTP/1.1 %ld ", transfer->status);
    mask_append(reply->masker.values, &head, phrase + strspn(phrase, " 0123456789"));
    buffer_printf(&head, "\r\n");
    for (line = NULL; (line = buffer_next_item(&transfer->head, line));) {
        if (!passes(reply, line))
            continue;
        mask_append(reply->masker.values, &head, line);
        buffer_printf(&head, "\r\n");
    }
    add_framing(reply, transfer, &head);
    return send_head(reply, &head, err);
}

static int pass_body(void *context, const void *data, size_t size, struct error *err)
{
    struct reply *reply = context;
    if (reply->counted && size > reply->left)
        return error_set(err, ERROR_SYSTEM, "the response is longer than it says");
    reply->left -= reply->counted ? size : 0;
    if (!reply->chunked)
        return client_send(reply->client, data, size, err);
    OWNED_BUFFER chunk = {0};
    buffer_printf(&chunk, "%zx\r\n", size);
    buffer_append(&chunk, data, size);
    buffer_printf(&chunk, "\r\n");
    return buffer_check(&chunk, err) < 0 ? -1
                                         : client_send(reply->client, chunk.data, chunk.size, err);
}

void reply_attach(struct reply *reply, struct transfer *transfer)
{
    reply->masker.to = (struct sink){pass_body, reply};
    reply->masker.blind = true;
    transfer->on_head = pass_head;
    transfer->context = reply;
    transfer->body = masker_sink(&reply->masker);
}

int reply_finish(struct reply *reply, struct error *err)
{
    const struct client *client = reply->client;
    if (masker_finish(&reply->masker, err) < 0 ||
        (reply->chunked && client_send(reply->client, "0\r\n\r\n", 5, err) < 0))
        return -1;
    bool reusable = reply->left == 0 && client->body_done && !client->request.closes;
    return reusable ? 1 : 0;
}

int reply_redirect(struct reply *reply, long status, const struct url *to, struct error *err)
{
    OWNED_BUFFER head = {0};
    buffer_printf(&head, "HTTP/1.1 %ld Redirect\r\nContent-Length: 0\r\nLocation: ", status);
    mask_append(reply->masker.values, &head, url_format(to).text);
    buffer_printf(&head, "\r\n");
    return send_head(reply, &head, err) < 0 ? -1 : reply_finish(reply, err);
}
