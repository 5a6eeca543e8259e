#include "broker/view/run_output.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "broker/channel/live_runs.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/core/cache_folder.h"

enum {
    FOLLOW_POLL_MS = 50,
};

struct skipping_sink {
    const struct sink *to;
    uint64_t left;
};

static int write_after_skip(void *context, const void *data, size_t size, struct error *err)
{
    struct skipping_sink *sink = context;
    size_t skipped = sink->left < size ? sink->left : size;
    sink->left -= skipped;
    return skipped < size ? sink_write(sink->to, (const char *)data + skipped, size - skipped, err)
                          : 0;
}

/* A log that was cut consists of a head, a mark and a tail. Returns where to go on in it. */
static uint64_t find_offset(const struct entry *run, const struct entry_stream *stream,
                            uint64_t done)
{
    uint64_t limit = seal_limit(run, LIMIT_LOG_SIZE);
    uint64_t left = stream->produced - done;
    if (!stream->cut || done <= limit / 2)
        return done;
    return left <= limit - limit / 2 ? stream->kept.size - left : limit / 2;
}

int run_output_write(const struct broker *broker, const struct entry *entry,
                     struct output_position streams[static 2], struct error *err)
{
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++) {
        const struct entry_stream *stream = &entry->streams[i];
        struct skipping_sink rest = {&streams[i].to, find_offset(entry, stream, streams[i].done)};
        if (stream->kept.size > 0 && object_read(broker->store, &stream->kept.digest,
                                                 &(struct sink){write_after_skip, &rest}, err) < 0)
            return missing_content_explain(broker, entry, &stream->kept.digest, err);
    }
    return 0;
}

int run_output_write_live(const struct broker *broker, const struct entry *intent, size_t which,
                          struct output_position *stream, struct error *err)
{
    char path[PATH_MAX];
    char block[64 * 1024];
    snprintf(path, sizeof path, "cache/" CACHE_RUNS "/%s/%s", intent->self.id,
             entry_stream_name(which));
    OWNED_FD file =
        openat(store_dir(broker->store), path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read the run's output");
    uint64_t limit = seal_limit(intent, LIMIT_LOG_SIZE);
    for (;;) {
        struct stat status;
        ssize_t size = pread(file, block, sizeof block, (off_t)stream->done);
        if (size < 0 || fstat(file, &status) < 0)
            return error_errno(err, errno, "cannot read the run's output");
        /* The second half of a full file is a ring buffer; see broker/run/output_capture.h. */
        uint64_t end = stream->done + (uint64_t)size;
        if ((uint64_t)status.st_size >= limit && end > limit / 2)
            end = limit / 2;
        if (end <= stream->done)
            return 0;
        if (sink_write(&stream->to, block, end - stream->done, err) < 0)
            return -1;
        stream->done = end;
    }
}

int run_output_check_signed(const struct entry *run, struct error *err)
{
    if (run->kind != ENTRY_RUN || strcmp(run->outcome.status, "interrupted") != 0)
        return 0;
    return error_set(err, ERROR_NOT_FOUND,
                     "%s was interrupted: its process died, and its output was not kept",
                     run->self.id);
}

int run_output_follow(const struct broker *broker, const char *id, bool follows,
                      struct output_position streams[static 2], struct error *err)
{
    for (;; clock_sleep_ms(FOLLOW_POLL_MS)) {
        OWNED_ENTRY intent = {0};
        int is_live = live_runs_find(broker, id, &intent, err);
        if (is_live == 0)
            break;
        if (is_live < 0 || run_output_write_live(broker, &intent, 0, &streams[0], err) < 0 ||
            run_output_write_live(broker, &intent, 1, &streams[1], err) < 0)
            return -1;
        if (!follows)
            return 0;
    }
    OWNED_ENTRY entry = {0};
    if (ref_resolve(broker, id, &entry, err) == 0)
        return run_output_check_signed(&entry, err)
                   ?: run_output_write(broker, &entry, streams, err);
    return err->kind != ERROR_NOT_FOUND
               ? -1
               : error_set(err, ERROR_NOT_FOUND,
                           "%s has ended with no entry so far: it was refused, or its process died",
                           id);
}
