#include "broker/mcp/background_command.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/mutex.h"
#include "broker/core/lock.h"

struct background_command *background_command_new(struct error *err)
{
    OWNED_FD cancel = eventfd(0, EFD_CLOEXEC);
    OWNED_FD changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct background_command *command = cancel < 0 || changed < 0 ? NULL : malloc(sizeof *command);
    if (!command) {
        error_record_errno(err, errno, "cannot prepare the command");
        return NULL;
    }
    *command = (struct background_command){.reserved_id.lock = -1,
                                           .cancel_fd = fd_take(&cancel),
                                           .changed_fd = fd_take(&changed),
                                           .mutex = PTHREAD_MUTEX_INITIALIZER};
    return command;
}

void background_command_free(struct background_command **owner)
{
    struct background_command *command = TAKE(*owner);
    if (!command)
        return;
    background_command_stop(command);
    parsed_request_free(&command->parsed);
    reserved_id_release(&command->reserved_id);
    buffer_free(&command->line);
    entry_free(&command->entry);
    fd_close(&command->cancel_fd);
    fd_close(&command->changed_fd);
    free(command);
}

static enum background_stage stage_of(struct background_command *command)
{
    MUTEX_GUARD(&command->mutex);
    return command->stage;
}

static void set_stage(struct background_command *command, enum background_stage stage)
{
    MUTEX_GUARD(&command->mutex);
    command->stage = stage;
    eventfd_write(command->changed_fd, 1);
}

/* A run has no phase while its code runs, and every later phase is a part of its seal. */
static void follow_phase(void *context, const char *doing)
{
    struct background_command *command = context;
    enum background_stage stage = stage_of(command);
    if (stage == BACKGROUND_STARTING && !doing)
        set_stage(command, BACKGROUND_RUNNING);
    else if (stage == BACKGROUND_RUNNING && doing)
        set_stage(command, BACKGROUND_SEALING);
}

static int keep_output(void *context, const void *data, size_t size, struct error *err)
{
    struct background_stream *stream = context;
    MUTEX_GUARD(&stream->command->mutex);
    bool had_text = unread_output_has_text(&stream->unread);
    unread_output_add(&stream->unread, data, size);
    if (!had_text)
        eventfd_write(stream->command->changed_fd, 1);
    return 0;
}

static int execute(struct background_command *command, struct error *err)
{
    OWNED_POOLED_BROKER pooled = {0};
    if (store_pool_acquire(command->stores, &command->caller, &pooled, err) < 0)
        return -1;
    pooled.broker.reserved_id = &command->reserved_id;
    pooled.broker.progress = (struct progress){.phase = follow_phase, .context = command};
    return run_execute(&pooled.broker, &command->parsed.request, &command->entry, err);
}

static void *work(void *context)
{
    struct background_command *command = context;
    command->has_failed = execute(command, &command->failure) < 0;
    reserved_id_release(&command->reserved_id);
    parsed_request_free(&command->parsed);
    set_stage(command, BACKGROUND_ENDED);
    return NULL;
}

/* Returns false if the wait was cancelled. */
static bool await_change(struct background_command *command, int timeout_ms, int cancel_fd)
{
    struct pollfd events[] = {{.fd = command->changed_fd, .events = POLLIN},
                              {.fd = cancel_fd, .events = POLLIN}};
    poll(events, COUNT_OF(events), timeout_ms);
    eventfd_read(command->changed_fd, &(eventfd_t){0});
    return !events[1].revents;
}

int background_command_start(struct background_command *command, const struct broker *broker,
                             struct store_pool *stores, struct error *err)
{
    struct run_request *request = &command->parsed.request;
    request->background = true;
    request->cancel_fd = command->cancel_fd;
    for (size_t i = 0; i < COUNT_OF(command->streams); i++) {
        struct background_stream *stream = &command->streams[i];
        stream->command = command;
        stream->sink = (struct sink){keep_output, stream};
        request->live[i] = &stream->sink;
    }
    command->stores = stores;
    command->caller = *broker->caller;
    command->reserved_id = reserved_id_make(broker, NULL, NULL);
    command->reserved_id.lock = lock_run(broker, command->reserved_id.self.id, err);
    if (command->reserved_id.lock < 0)
        return -1;
    int failure = thread_start(&command->thread, work, command);
    if (failure)
        return error_errno(err, failure, "cannot start a thread");
    while (stage_of(command) == BACKGROUND_STARTING)
        await_change(command, -1, -1);
    return 0;
}

void background_command_stop(struct background_command *command)
{
    eventfd_write(command->cancel_fd, 1);
    thread_join(&command->thread);
}

bool background_command_has_ended(struct background_command *command)
{
    return stage_of(command) == BACKGROUND_ENDED;
}

static bool has_output(struct background_command *command)
{
    MUTEX_GUARD(&command->mutex);
    return unread_output_has_text(&command->streams[0].unread) ||
           unread_output_has_text(&command->streams[1].unread);
}

void background_command_await(struct background_command *command, bool for_output, uint64_t ms,
                              int cancel_fd)
{
    uint64_t end = clock_ms() + ms;
    for (enum background_stage stage; (stage = stage_of(command)) != BACKGROUND_ENDED;) {
        uint64_t now = clock_ms();
        bool is_sealing = stage == BACKGROUND_SEALING;
        if (!is_sealing && (now >= end || (for_output && has_output(command))))
            return;
        if (!await_change(command, is_sealing ? -1 : (int)(end - now), cancel_fd))
            return;
    }
    thread_join(&command->thread);
}

void background_output_free(struct background_output *output)
{
    for (size_t i = 0; i < COUNT_OF(output->text); i++)
        buffer_free(&output->text[i]);
}

void background_command_read(struct background_command *command, struct background_output *output)
{
    MUTEX_GUARD(&command->mutex);
    output->is_last = command->stage == BACKGROUND_ENDED;
    for (size_t i = 0; i < COUNT_OF(command->streams); i++)
        output->dropped +=
            unread_output_take(&command->streams[i].unread, output->is_last, &output->text[i]);
}
