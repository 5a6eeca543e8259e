#include "broker/run.h"

#include <fcntl.h>

#include "artifacts/intent.h"
#include "artifacts/log.h"
#include "artifacts/value.h"
#include "broker/capture.h"
#include "broker/channel.h"
#include "broker/environment.h"
#include "broker/inputs.h"
#include "broker/lease.h"
#include "broker/lock.h"
#include "broker/ref.h"
#include "broker/seal.h"
#include "broker/status.h"
#include "broker/workspace.h"
#include "executor/host_image.h"

struct run {
    const struct broker *broker;
    const struct run_request *request;
    struct entry *entry;
    struct buffer environment;
    json_t *inputs;
    struct skipped skipped;
    struct plan plan;
    struct workspace workspace;
    struct capture captures[2];
    struct outcome outcome;
    struct lease lease;
    int turn;
    int alive;
    int stdin_file;
};

/* The locks go last: they are what says that the rest is still in use. */
static void run_free(struct run *run)
{
    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        capture_close(&run->captures[i]);
    fd_close(&run->stdin_file);
    run->broker->engine->release(&run->plan);
    workspace_remove(&run->workspace);
    skipped_free(&run->skipped);
    json_decref(run->inputs);
    buffer_free(&run->environment);
    fd_close(&run->alive);
    fd_close(&run->turn);
    lease_end(&run->lease);
}

int run_check_store(const struct broker *broker, struct error *err)
{
    const char *path = store_path(broker->store);
    if (host_image_exposes(path))
        return error_set(err, ERROR_REFUSED,
                         "the store at %s is in a folder that every run can read; move it", path);
    return log_check_signer(broker->store, err);
}

static int check_request(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    if (request->argv->size == 0)
        return error_set(err, ERROR_INVALID, "there is no command; give one after '--'");
    if (request->expect && !request->channel)
        return error_set(err, ERROR_INVALID, "--expect is about a channel; name one with -c");
    if ((request->channel && channel_check_name(request->channel, err) < 0) ||
        environment_build(request->variables, !request->repeats, &run->environment, err) < 0)
        return -1;
    return run_check_store(run->broker, err);
}

/* Before the channel's turn is taken: stdin may come from a run that is ahead in its queue. */
static int store_inputs(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    if (lease_begin(run->broker, &run->lease, err) < 0)
        return -1;
    if (request->repeats) {
        run->entry->replays = request->repeats->self;
        return inputs_repeat(run->broker, request->repeats, run->entry, &run->inputs, err);
    }
    broker_phase(run->broker, "storing inputs");
    if (inputs_store(run->broker, request->inputs, run->entry, &run->inputs, &run->skipped, err) <
        0)
        return -1;
    if (request->stdin_fd < 0)
        return 0;

    struct object object;
    if (object_put_file(run->broker->store, request->stdin_fd,
                        request->limits.of[LIMIT_OUTBOX_SIZE], &object, err) < 0)
        return error_wrap(err, err->code == EFBIG ? "stdin, which --outbox-size bounds" : "stdin");
    run->entry->has_stdin = true;
    run->entry->stdin_digest = object.digest;
    return 0;
}

static int take_turn(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    OWNED_ENTRY from = {0};
    OWNED_ENTRY expect = {0};
    if ((request->from && ref_resolve(run->broker, request->from, &from, err) < 0) ||
        (request->expect && ref_resolve(run->broker, request->expect, &expect, err) < 0))
        return -1;
    struct placement place = {request->channel, request->from ? CHANNEL_MUST_BE_NEW : CHANNEL_ANY,
                              request->from ? &from : NULL, request->expect ? &expect : NULL};
    return channel_begin(run->broker, ENTRY_RUN, &place, run->entry, &run->turn, err);
}

static int describe_request(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    struct entry *entry = run->entry;
    json_t *limits = json_object();
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        value_set(&limits, limit_rules[i].field, json_integer((json_int_t)request->limits.of[i]));
    entry->request = seal_request(entry);
    value_set(&entry->request, "limits", limits);
    value_set(&entry->request, "scratch", json_boolean(request->scratch));
    value_set(&entry->request, "atomic", json_boolean(request->atomic));
    if (seal_add_list(run->broker, entry, "argv", value_from_items(request->argv), err) < 0 ||
        seal_add_list(run->broker, entry, "env", value_from_items(&run->environment), err) < 0 ||
        seal_add_list(run->broker, entry, "inputs", TAKE(run->inputs), err) < 0)
        return -1;

    json_t *enforcement = json_object();
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        value_set(&enforcement, limit_rules[i].field,
                  json_string(engine_enforcement_name(run->plan.enforcement[i])));
    entry->execution =
        json_pack("{ss so}", "engine", run->broker->engine->name, "enforcement", enforcement);
    return entry->execution ? 0 : error_memory(err);
}

/* Makes the entry say that the run left nothing: no output, and its parent's state. */
static int seal_nothing(struct run *run, struct error *err)
{
    struct entry *entry = run->entry;
    struct entry_stream silence = {0};
    if (object_put(run->broker->store, "", 0, &silence.kept, err) < 0)
        return -1;
    silence.whole = silence.kept.digest;
    entry->streams[0] = entry->streams[1] = silence;
    entry->advanced = false;
    return seal_state(run->broker, entry, &entry->parent_state, NULL, err);
}

