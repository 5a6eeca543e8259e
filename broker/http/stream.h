/* Streams a reply's body. The broker writes bytes to a sink, but libmicrohttpd wants to read them,
 * so a stream joins the two with a thread and a pipe. Memory use stays constant, and a slow client
 * holds back only its own reply. */
#pragma once

#include "base/io.h"

struct stream;

typedef int stream_source(void *context, const struct sink *to, struct error *err);

/* Starts the source, and returns 1 once it has written its first byte. If the source ends without
 * writing, there is no stream and its result is returned, so an early failure gets its own
 * status. */
int stream_start(stream_source *source, void *context, struct stream **out, struct error *err);
/* Returns the size read, 0 at the end, or -1 if the source failed. */
ssize_t stream_read(struct stream *stream, char *to, size_t room);
/* Returns the source's error once stream_read has returned -1, and otherwise NULL. */
const struct error *stream_failure(const struct stream *stream);
/* Makes the source's next write fail, and waits for the source to end. */
void stream_free(struct stream *stream);
