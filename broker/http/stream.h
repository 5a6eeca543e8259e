/* The broker pours bytes into a sink, and libmicrohttpd asks for them. A stream joins the two, with
 * a thread and a pipe, so that memory stays flat and a slow client holds back only its own answer.
 */
#pragma once

#include "base/io.h"

struct stream;

typedef int stream_source(void *context, const struct sink *to, struct error *err);

/* Waits for the first byte, and returns 1. If the source ends without one, it returns as that did,
 * and there is no stream. So an early failure can still get a status of its own. */
int stream_start(stream_source *source, void *context, struct stream **out, struct error *err);
/* 0 at the end, and -1 if the source failed. */
ssize_t stream_read(struct stream *stream, char *to, size_t room);
const struct error *stream_failure(const struct stream *stream); /* after that -1, or NULL */
void stream_free(struct stream *stream);                         /* the source's next write fails */
