#include "broker/http/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>

#include "base/threads.h"

struct stream {
    stream_source *source;
    void *context;
    int ends[2];
    struct thread thread;
    atomic_bool begun; /* This makes the source's earlier writes visible to the reader. */
    int result;
    struct error failure;
};

static int write_to_pipe(void *context, const void *data, size_t size, struct error *err)
{
    struct stream *stream = context;
    struct sink pipe = sink_to_fd(&stream->ends[1]);
    stream->begun = true;
    return sink_write(&pipe, data, size, err);
}

static void *produce(void *context)
{
    struct stream *stream = context;
    struct sink sink = {write_to_pipe, stream};
    stream->result = stream->source(stream->context, &sink, &stream->failure);
    fd_close(&stream->ends[1]);
    return NULL;
}

static int finish(struct stream *stream)
{
    thread_join(&stream->thread);
    return stream->result < 0 ? -1 : 0;
}

int stream_start(stream_source *source, void *context, struct stream **out, struct error *err)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return error_memory(err);
    *stream = (struct stream){.source = source, .context = context, .ends = {-1, -1}};
    int failure =
        pipe2(stream->ends, O_CLOEXEC) < 0 ? errno : thread_start(&stream->thread, produce, stream);
    if (failure)
        stream->result = error_errno(&stream->failure, failure, "cannot start a thread");

    struct pollfd first = {.fd = stream->ends[0], .events = POLLIN};
    while (stream->thread.running && poll(&first, 1, -1) < 0 && errno == EINTR)
        ;
    if ((first.revents & POLLIN) && stream->begun) {
        *out = stream;
        return 1;
    }
    int result = finish(stream);
    *err = stream->failure;
    stream_free(stream);
    return result;
}

ssize_t stream_read(struct stream *stream, char *to, size_t room)
{
    ssize_t size = io_read(stream->ends[0], to, room);
    return size == 0 ? finish(stream) : size;
}

const struct error *stream_failure(const struct stream *stream)
{
    return stream && !stream->thread.running && stream->result < 0 ? &stream->failure : NULL;
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    fd_close(&stream->ends[0]);
    finish(stream);
    fd_close(&stream->ends[1]);
    free(stream);
}
