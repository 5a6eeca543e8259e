#include "broker/cluster/worker.h"

#include <stdio.h>

#include "artifacts/pack/state_transfer.h"
#include "base/os/disk.h"
#include "broker/cluster/broker_client.h"
#include "broker/core/cache_folder.h"
#include "broker/grants/mount.h"
#include "executor/cgroup/cgroup.h"

struct worker {
    struct run *run;
    struct broker_client *client;
    struct pack transfer_set;
    struct worker_report report;
    struct transfer_set changes;
};

static void worker_free(struct worker *worker)
{
    pack_attach_to_store(worker->run->broker->store, NULL);
    pack_close(&worker->transfer_set);
    worker_report_free(&worker->report);
    transfer_set_free(&worker->changes);
    broker_client_close(&worker->client);
}

static int find_mounts(struct run *run, struct error *err)
{
    BUFFER_EACH (struct host_mount, mount, &run->admitted.grants.mounts)
        if (mount_find_named(mount, run->broker->store, err) < 0)
            return error_wrap(err, "--mount");
    return 0;
}

static int fetch_transfer_set(struct worker *worker, struct error *err)
{
    const struct broker *broker = worker->run->broker;
    OWNED_FD file = cache_open_temporary(broker, err);
    if (file < 0 || broker_client_fetch_transfer_set(worker->client, file, err) < 0 ||
        pack_open_unsigned(&worker->transfer_set, fd_take(&file), err) < 0)
        return error_wrap(err, "fetching its state");
    pack_attach_to_store(broker->store, &worker->transfer_set);
    return 0;
}

static int prepare(struct worker *worker, struct error *err)
{
    struct run *run = worker->run;
    if (run_check_store(run->broker, err) < 0 || find_mounts(run, err) < 0 ||
        run_plan(run, err) < 0 || fetch_transfer_set(worker, err) < 0 ||
        run->site->prepare(run, err) < 0 || run_begin_network(run, err) < 0 ||
        run_create_workspace(run, err) < 0)
        return -1;
    return io_is_ready(run->request->cancel_fd) ? io_cancelled(err) : 0;
}

/* Code that allocates faster than the watchdog looks can reach the pod's memory limit. The kernel
 * then kills the code before the worker, and the outcome is set to say so. */
static int execute(struct worker *worker, struct error *err)
{
    struct run *run = worker->run;
    struct cgroup *pod = NULL;
    bool observes_pod = cgroup_observe(getpid(), "/", &pod, &(struct error){0}) == 0 &&
                        !cgroup_ran_out_of_memory(pod);
    run->streams[0] = broker_client_sink(worker->client, UPDATE_STDOUT);
    run->streams[1] = broker_client_sink(worker->client, UPDATE_STDERR);
    run->streams[EXEC_RESULT] = broker_client_sink(worker->client, UPDATE_CELL);
    broker_client_start(worker->client, run->network.broker ? run->network.egress.journal : -1);
    int result = run->site->execute(run, err);
    if (observes_pod && cgroup_ran_out_of_memory(pod) && run->outcome.status != EXEC_OUTBOX_LIMIT) {
        run->outcome.status = EXEC_MEMORY_LIMIT;
        result = run->outcome.started ? 0 : result;
    }
    cgroup_free(pod);
    return result;
}

static int scan(struct worker *worker, struct error *err)
{
    struct scanned_state *state = &worker->report.state;
    if (run_local_scan(worker->run, NULL, state, err) < 0)
        return -1;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (state->trees[tree].present &&
            transfer_set_add_tree(&worker->changes, worker->run->broker->store,
                                  &state->trees[tree].digest, err) < 0)
            return -1;
    return 0;
}

static int run_and_scan(struct worker *worker, struct error *err)
{
    struct run *run = worker->run;
    struct worker_report *report = &worker->report;
    int result = prepare(worker, err) < 0 ? -1 : execute(worker, err);
    report->outcome = run->outcome;
    report->journal_whole = !run->network.egress.crashed;
    /* A signal comes from Kubernetes and not from the caller, so the run that it cut short must not
     * advance the channel. */
    report->terminated = (result < 0 || run->outcome.status == EXEC_CANCELLED) &&
                         io_is_ready(run->request->cancel_fd) &&
                         !broker_client_was_cancelled(worker->client);
    if (report->terminated)
        return io_cancelled(err);
    if (result < 0 || !run_seals_tree(run, STATE_OUTBOX))
        return result;
    return scan(worker, err) < 0 ? error_wrap(err, "sealing") : 0;
}

/* Writes the result to `file`, and sets `digest` to the digest of the report in it. */
static int pack_result(struct worker *worker, int file, struct digest *digest, struct error *err)
{
    struct sink sink = worker->report.failed ? sink_to_fd(&file) : disk_sink(&file);
    OWNED_BUFFER report = {0};
    OWNED(pack_writer_free) struct pack_writer writer = {0};
    worker_report_encode(&worker->report, &report);
    *digest = digest_of(buffer_text(&report), report.size);
    if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, errno, "cannot pack the result");
    if (pack_writer_open(&writer, &sink, err) < 0 ||
        pack_add(&writer, PACK_OBJECT, digest_hex(digest).text, &report, err) < 0 ||
        (!worker->report.failed && transfer_set_pack(&worker->changes, worker->run->broker->store,
                                                     &worker->transfer_set, &writer, err) < 0))
        return -1;
    return pack_writer_finish(&writer, err);
}

static int deliver(struct worker *worker, struct error *err)
{
    struct worker_report *report = &worker->report;
    struct digest digest;
    OWNED_FD file = cache_open_temporary(worker->run->broker, err);
    if (file < 0)
        return -1;
    if (pack_result(worker, file, &digest, err) < 0) {
        report->failed = true;
        report->failure = *err;
        if (pack_result(worker, file, &digest, err) < 0)
            return -1;
    }
    return broker_client_deliver(worker->client, file, &digest, err);
}

int worker_serve(const struct broker *broker, const struct run_request *signals, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER assignment = {0};
    OWNED(run_strings_free) struct run_strings strings = {0};
    struct run_request request = *signals;
    OWNED(run_free) struct run run = run_new(broker, &request, &entry);
    OWNED(worker_free) struct worker worker = {.run = &run, .transfer_set.file = -1};
    if (broker_client_open(request.cancel_fd, &worker.client, err) < 0 ||
        broker_client_claim(worker.client, &assignment, err) < 0 ||
        assignment_decode(&assignment, &run, &request, &strings, err) < 0)
        return -1;
    snprintf(entry.self.id, sizeof entry.self.id, "%s", broker_client_run_id(worker.client));
    request.on_start();

    struct error failure;
    worker.report.failed = run_and_scan(&worker, &failure) < 0;
    if (worker.report.failed)
        worker.report.failure = failure;
    run.ended = true;
    return broker_client_drain(worker.client, err) < 0 ? -1 : deliver(&worker, err);
}
