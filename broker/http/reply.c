#include "broker/http/reply.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/http/stream.h"

enum {
    SMALL_BODY = 64 * 1024,
};

static const struct problem {
    unsigned status;
    const char *title;
    const char *code;
} problems[] = {
    [ERROR_SYSTEM] = {500, "Internal Server Error", "system"},
    [ERROR_INVALID] = {422, "Unprocessable Content", "invalid"},
    [ERROR_NOT_FOUND] = {404, "Not Found", "not_found"},
    [ERROR_CONFLICT] = {409, "Conflict", "conflict"},
    [ERROR_DENIED] = {403, "Forbidden", "denied"},
    [ERROR_BUSY] = {429, "Too Many Requests", "busy"},
    [ERROR_REFUSED] = {503, "Service Unavailable", "unavailable"},
    [ERROR_DAMAGED] = {500, "Internal Server Error", "damaged"},
    {400, "Bad Request", "malformed"},
    {401, "Unauthorized", "unauthorized"},
    {405, "Method Not Allowed", "method"},
    {413, "Content Too Large", "too_large"},
    {415, "Unsupported Media Type", "media_type"},
    {416, "Range Not Satisfiable", "range"},
    {499, "Client Closed Request", "hung_up"}, /* nginx logs this status too. */
};

void reply_free(struct reply *reply)
{
    stream_free(TAKE(reply->stream));
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
    if (reply->spooled)
        spool_close(&reply->spool);
    claim_release(&reply->memory);
}

void reply_header(struct reply *reply, const char *name, const char *format, ...)
{
    char value[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    buffer_append_item(&reply->headers, name);
    buffer_append_item(&reply->headers, value);
}

void reply_begin(struct reply *reply, unsigned status, const char *type, uint64_t length)
{
    buffer_truncate(&reply->headers, 0);
    buffer_truncate(&reply->body, 0);
    reply->status = status;
    reply->length = length;
    reply_header(reply, "Content-Type", "%s", type);
    reply_header(reply, "X-Content-Type-Options", "nosniff");
    reply_header(reply, "Cache-Control", "private, no-cache");
    /* The report is the only page that is served, and needs its images and styles. */
    reply_header(reply, "Content-Security-Policy", "sandbox; default-src 'none'%s",
                 strstr(type, "text/html") ? "; img-src data:; style-src 'unsafe-inline'" : "");
}

void reply_begin_download(struct reply *reply, const char *type, uint64_t length)
{
    reply_begin(reply, 200, type, length);
    reply_header(reply, "Content-Disposition", "attachment");
}

int reply_text(struct reply *reply, const char *type, const struct buffer *text, struct error *err)
{
    reply_begin(reply, 200, type, text->size);
    buffer_append(&reply->body, text->data, text->size);
    return buffer_check(text, err) < 0 ? -1 : buffer_check(&reply->body, err);
}

static int reply_document(struct reply *reply, unsigned status, const char *type, json_t *value,
                          struct error *err)
{
    json_auto_t *owned = value;
    reply_begin(reply, status, type, 0);
    if (value_dump(owned, JSON_COMPACT | JSON_ENSURE_ASCII, &reply->body, err) < 0)
        return -1;
    buffer_append(&reply->body, "\n", 1);
    reply->length = reply->body.size;
    return 0;
}

int reply_json(struct reply *reply, unsigned status, json_t *value, struct error *err)
{
    return reply_document(reply, status, "application/json", value, err);
}

void reply_problem(struct reply *reply, unsigned status, const struct error *problem)
{
    reply_problem_with(reply, status, problem, "", NULL);
}

void reply_problem_with(struct reply *reply, unsigned status, const struct error *problem,
                        const char *key, json_t *value)
{
    const struct problem *kind = &problems[problem->kind];
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        kind = problems[i].status == status ? &problems[i] : kind;
    reply_document(reply, kind->status, "application/problem+json",
                   json_pack("{ss ss si ss so so*}", "type", "about:blank", "title", kind->title,
                             "status", (int)kind->status, "code", kind->code, "detail",
                             value_from_lossy(problem->message, strlen(problem->message)), key,
                             value),
                   &(struct error){0});
    if (kind->status == 401)
        reply_header(reply, "WWW-Authenticate", "Bearer realm=\"outseal\"");
    if (kind->status == 429)
        reply_header(reply, "Retry-After", "1");
}

int reply_spool(struct reply *reply, const struct broker *broker, struct account *account,
                struct error *err)
{
    struct buffer *body = &reply->body;
    if (body->size <= SMALL_BODY)
        return 0;
    reply->spool = spool_new(account);
    reply->spooled = spool_write(&reply->spool, broker, body->data, body->size, err) == 0;
    if (!reply->spooled) {
        spool_close(&reply->spool);
        struct claim wanted = {
            .account = account, .resource = RESOURCE_ANSWER_MEMORY, .amount = body->size};
        if (claim_try(&reply->memory, wanted))
            return 0;
    }
    buffer_free(body);
    /* The status is not 429, which would tell the client that nothing was carried out. */
    return reply->spooled ? 0
                          : error_set(err, ERROR_REFUSED,
                                      "this caller's unread answers leave no room for another; "
                                      "read them, and then fetch this result");
}

ssize_t reply_read(struct reply *reply, char *to, size_t room)
{
    ssize_t size;
    if (reply->stream) {
        size = stream_read(reply->stream, to, room);
    } else if (reply->spooled) {
        size = pread(reply->spool.file, to, room, (off_t)reply->sent);
    } else {
        size = (ssize_t)(reply->body.size - reply->sent < room ? reply->body.size - reply->sent
                                                               : room);
        memcpy(to, buffer_text(&reply->body) + reply->sent, (size_t)size);
    }
    reply->sent += size > 0 ? (uint64_t)size : 0;
    return size;
}
