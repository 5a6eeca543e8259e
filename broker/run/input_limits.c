/* Stores a run's inputs, and limits the disk space and the time that they may take.
 *
 * A few bytes of a request can name any amount of stored content as an input. So the inputs of a
 * server's caller are limited by the disk quota and the timeout that the request sets, or else by
 * the largest that it could have set. The store's owner is limited only by the disk's reserve. */
#include "broker/images/images.h"
#include "broker/run/run_private.h"

enum {
    BYTES_FOR_EACH_ENTRY = 4096,
    MIN_UNPACKING_MS = 5000, /* so that a short timeout is not used up on a busy machine */
};

/* Returns 0 if the inputs have no such limit. */
static uint64_t input_limit(const struct run *run, enum limit limit)
{
    const struct admission *admitted = &run->admitted;
    if (!admitted->policy.token)
        return 0;
    return run->request->limits.of[limit]
               ?: policy_maximum_limits(&admitted->policy, &run->request->operator_limits)
                      .of[limit];
}

struct stage_limits run_restore_stage_limits(const struct run *run)
{
    return (struct stage_limits){.cancel_fd = run->request->cancel_fd, .keeps_reserve = true};
}

struct stage_limits run_input_stage_limits(const struct run *run)
{
    struct stage_limits limits = run_restore_stage_limits(run);
    uint64_t timeout = input_limit(run, LIMIT_TIMEOUT);
    limits.time_ms = timeout > 0 && timeout < MIN_UNPACKING_MS ? MIN_UNPACKING_MS : timeout;
    limits.cure = "raise --timeout, or give smaller inputs";
    return limits;
}

struct input_usage {
    uint64_t quota;
    uint64_t bytes;
    uint64_t entries;
    struct tree_position position;
};

static int count_entry(void *context, const struct tree_entry *entry, struct error *err)
{
    struct input_usage *used = context;
    uint64_t size = entry->size > BYTES_FOR_EACH_ENTRY ? entry->size : BYTES_FOR_EACH_ENTRY;
    if (size > used->quota - used->bytes)
        return error_set(
            err, ERROR_DENIED,
            "the inputs take more than the --outbox-size of %s; raise it, or give less",
            units_size(used->quota).text);
    used->bytes += size;
    if (used->entries++ > DIR_MAX_ENTRIES || used->position.depth > DIR_MAX_DEPTH)
        return dir_too_large(err);
    return 0;
}

/* A folder counts as often as it is named, since it is unpacked as often. */
static int count_input(struct store *store, const struct tree_entry *input,
                       struct input_usage *used, struct error *err)
{
    if (input->type != NODE_FOLDER)
        return count_entry(used, input, err);
    struct tree_walk walk = {
        .store = store, .visit = count_entry, .context = used, .position = &used->position};
    int result = tree_walk(&walk, NULL, &input->digest, err);
    buffer_free(&used->position.path);
    return result;
}

/* Only inputs that come from the store are counted. The size of a request already limits what the
 * caller sent, and the quota limits a download. */
static int check_size(const struct run *run, struct error *err)
{
    struct input_usage used = {.quota = input_limit(run, LIMIT_OUTBOX_SIZE)};
    BUFFER_EACH (const struct input, input, &run->admitted.inputs.all)
        if (used.quota > 0 && entry_link_is_set(&input->from) &&
            count_input(run->broker->store, &input->stored, &used, err) < 0)
            return -1;
    return 0;
}

/* This happens before the channel is locked, because stdin may come from another run that is
 * waiting for the same channel. */
int run_store_inputs(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    if (lease_begin(run->broker, &run->lease, err) < 0 ||
        images_hold(run->broker, &run->admitted.choice.image, err) < 0)
        return -1;
    broker_phase(run->broker, "storing inputs");
    OWNED_STAGE stage;
    stage_begin(&stage, run->broker, (struct stage_limits){.cancel_fd = request->cancel_fd});
    if (inputs_store(run->broker, &run->admitted.inputs, &run->skipped, err) < 0 ||
        check_size(run, err) < 0)
        return -1;
    if (!uploaded_is_empty(request->files) &&
        uploaded_store(run->broker->store, request->files, &run->files, err) < 0)
        return error_wrap(err, "files");
    const struct buffer *bytes = request->stdin_bytes;
    if (request->streams_stdin || (request->stdin_fd < 0 && !bytes))
        return 0;

    struct object object;
    if ((bytes ? object_put(run->broker->store, buffer_text(bytes), bytes->size, &object, err)
               : object_put_file(run->broker->store, request->stdin_fd,
                                 run->admitted.limits.of[LIMIT_OUTBOX_SIZE], &object, err)) < 0)
        return error_wrap(err, err->code == EFBIG ? "stdin, which --outbox-size bounds" : "stdin");
    run->entry->has_stdin = true;
    run->entry->stdin_digest = object.digest;
    return 0;
}
