/* An answer: a status, headers, and a body that is either at hand or streamed. */
#pragma once

#include <jansson.h>

#include "base/io.h"
#include "broker/http/spool.h"

#define REPLY_UNSIZED UINT64_MAX

/* Zeroed is none yet. */
struct reply {
    unsigned status;
    struct buffer headers; /* a name, then its value, for each */
    uint64_t length;
    struct buffer body;
    struct stream *stream; /* if it is set, the body comes from there */
    bool spooled;          /* or from `spool` */
    struct spool spool;
    struct claim memory; /* for a large body that could not be spooled */
    uint64_t sent;
};

void reply_free(struct reply *reply);
/* Starts anew, with the headers that keep a browser from running or sniffing anything. */
void reply_begin(struct reply *reply, unsigned status, const char *type, uint64_t length);
void reply_begin_download(struct reply *reply, const char *type, uint64_t length);
void reply_header(struct reply *reply, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

int reply_text(struct reply *reply, const char *type, const struct buffer *text, struct error *err);
/* Takes `value`, which may be NULL for want of memory. */
int reply_json(struct reply *reply, unsigned status, json_t *value, struct error *err);
/* An RFC 9457 document. A `status` of 0 is the one for the error's kind. */
void reply_problem(struct reply *reply, unsigned status, const struct error *problem);

/* Any number of clients may be slow to read, so this moves a large body to a file. If the disk has
 * no room, the body stays in memory and counts against the account. It fails if neither can be. */
int reply_spool(struct reply *reply, const struct broker *broker, struct account *account,
                struct error *err);

/* The next of the body: 0 at its end, and -1 if it broke off. */
ssize_t reply_read(struct reply *reply, char *to, size_t room);
