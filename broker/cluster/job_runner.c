#include "broker/cluster/job_runner.h"

#include <fcntl.h>
#include <stdio.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/tar/libarchive.h"
#include "broker/cluster/job.h"
#include "broker/cluster/pod_status.h"
#include "broker/cluster/worker_result.h"
#include "broker/core/exit_status.h"

enum {
    TICK_MS = 250,
    POD_REFRESH_MS = 2000, /* between checks of a pod whose worker is silent */
    /* A pack may spend this much on each entry of a state, for a header, padding and the entry's
     * part of a tree node. */
    PACKED_ENTRY_BYTES = 1536,
};

struct job_runner {
    struct run *run;
    struct cluster *cluster;
    struct http *http;
    struct worker_slot_setup setup;
    uint64_t most_bytes; /* the limit on the size of the state that comes back */
    struct worker_slot *slot;
    struct pod pod;

    bool job_created;
    bool admitted;
    bool started;
    bool cancelled;
    uint64_t deadline;
    uint64_t refresh_due;

    struct worker_result result;
    struct digest report; /* the digest of the report in `result` */
};

static void release(struct run *run)
{
    struct job_runner *runner = TAKE(run->job_runner);
    if (!runner)
        return;
    http_close(&runner->http);
    worker_slot_setup_free(&runner->setup);
    worker_slot_release(&runner->slot);
    worker_result_free(&runner->result);
    free(runner);
}

static int prepare(struct run *run, struct error *err)
{
    if (!(run->job_runner = malloc(sizeof *run->job_runner)))
        return error_memory(err);
    *run->job_runner =
        (struct job_runner){.run = run, .cluster = run->request->cluster, .result.pack.file = -1};
    return libarchive_load(err) < 0 ? -1 : http_open(&run->job_runner->http, err);
}

static int plan(struct run *run, struct error *err)
{
    enum enforcement *how = run->plan.enforcement;
    how[LIMIT_TIMEOUT] = how[LIMIT_LOG_SIZE] = ENFORCED_BROKER;
    how[LIMIT_OUTBOX_SIZE] = ENFORCED_WATCHDOG;
    how[LIMIT_MEMORY] = how[LIMIT_CPUS] = ENFORCED_POD;
    how[LIMIT_PIDS] = ENFORCED_RLIMIT;
    return 0;
}

static int list_transfer_set(struct run *run, struct error *err)
{
    return worker_result_list_given(run->broker->store, run->entry,
                                    &run->job_runner->setup.transfer_set,
                                    &run->job_runner->most_bytes, err);
}

static int open_worker_slot(struct job_runner *runner, struct error *err)
{
    struct run *run = runner->run;
    struct worker_slot_setup *setup = &runner->setup;
    setup->run = run->entry->self;
    setup->max_result_bytes =
        run->admitted.limits.of[LIMIT_OUTBOX_SIZE] + (uint64_t)DIR_MAX_ENTRIES * PACKED_ENTRY_BYTES;
    setup->parts[UPDATE_STDOUT] = run->streams[0];
    setup->parts[UPDATE_STDERR] = run->streams[1];
    setup->parts[UPDATE_CELL] = run->streams[EXEC_RESULT];
    if (egress_rules_need_proxy(&run->admitted.grants.egress_rules))
        setup->parts[UPDATE_JOURNAL] = sink_to_fd(&run->network.egress.journal);
    assignment_encode(run, &setup->assignment);
    if (buffer_check(&setup->assignment, err) < 0 || protocol_random_secret(&setup->token, err) < 0)
        return -1;
    return worker_slot_open(&runner->cluster->worker_slots, setup, &runner->slot, err);
}

/* The receipt names the pod, node and image as Kubernetes reports them, and not as the worker
 * does. */
static int describe_worker(const struct job_runner *runner, struct error *err)
{
    const struct pod *pod = &runner->pod;
    json_t *worker = json_pack("{ss so so so}", "namespace", runner->cluster->kube.namespace.data,
                               "pod", value_or_null(pod->name), "node", value_or_null(pod->node),
                               "image", value_or_null(pod->image));
    return json_object_set_new(runner->run->entry->execution, "worker", worker) < 0
               ? error_memory(err)
               : 0;
}

/* An API server that is busy or unreachable is tried again, until the deadline. */
static int create_job(struct job_runner *runner, struct error *err)
{
    const struct worker_slot_setup *setup = worker_slot_setup(runner->slot);
    struct job_spec spec = {.run = setup->run,
                            .cancel_fd = &runner->run->request->cancel_fd,
                            .token = setup->token.text,
                            .limits = runner->run->admitted.limits,
                            .transfer_set = setup->transfer_set.usage};
    runner->job_created = job_create(runner->cluster, runner->http, &spec, err) == 0;
    if (runner->job_created ||
        (err->kind == ERROR_BUSY && clock_ms() + POD_REFRESH_MS < runner->deadline))
        return 0;
    return error_wrap(err, "its Job could not be made");
}

