#include "broker/run/run.h"

#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "broker/cache/eviction.h"
#include "broker/channel/channel.h"
#include "broker/channel/put.h"
#include "broker/channel/ref.h"
#include "broker/core/idempotency.h"
#include "broker/core/lock.h"
#include "broker/grants/mount.h"
#include "broker/images/images.h"
#include "broker/run/cell_request.h"
#include "broker/run/run_environment.h"
#include "broker/run/run_private.h"
#include "executor/setup/host_image.h"

/* The locks are released last, because they tell other processes that the rest is still in use. */
void run_free(struct run *run)
{
    uint64_t cache_size = policy_cache_size(&run->admitted.policy);
    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        capture_close(&run->captures[i]);
    capture_close(&run->cell_capture);
    fd_close(&run->stdin_file);
    run->site->release(run);
    workspace_remove(&run->workspace);
    run->cache_grew |= unpacked_close(&run->unpacked, cache_size);
    network_end(&run->network, run->ended);
    stat_tree_free(&run->outcome.stat_tree);
    skipped_free(&run->skipped);
    admission_free(&run->admitted);
    json_decref(run->session);
    fd_close(&run->run_lock);
    fd_close(&run->channel_lock);
    lease_end(&run->lease);
    if (run->cache_grew)
        cache_trim(run->broker, cache_size, NULL);
}

int run_check_store(const struct broker *broker, struct error *err)
{
    const char *path = store_path(broker->store);
    if (host_image_exposes(path))
        return error_set(err, ERROR_REFUSED,
                         "the store at %s is in a folder that every run can read; move it", path);
    if (mount_check_host_image(broker->store, err) < 0)
        return -1;
    return log_check_signer(broker->store, err);
}

/* Sets the entry's channel and parent. If `channel_lock` is NULL, the channel is not locked, and
 * the entry is placed after the present head. */
static int place_on_channel(struct run *run, int *channel_lock, struct error *err)
{
    const struct run_request *request = run->request;
    OWNED_ENTRY from = {0};
    OWNED_ENTRY expect = {0};
    if ((request->from && ref_resolve(run->broker, request->from, &from, err) < 0) ||
        (request->expect && ref_resolve(run->broker, request->expect, &expect, err) < 0))
        return -1;
    struct placement place = {
        .channel = request->channel,
        .rule = request->from ? CHANNEL_MUST_BE_NEW : CHANNEL_ANY,
        .from = request->from ? &from : NULL,
        .expect = request->expect ? &expect : NULL,
        .omits_home = request->repeats && request->repeats->parent_omitted[STATE_HOME],
        .in_session = request->session,
        .cancel_fd = run->broker->caller ? &request->cancel_fd : NULL,
    };
    /* A session's command takes the lock only for its seal, so that several can run at once. */
    if (request->session)
        channel_lock = NULL;
    return channel_begin(run->broker, ENTRY_RUN, &place, run->entry, channel_lock, err);
}

/* The run was admitted before it had its place, so the channel's head may have moved to a state
 * that pins another image, or none. Returns 1 if the run then has another image, or 0. */
static int follow_parent_image(struct run *run, struct error *err)
{
    json_t *pin = run->entry->image;
    if (run->request->session)
        return 0;
    if (pin ? json_equal(pin, run->admitted.choice.pin) : !run->admitted.choice.pin)
        return 0;
    if (admission_change_pin(run->broker, run->request, pin, &run->admitted, err) < 0 ||
        images_hold(run->broker, &run->admitted.choice.image, err) < 0)
        return -1;
    return 1;
}

static int prepare_for_parent(struct run *run, struct error *err)
{
    int changed = follow_parent_image(run, err);
    if (changed <= 0)
        return changed;
    run->site->release(run);
    run->cache_grew |= unpacked_close(&run->unpacked, policy_cache_size(&run->admitted.policy));
    return run->site->prepare(run, err);
}

int run_plan(struct run *run, struct error *err)
{
    /* A reserved id holds the run's lock already. */
    if (!run->broker->reserved_id &&
        (run->run_lock = lock_run(run->broker, run->entry->self.id, err)) < 0)
        return -1;
    return run->site->plan(run, err);
}

static int plan_execution(struct run *run, struct error *err)
{
    if (run_plan(run, err) < 0 || policy_check_plan(&run->admitted.policy, &run->plan, err) < 0)
        return -1;
    return run_describe_execution(run, true, err);
}

static int write_files(struct run *run, struct error *err)
{
    if (uploaded_is_empty(run->request->files))
        return 0;
    if (uploaded_keep_modes(run->broker->store, run->request->files, &run->entry->parent_state,
                            &run->files, err) < 0 ||
        put_before_run(run->broker, &run->files, run->entry, err) < 0)
        return error_wrap(err, "files");
    return 0;
}

int run_begin_network(struct run *run, struct error *err)
{
    const struct grants *grants = &run->admitted.grants;
    if (!grants_use_network(grants))
        return 0;
    return network_begin(&run->network, run->broker, run->entry->self.id, &grants->egress_rules,
                         run->request->cancel_fd, err);
}

static int download_inputs(struct run *run, struct error *err)
{
    struct admission *admitted = &run->admitted;
    broker_phase(run->broker, "downloading");
    return inputs_download(run->broker, &admitted->inputs, &run->network.egress, &admitted->limits,
                           err);
}

enum tree_access run_tree_access(const struct run *run, enum state_tree tree)
{
    if (tree == STATE_OUTBOX)
        return TREE_WRITABLE;
    if (tree == STATE_HOME)
        return run->admitted.home ? TREE_WRITABLE : TREE_HIDDEN;
    if (run->admitted.grants.writable_root)
        return TREE_WRITABLE;
    return run->entry->parent_root.present ? TREE_READ_ONLY : TREE_HIDDEN;
}

