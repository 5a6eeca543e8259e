/* Implements the steps of a run whose container is on this machine. A cluster's worker takes the
 * same steps inside its pod. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/tar/libarchive.h"
#include "base/secret_mask.h"
#include "broker/cache/eviction.h"
#include "broker/core/exit_status.h"
#include "broker/grants/trust_files.h"
#include "broker/host/host_snapshot.h"
#include "broker/run/image_folders.h"
#include "broker/run/run_private.h"
#include "executor/setup/standard_mounts.h"

_Static_assert((int)STATE_TREE_COUNT == (int)WORKSPACE_TREE_COUNT, "an engine counts every tree");

static int unpack_image(struct run *run, struct error *err)
{
    const struct image *image = &run->admitted.choice.image;
    if (!image->has_tree)
        return 0;
    OWNED_STAGE stage;
    stage_begin(&stage, run->broker, run_restore_stage_limits(run));
    if (run->request->repeats)
        unpacked_force_recheck(run->broker, &image->tree);
    if (unpacked_open(run->broker, &image->tree, &run->unpacked, err) < 0)
        return error_wrap(err, "the image %s", image->name);
    return 0;
}

static int plan(struct run *run, struct error *err)
{
    const struct image_choice *choice = &run->admitted.choice;
    struct digest_text image = digest_name(&choice->image.id);
    return choice->engine->plan(
        run->entry->self.id,
        &(struct engine_choice){.image = image.text, .runtime = choice->runtime}, &run->plan, err);
}

static void release(struct run *run)
{
    if (run->admitted.choice.engine)
        run->admitted.choice.engine->release(&run->plan);
}

int run_local_prepare_stdin(struct run *run, struct error *err)
{
    run->stdin_file = openat(run->workspace.dir, "stdin", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (run->stdin_file < 0)
        return error_errno(err, errno, "cannot prepare stdin");
    struct sink sink = sink_to_fd(&run->stdin_file);
    if (run->entry->has_stdin &&
        object_read(run->broker->store, &run->entry->stdin_digest, &sink, err) < 0)
        return error_wrap(err, "stdin");
    return lseek(run->stdin_file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "stdin") : 0;
}

static int unpack_inputs(struct run *run, struct error *err)
{
    OWNED_STAGE stage;
    stage_begin(&stage, run->broker, run_input_stage_limits(run));
    if (workspace_fill_inbox(&run->workspace, &run->entry->inbox, err) < 0)
        return -1;
    return run->entry->has_stdin ? run_local_prepare_stdin(run, err) : 0;
}

static int fill_workspace(struct run *run, struct error *err)
{
    if (unpack_inputs(run, err) < 0)
        return -1;
    OWNED_STAGE stage;
    stage_begin(&stage, run->broker, run_restore_stage_limits(run));
    const struct image *image = &run->admitted.choice.image;
    if (unpacked_recheck(run->broker, &image->tree, &run->unpacked, err) < 0)
        return error_wrap(err, "the image %s", image->name);
    if (image_folders_beneath_home(run->broker->store, &run->admitted.overlaid, image, run->entry,
                                   &run->workspace.trees[STATE_HOME].image, err) < 0)
        return error_wrap(err, "the image %s", image->name);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        enum tree_access access = run_tree_access(run, tree);
        struct optional_digest base = state_scan_base(run->entry, tree);
        if (access == TREE_HIDDEN)
            continue;
        if ((tree == STATE_ROOT
                 ? workspace_add_root(&run->workspace, access, &image->tree, base, err)
                 : workspace_add_tree(&run->workspace, tree, access, base, err)) < 0)
            return -1;
    }
    return 0;
}

static bool make_room(void *run, uint64_t bytes)
{
    return cache_free_disk(((const struct run *)run)->broker, bytes);
}

static int await_proxy(struct run *run, const struct container_spec *spec, struct error *err)
{
    OWNED_BUFFER authority = {0};
    if (egress_await_ready(&run->network.egress, &authority, err) < 0)
        return -1;
    const struct optional_digest *root = &run->entry->parent_root;
    const struct trust_sources sources = {.authority = &authority,
                                          .egress_rules = &run->admitted.grants.egress_rules,
                                          .store = run->broker->store,
                                          .image = &run->admitted.choice.image,
                                          .root = root->present ? &root->digest : NULL,
                                          .engine = run->admitted.choice.engine,
                                          .plan = &run->plan};
    return spec->has_trust_files ? trust_files_write(run->workspace.dir, &sources, err) : 0;
}

static int create_and_exec(struct run *run, const struct container_spec *spec,
                           const struct exec_request *command, struct error *err)
{
    const struct engine *engine = run->admitted.choice.engine;
    struct container *container;
    int result = engine->create(spec, &run->plan, &container, err);
    if (result == 0) {
        /* Sealing needs libarchive, so the command must not start without it. The library loads,
         * and the proxy starts, while the container sets itself up. */
        result = libarchive_load(err) < 0 || await_proxy(run, spec, err) < 0 ? -1
                 : run->use_container ? run->use_container(run, container, err)
                                      : engine->exec(container, command, &run->outcome, err);
    } else if (err->code == ECANCELED && !run->use_container) {
        run->outcome.status = EXEC_CANCELLED;
        result = 0;
    }
    engine->destroy(container);
    return result;
}