/* Admits the worker that has claimed the run. The intent names the pod before the pod is given
 * anything to run. */
static int admit(struct job_runner *runner, const char *name, struct error *err)
{
    struct run *run = runner->run;
    int found =
        pod_find(runner->cluster, runner->http, run->entry->self.id, name, &runner->pod, err);
    if (found < 0)
        return err->kind == ERROR_BUSY ? 0 : -1;
    if (!found || !runner->pod.node[0])
        return error_set(err, ERROR_DENIED,
                         "its credential was used by '%s', which is not its pod on any node", name);
    if (describe_worker(runner, err) < 0 || run_record_intent(run, false, err) < 0)
        return -1;
    worker_slot_admit(runner->slot);
    runner->admitted = true;
    runner->deadline = clock_ms() + runner->cluster->settings.transfer_ms;
    return 0;
}

/* If the API server does not answer, the pod is assumed to be as it was. */
static void refresh_pod(struct job_runner *runner)
{
    struct pod *pod = &runner->pod;
    const char *id = runner->run->entry->self.id;
    if (pod_find(runner->cluster, runner->http, id, pod->name[0] ? pod->name : NULL, pod,
                 &(struct error){0}) == 0 &&
        pod->name[0]) {
        pod->ended = true;
        if (!pod->problem[0])
            snprintf(pod->problem, sizeof pod->problem, "it was deleted");
    }
}

/* Fails with the message `what`, followed by what Kubernetes says is wrong with the pod. */
static int fail_with_pod_problem(const struct pod *pod, const char *what, struct error *err)
{
    error_record(err, ERROR_SYSTEM, "%s%s%s%s", what, pod->problem[0] ? " (" : "", pod->problem,
                 pod->problem[0] ? ")" : "");
    return pod_advise(pod, err);
}

static int fail_for_deadline(struct job_runner *runner, struct error *err)
{
    const struct cluster_settings *settings = &runner->cluster->settings;
    if (runner->admitted)
        return error_set(err, ERROR_SYSTEM, "its %s took more than %s; raise --transfer-timeout",
                         runner->started ? "result's way back" : "way to the pod",
                         units_time(settings->transfer_ms).text);
    char what[128];
    snprintf(what, sizeof what, "its pod did not call within the --start-timeout of %s",
             units_time(settings->start_ms).text);
    refresh_pod(runner);
    pod_explain_delay(runner->cluster, runner->http, runner->run->entry->self.id, &runner->pod);
    return fail_with_pod_problem(&runner->pod, what, err);
}

static void move_deadline(struct job_runner *runner, const struct worker_slot_state *slot)
{
    const struct run *run = runner->run;
    uint64_t transfer_deadline = clock_ms() + runner->cluster->settings.transfer_ms;
    if (slot->started && !runner->started && !runner->cancelled)
        runner->deadline = transfer_deadline + run->admitted.limits.of[LIMIT_TIMEOUT];
    runner->started = slot->started;
    if (!runner->cancelled && io_is_ready(run->request->cancel_fd)) {
        runner->cancelled = true;
        runner->deadline =
            transfer_deadline < runner->deadline ? transfer_deadline : runner->deadline;
        worker_slot_cancel(runner->slot);
    }
}

static int check_progress(struct job_runner *runner, const struct worker_slot_state *slot,
                          struct error *err)
{
    uint64_t now = clock_ms();
    uint64_t silence = runner->admitted ? now - slot->last_contact_ms : 0;
    move_deadline(runner, slot);
    if (runner->cancelled && !runner->admitted)
        return io_cancelled(err);
    if (now >= runner->deadline)
        return fail_for_deadline(runner, err);
    if (silence >= runner->cluster->settings.silence_ms)
        return error_set(err, ERROR_SYSTEM,
                         "its worker was silent for %s; the node %s may be lost or overloaded",
                         units_time(runner->cluster->settings.silence_ms).text, runner->pod.node);
    if (slot->stage == WORKER_SLOT_CLAIMED)
        return admit(runner, slot->pod, err);
    if (now < runner->refresh_due || (runner->admitted && silence < POD_REFRESH_MS))
        return 0;
    runner->refresh_due = now + POD_REFRESH_MS;
    if (!runner->job_created && !runner->admitted)
        return create_job(runner, err);
    refresh_pod(runner);
    return runner->pod.ended
               ? fail_with_pod_problem(&runner->pod, "its pod ended with no result", err)
               : 0;
}

static int await_result(struct job_runner *runner, struct error *err)
{
    runner->deadline = clock_ms() + runner->cluster->settings.start_ms;
    for (unsigned wait_ms = 0;; wait_ms = TICK_MS) {
        int cancel_fd = runner->cancelled ? -1 : runner->run->request->cancel_fd;
        struct worker_slot_state slot = worker_slot_await(runner->slot, cancel_fd, wait_ms);
        if (slot.stage == WORKER_SLOT_DELIVERED)
            return 0;
        if (slot.failed) {
            *err = slot.failure;
            return -1;
        }
        if (check_progress(runner, &slot, err) < 0)
            return -1;
    }
}