int run_create_workspace(struct run *run, struct error *err)
{
    const struct entry *entry = run->entry;
    broker_phase(run->broker, "restoring");
    if (workspace_create(&run->workspace, run->broker, entry->self.id,
                         run->site->caches ? entry->channel : "", err) < 0 ||
        kept_reserve(&run->workspace, err) < 0)
        return -1;
    return run->site->fill(run, err);
}

static int open_captures(struct run *run, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(run->captures); i++) {
        if (capture_open(&run->captures[i], run->workspace.dir, entry_stream_name(i),
                         run->admitted.limits.of[LIMIT_LOG_SIZE], run->request->live[i], err) < 0)
            return -1;
        run->streams[i] = capture_sink(&run->captures[i]);
    }
    if (!run->request->is_cell)
        return 0;
    run->streams[EXEC_RESULT] = capture_sink(&run->cell_capture);
    return capture_open(&run->cell_capture, run->workspace.dir, CAPTURE_CELL_NAME,
                        capture_cell_limit(run->admitted.limits.of[LIMIT_LOG_SIZE]), NULL, err);
}

/* Ends a run that has done nothing yet. The run gets no entry, unless it was announced. */
static int refuse(struct run *run, const struct error *cause)
{
    const struct reserved_id *reserved_id = run->broker->reserved_id;
    workspace_remove(&run->workspace);
    run->site->release(run);
    if (reserved_id && reserved_id->announced)
        return run_record_refusal(run, cause);
    if (run->entry->execution)
        run->ended = intent_drop(run->broker->store, run->entry->self.id, &(struct error){0}) == 0;
    lease_roll_back(&run->lease);
    return -1;
}

struct run run_new(const struct broker *broker, const struct run_request *request,
                   struct entry *entry)
{
    struct run run = {.broker = broker,
                      .request = request,
                      .entry = entry,
                      .site = request->session   ? &site_session
                              : request->cluster ? request->cluster_site
                                                 : &site_local};
    run.channel_lock = run.run_lock = run.stdin_file = -1;
    run.captures[0].file = run.captures[1].file = run.cell_capture.file = -1;
    return run;
}

static int admit(struct run *run, struct error *err)
{
    if (io_is_ready(run->request->cancel_fd))
        return io_cancelled(err);
    if (admission_check(run->broker, run->request, &run->admitted, err) < 0)
        return -1;
    if (run->request->session)
        run->session = json_pack("{ss ss sb so*}", "id", run->request->session, "event", "command",
                                 "terminal", run->request->terminal != NULL, "background",
                                 run->request->background ? json_true() : NULL);
    return run->request->session && !run->session ? error_memory(err)
                                                  : kept_check_room(run->broker, err);
}

int run_check(const struct broker *broker, const struct run_request *request, struct error *err)
{
    OWNED_CELL_REQUEST expanded = {0};
    OWNED(admission_free) struct admission admission = {0};
    return cell_request_expand(request, &expanded, err) < 0
               ? -1
               : admission_check(broker, &expanded.request, &admission, err);
}

int run_announce(const struct broker *broker, const struct run_request *request, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_CELL_REQUEST expanded = {0};
    if (cell_request_expand(request, &expanded, err) < 0)
        return -1;
    OWNED(run_free) struct run run = run_new(broker, &expanded.request, &entry);
    if (admit(&run, err) < 0 || run_store_inputs(&run, err) < 0 ||
        place_on_channel(&run, NULL, err) < 0 || follow_parent_image(&run, err) < 0 ||
        run_describe_execution(&run, false, err) < 0 || run_record_intent(&run, true, err) < 0)
        return refuse(&run, err);
    return 0;
}

int run_take_steps(struct run *run, struct error *err)
{
    if (admit(run, err) < 0 || run_store_inputs(run, err) < 0 || run->site->prepare(run, err) < 0 ||
        place_on_channel(run, &run->channel_lock, err) < 0 || prepare_for_parent(run, err) < 0 ||
        plan_execution(run, err) < 0 || write_files(run, err) < 0 ||
        run_environment_build(run->broker, run->request, run->entry, &run->admitted, err) < 0 ||
        (run->cancel &&
         cancel_listener_publish(run->cancel, run->broker, run->entry->self.id, err) < 0) ||
        run_record_intent(run, false, err) < 0 || run_begin_network(run, err) < 0)
        return refuse(run, err);

    bool downloads = run->admitted.grants.downloads;
    if (downloads && download_inputs(run, err) < 0)
        return run_record_failure(run, err);
    if (downloads && run_record_intent(run, false, err) < 0) {
        lease_roll_back(&run->lease);
        return -1; /* the first intent stands, so the run is logged as interrupted */
    }

    if (run_create_workspace(run, err) < 0 || open_captures(run, err) < 0 ||
        lease_savepoint(&run->lease, err) < 0 || run->site->execute(run, err) < 0)
        return run->outcome.started || downloads ? run_record_failure(run, err) : refuse(run, err);
    return run_seal(run, err);
}

int run_execute(const struct broker *broker, const struct run_request *request, struct entry *entry,
                struct error *err)
{
    OWNED_CELL_REQUEST expanded = {0};
    OWNED_CANCEL_LISTENER cancel;
    if (cancel_listener_open(&cancel, request->cancel_fd, err) < 0 ||
        cell_request_expand(request, &expanded, err) < 0)
        return -1;
    expanded.request.cancel_fd = cancel.either;
    OWNED(run_free) struct run run = run_new(broker, &expanded.request, entry);
    run.cancel = &cancel;
    return run_take_steps(&run, err);
}