/* A leading ~ means the container's home folder, as it would to a shell in the container. */
int run_local_resolve_cwd(const struct run *run, const char *cwd, struct buffer *to,
                          struct error *err)
{
    bool has_home = run->admitted.home;
    bool in_home = dir_contains("~", cwd);
    buffer_printf(to, "%s%s", !in_home ? "" : has_home ? STANDARD_HOME : "/tmp", cwd + in_home);
    return buffer_check(to, err);
}

static int run_container(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    const struct admission *admitted = &run->admitted;
    const struct egress_rules *egress_rules = &admitted->grants.egress_rules;
    OWNED_MASKER out = {.values = &egress_rules->secrets, .to = run->streams[0]};
    OWNED_MASKER errors = {.values = &egress_rules->secrets, .to = run->streams[1]};
    OWNED_MASKER cell = {.values = &egress_rules->secrets, .to = run->streams[EXEC_RESULT]};
    OWNED_BUFFER hosts = {0};
    if (network_list_hosts(egress_rules, &hosts, err) < 0)
        return -1;
    OWNED_BUFFER cwd = {0};
    if (request->cwd && run_local_resolve_cwd(run, request->cwd, &cwd, err) < 0)
        return -1;
    struct container_spec spec = {
        .folder = run->workspace.path.data,
        .root = run->unpacked.path.data,
        .mounts = admitted->grants.mounts,
        .overlaid = admitted->overlaid,
        .limits = admitted->limits,
        .scratch = admitted->scratch,
        .home = admitted->home,
        .root_layer = run_tree_access(run, STATE_ROOT) != TREE_HIDDEN,
        .writable_root = run_tree_access(run, STATE_ROOT) == TREE_WRITABLE,
        .egress_port = egress_rules_need_proxy(egress_rules) ? EGRESS_RULES_PORT : 0,
        .hosts = hosts,
        .has_trust_files = egress_rules->decrypted_hosts.size > 0,
        .cancel_fd = request->cancel_fd,
        .session_ms = admitted->new_session.lifetime_ms,
        .make_room = make_room,
        .make_room_context = run,
    };
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        spec.usage[tree] = run->workspace.trees[tree].usage;
    struct exec_request command = {
        .argv = request->argv,
        .environment = &admitted->with_secrets,
        .cwd = cwd.data,
        .prefer_bash = request->prefer_bash,
        .timeout_ms = admitted->limits.of[LIMIT_TIMEOUT],
        .stdin_fd = run->stdin_file,
        .stdin_fails = request->stdin_fails,
        .cancel_fd = request->cancel_fd,
        .streams = {masker_sink(&out), masker_sink(&errors)},
    };
    if (request->is_cell)
        command.streams[EXEC_RESULT] = masker_sink(&cell);
    OWNED_HOST_SNAPSHOT snapshot = HOST_SNAPSHOT_NONE;
    bool on_host = !spec.root && !admitted->choice.engine->find_image;
    if ((spec.has_trust_files && trust_files_make_folder(run->workspace.dir, err) < 0) ||
        (on_host && host_snapshot_open(&snapshot, run->broker->store, &spec, err) < 0))
        return -1;
    int result = create_and_exec(run, &spec, &command, err);
    /* A capture keeps its own record of a failure. */
    masker_finish(&out, &(struct error){0});
    masker_finish(&errors, &(struct error){0});
    masker_finish(&cell, &(struct error){0});
    return result;
}