/* A worker must return exactly the trees that its run seals. It could otherwise change a tree that
 * the receipt says the run could not write to. */
static int check_returned_trees(const struct run *run, const struct scanned_state *state,
                                struct error *err)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (state->trees[tree].present != run_seals_tree(run, tree))
            return error_set(err, ERROR_DAMAGED, "its worker's result %s %s, which the run %s",
                             state->trees[tree].present ? "has a new" : "has no",
                             state_tree_name(tree),
                             state->trees[tree].present ? "may not change" : "must seal");
    return 0;
}

static int apply_report(struct job_runner *runner, struct error *err)
{
    struct run *run = runner->run;
    const struct worker_report *report = &runner->result.report;
    run->outcome = report->outcome;
    run->outcome.started = true;
    status_from_exec(&run->entry->outcome, &run->outcome);
    run->network.egress.crashed |= !report->journal_whole;
    if (!report->failed)
        return check_returned_trees(run, &report->state, err);
    if (report->terminated) {
        refresh_pod(runner);
        return fail_with_pod_problem(&runner->pod, "its pod was evicted or deleted", err);
    }
    if (runner->cancelled && !runner->started)
        return io_cancelled(err);
    *err = report->failure;
    pod_advise(&runner->pod, err);
    return error_wrap(err, "in its pod");
}

/* Fails, unless the code itself killed the pod by using up its memory. */
static int explain_missing_result(struct job_runner *runner)
{
    struct run *run = runner->run;
    run->network.egress.crashed |= runner->admitted;
    if (!runner->started || !runner->pod.out_of_memory)
        return -1;
    run->outbox_lost = true;
    run->outcome.status = EXEC_MEMORY_LIMIT;
    snprintf(run->outcome.detail, sizeof run->outcome.detail,
             "its whole pod was killed, and the outbox with it");
    status_from_exec(&run->entry->outcome, &run->outcome);
    return 0;
}

static int execute(struct run *run, struct error *err)
{
    struct job_runner *runner = run->job_runner;
    if (describe_worker(runner, err) < 0 || open_worker_slot(runner, err) < 0)
        return -1;
    run->outcome.started = true;
    await_result(runner, err);

    /* A result that came at the last moment still counts. */
    int file = worker_slot_close(runner->slot, &runner->report);
    int result = -1;
    if (file < 0) {
        result = describe_worker(runner, err) < 0 ? -1 : explain_missing_result(runner);
    } else if (worker_result_open(&runner->result, file, &runner->report, err) < 0) {
        run->network.egress.crashed = true;
        error_record_context(err, "its worker's result");
    } else {
        result = apply_report(runner, err);
    }
    /* If the deletion fails, the sweep tries again. Unless this run created the Job, a Job of that
     * name may be another broker's. */
    if (runner->job_created)
        job_delete_unchecked(runner->cluster, runner->http, run->entry->self.id, false,
                             &(struct error){0});
    else
        job_delete(runner->cluster, runner->http, run->entry->self.id, &(struct error){0});
    return result;
}

static int store_state(struct run *run, struct error *err)
{
    struct job_runner *runner = run->job_runner;
    return worker_result_seal(&runner->result, run->broker,
                              &worker_slot_setup(runner->slot)->transfer_set, runner->most_bytes,
                              run->entry, &run->skipped, err);
}

/* Links the result, which is in an unnamed file, into the workspace. A result that proved to be
 * damaged is not kept. */
static bool prepare_to_keep(struct run *run, const struct error *cause, struct kept_record *record)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", run->job_runner->result.pack.file);
    record->from_worker = true;
    record->worker_report = run->job_runner->report;
    return cause->kind != ERROR_DAMAGED &&
           linkat(AT_FDCWD, path, run->workspace.dir, KEPT_RESULT, AT_SYMLINK_FOLLOW) == 0;
}

/* The worker has already searched the outbox for secrets. */
static int store_kept(const struct broker *broker, int dir, struct kept_record *record,
                      struct entry *entry, struct error *err)
{
    OWNED_WORKER_RESULT result = {.pack.file = -1};
    OWNED_TRANSFER_SET given = {0};
    uint64_t most_bytes;
    int file = openat(dir, KEPT_RESULT, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read the kept result");
    if (worker_result_open(&result, file, &record->worker_report, err) < 0 ||
        worker_result_list_given(broker->store, entry, &given, &most_bytes, err) < 0)
        return -1;
    return worker_result_seal(&result, broker, &given, most_bytes, entry, &record->skipped, err);
}

const struct site site_cluster = {
    .prepare = prepare,
    .plan = plan,
    .fill = list_transfer_set,
    .execute = execute,
    .store_state = store_state,
    .prepare_to_keep = prepare_to_keep,
    .store_kept = store_kept,
    .release = release,
};