static int record_intent(struct run *run, struct error *err)
{
    struct entry *entry = run->entry;
    run->alive = lock_run(run->broker, entry->self.id, err);
    if (run->alive < 0 || run->broker->engine->plan(entry->self.id, &run->plan, err) < 0 ||
        describe_request(run, err) < 0 || seal_nothing(run, err) < 0)
        return -1;
    status_interrupted(&entry->outcome);
    return intent_record(run->broker->store, entry, &run->plan.residue, err);
}

static int prepare_stdin(struct run *run, struct error *err)
{
    run->stdin_file = openat(run->workspace.dir, "stdin", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (run->stdin_file < 0)
        return error_errno(err, errno, "cannot prepare stdin");
    struct sink sink = sink_to_fd(&run->stdin_file);
    if (object_read(run->broker->store, &run->entry->stdin_digest, &sink, err) < 0)
        return error_wrap(err, "stdin");
    return lseek(run->stdin_file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "stdin") : 0;
}

static int prepare_outbox(struct run *run, struct error *err)
{
    const struct entry *entry = run->entry;
    broker_phase(run->broker, "restoring");
    if (workspace_create(&run->workspace, run->broker, entry->self.id, entry->channel, err) < 0 ||
        workspace_fill(&run->workspace, &entry->parent_state, &entry->inbox, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        if (capture_open(&run->captures[i], run->workspace.dir, entry_stream_name(i),
                         run->request->limits.of[LIMIT_LOG_SIZE], run->request->live[i], err) < 0)
            return -1;
    return entry->has_stdin ? prepare_stdin(run, err) : 0;
}

static int execute(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    struct job job = {
        .folder = run->workspace.path.data,
        .argv = request->argv,
        .environment = &run->environment,
        .limits = request->limits,
        .scratch = request->scratch,
        .start = run->workspace.usage,
        .stdin_fd = run->stdin_file,
        .cancel_fd = request->cancel_fd,
        .streams = {capture_sink(&run->captures[0]), capture_sink(&run->captures[1])},
    };
    broker_phase(run->broker, NULL);
    if (request->on_start)
        request->on_start();
    int result = run->broker->engine->run(&job, &run->plan, &run->outcome, err);
    status_from_job(&run->entry->outcome, &run->outcome);
    /* Now, while the intent still lists what a crash would leave behind. */
    run->broker->engine->release(&run->plan);
    return result;
}

static int store_output(struct run *run, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        if (capture_store(&run->captures[i], run->broker->store, &run->entry->streams[i], err) < 0)
            return -1;
    return 0;
}

static int seal(struct run *run, struct error *err)
{
    struct entry *entry = run->entry;
    broker_phase(run->broker, "sealing");
    if (run->outcome.status == JOB_OUTBOX_LIMIT) {
        workspace_remove(&run->workspace); /* first, since it may have filled the disk */
        return store_output(run, err) < 0 ? -1 : log_append(run->broker->store, entry, err);
    }

    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        if (run->captures[i].failure)
            return error_errno(err, run->captures[i].failure, "cannot record the output");
    struct digest state;
    if (workspace_scan(&run->workspace, &run->skipped, &state, err) < 0 ||
        store_output(run, err) < 0)
        return error_wrap(err, "sealing");
    broker_phase(run->broker, "signing");
    entry->advanced =
        entry->channel[0] && (!run->request->atomic || status_is_success(&entry->outcome));
    if (seal_state(run->broker, entry, &state, &run->skipped, err) < 0 ||
        log_append(run->broker->store, entry, err) < 0)
        return error_wrap(err, "sealing");
    workspace_keep(&run->workspace);
    return 0;
}

/* If even this cannot be written, the intent stays and the run turns up as interrupted. */
static int record_failure(struct run *run, const struct error *cause)
{
    struct store *store = run->broker->store;
    struct error err;
    workspace_remove(&run->workspace);
    lease_give_back(&run->lease, run->entry->self.id);
    if (seal_nothing(run, &err) < 0)
        return -1;
    status_failed(&run->entry->outcome, cause);
    if (store_output(run, &err) == 0 && log_append(store, run->entry, &err) == 0)
        return 0;
    lease_give_back(&run->lease, run->entry->self.id);
    return seal_nothing(run, &err) < 0 ? -1 : log_append(store, run->entry, &err);
}

/* For code that never started, and so gets no entry. */
static int refuse(struct run *run)
{
    struct error ignored;
    workspace_remove(&run->workspace);
    run->broker->engine->release(&run->plan);
    if (run->alive >= 0)
        intent_drop(run->broker->store, run->entry->self.id, &ignored);
    lease_give_back(&run->lease, NULL);
    return -1;
}

int run_execute(const struct broker *broker, const struct run_request *request, struct entry *entry,
                struct error *err)
{
    OWNED(run_free) struct run run = {broker, request, .entry = entry};
    run.turn = run.alive = run.stdin_file = run.captures[0].file = run.captures[1].file = -1;

    if (check_request(&run, err) < 0 || store_inputs(&run, err) < 0 || take_turn(&run, err) < 0 ||
        record_intent(&run, err) < 0 || prepare_outbox(&run, err) < 0 ||
        lease_keep(&run.lease, err) < 0)
        return refuse(&run);
    if (execute(&run, err) < 0)
        return run.outcome.started ? record_failure(&run, err) : refuse(&run);
    return seal(&run, err) < 0 ? record_failure(&run, err) : 0;
}