/* A listing of the outbox does not show what fills the volume, so a large home is pointed out. */
static void note_large_home(struct run *run)
{
    char *detail = run->outcome.detail;
    uint64_t size = run->workspace.trees[STATE_HOME].usage.occupied;
    if (run->outcome.status == EXEC_OUTBOX_LIMIT &&
        size > run->admitted.limits.of[LIMIT_OUTBOX_SIZE] / 2)
        snprintf(detail + strlen(detail), sizeof run->outcome.detail - strlen(detail),
                 "; home held %s at the start, so delete files there or add --no-home",
                 units_size(size).text);
}

static int execute(struct run *run, struct error *err)
{
    if (network_serve(&run->network, run->workspace.dir, err) < 0)
        return -1;
    broker_phase(run->broker, NULL);
    if (run->request->on_start)
        run->request->on_start();
    int result = run_container(run, err);
    note_large_home(run);
    status_from_exec(&run->entry->outcome, &run->outcome);
    /* The container's resources are released now, while the intent still lists them for
     * recovery. */
    release(run);
    return egress_stop(&run->network.egress, result < 0 ? &(struct error){0} : err) < 0 ? -1
                                                                                        : result;
}

/* A workspace is in cache/, which someone may clear during the run. The files that vanished would
 * then be signed as the code's own deletions. The check looks at the record of stdout, which the
 * code cannot reach. */
static bool workspace_was_cleared(const struct run *run)
{
    struct stat status;
    return fstat(run->captures[0].file, &status) == 0 && status.st_nlink == 0;
}

int run_local_check_workspace(const struct run *run, struct error *err)
{
    if (!workspace_was_cleared(run))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "the store's cache was deleted during the run, with the run's outbox; "
                     "run it again, and use 'outseal gc --drop-cache' to clear the cache");
}

void run_local_drop_unsealed(struct run *run)
{
    workspace_drop_scratch(&run->workspace);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (run_tree_access(run, tree) == TREE_WRITABLE && !run_seals_tree(run, tree))
            workspace_drop_tree(&run->workspace, tree);
}

int run_local_scan(struct run *run, struct speculative_tar *speculative_tar,
                   struct scanned_state *scanned, struct error *err)
{
    struct state_scan job = {.store = run->broker->store,
                             .volume = run->workspace.volume,
                             .copies = run->workspace.trees,
                             .secrets = &run->admitted.grants.egress_rules.secrets,
                             .stat_tree = run->outcome.stat_tree,
                             .speculative_tar = speculative_tar};
    run_local_drop_unsealed(run);
    int result = state_scan_store(&job, scanned, err);
    return run_local_check_workspace(run, err) < 0 ? -1 : result;
}

static int store_state(struct run *run, struct error *err)
{
    OWNED_SCANNED_STATE scanned = {0};
    OWNED_SPECULATIVE_TAR speculative_tar;
    speculative_tar_start(&speculative_tar, run->broker->store);
    if (run_local_scan(run, &speculative_tar, &scanned, err) < 0)
        return -1;
    return state_scan_seal(run->broker, run->entry, &scanned, &run->skipped, &speculative_tar, err);
}

/* A file that the code only moved is not stored again. If its stored copy then proves damaged, a
 * second scan reads every file, which repairs the stored copy. */
static int store_and_heal(struct run *run, struct error *err)
{
    struct skipped before = run->skipped;
    if (store_state(run, err) == 0)
        return 0;
    if (err->kind != ERROR_DAMAGED)
        return -1;
    buffer_truncate(&run->skipped.items, before.items.size);
    run->skipped.count = before.count;
    run->skipped.secrets = before.secrets;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        stat_cache_free(&run->workspace.trees[tree].index);
    return store_state(run, err);
}

static bool prepare_to_keep(struct run *run, const struct error *cause, struct kept_record *record)
{
    run_local_drop_unsealed(run);
    return !workspace_was_cleared(run);
}

const struct site site_local = {
    .caches = true,
    .prepare = unpack_image,
    .plan = plan,
    .fill = fill_workspace,
    .execute = execute,
    .store_state = store_and_heal,
    .prepare_to_keep = prepare_to_keep,
    .store_kept = kept_store_state,
    .release = release,
};
