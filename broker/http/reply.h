/* Builds an HTTP reply, whose body is held in memory, kept in a temporary file, or streamed. */
#pragma once

#include <jansson.h>

#include "base/io.h"
#include "broker/http/spool.h"

#define REPLY_UNSIZED UINT64_MAX

/* A zeroed reply has not been started. */
struct reply {
    unsigned status;
    struct buffer headers; /* This list alternates names and values. */
    uint64_t length;
    struct buffer body;
    struct stream *stream; /* If this is set, the body comes from the stream. */
    bool spooled;          /* The body comes from `spool`. */
    struct spool spool;
    struct claim memory; /* This counts a large body that could not be spooled. */
    uint64_t sent;
};

void reply_free(struct reply *reply);
/* Starts or restarts a reply, with headers that keep a browser from running or sniffing
 * anything. */
void reply_begin(struct reply *reply, unsigned status, const char *type, uint64_t length);
void reply_begin_download(struct reply *reply, const char *type, uint64_t length);
void reply_header(struct reply *reply, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

int reply_text(struct reply *reply, const char *type, const struct buffer *text, struct error *err);
/* Takes over the reference to `value`. A NULL value is reported as a lack of memory. */
int reply_json(struct reply *reply, unsigned status, json_t *value, struct error *err);
/* Replies with an RFC 9457 problem document. If `status` is 0, the error's kind decides it. */
void reply_problem(struct reply *reply, unsigned status, const struct error *problem);
/* Does the same, with one more member in the document. Takes over the reference to `value`. */
void reply_problem_with(struct reply *reply, unsigned status, const struct error *problem,
                        const char *key, json_t *value);

/* Moves a large body to a file, since any number of clients may be slow to read. If the disk has no
 * room, the body stays in memory and counts against the account. It fails if neither has room. */
int reply_spool(struct reply *reply, const struct broker *broker, struct account *account,
                struct error *err);

/* Reads the next part of the body. Returns its size, 0 at the end, or -1 if the body broke off. */
ssize_t reply_read(struct reply *reply, char *to, size_t room);
