/* The site of a run in a cluster: post a Job, keep watch, and take back what its worker sends. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/signed_json.h"
#include "artifacts/tar/libarchive.h"
#include "broker/cluster/job.h"
#include "broker/cluster/pod.h"
#include "broker/cluster/worker_result.h"
#include "broker/core/exit_status.h"

enum {
    TICK_MS = 250,
    LOOK_MS = 2000, /* between looks at a pod that is not heard from */
    /* What a pack may spend on each entry of a state: a header, padding, and its part of a node. */
    PACKED_ENTRY_BYTES = 1536,
};

struct job_runner {
    struct run *run;
    struct cluster *cluster;
    struct http *http;
    struct worker_slot_terms terms;
    uint64_t most_bytes; /* of the state that comes back */
    struct worker_slot *worker_slot;
    struct pod pod;

    bool posted;
    bool admitted;
    bool started;
    bool cancelled;
    uint64_t deadline;
    uint64_t look_due;

    struct worker_result result;
    struct digest account; /* in that result */
};

static void release(struct run *run)
{
    struct job_runner *job_runner = TAKE(run->job_runner);
    if (!job_runner)
        return;
    http_close(&job_runner->http);
    worker_slot_terms_free(&job_runner->terms);
    worker_slot_release(&job_runner->worker_slot);
    worker_result_free(&job_runner->result);
    free(job_runner);
}

static int prepare(struct run *run, struct error *err)
{
    if (!(run->job_runner = malloc(sizeof *run->job_runner)))
        return error_memory(err);
    *run->job_runner = (struct job_runner){run, run->request->cluster, .result.pack.file = -1};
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
                                    &run->job_runner->terms.transfer_set,
                                    &run->job_runner->most_bytes, err);
}

static int open_worker_slot(struct job_runner *job_runner, struct error *err)
{
    struct run *run = job_runner->run;
    struct worker_slot_terms *terms = &job_runner->terms;
    terms->run = run->entry->self;
    terms->most_result =
        run->admitted.limits.of[LIMIT_OUTBOX_SIZE] + (uint64_t)DIR_MAX_ENTRIES * PACKED_ENTRY_BYTES;
    terms->parts[NEWS_STDOUT] = run->streams[0];
    terms->parts[NEWS_STDERR] = run->streams[1];
    if (egress_rules_opens_egress(&run->admitted.grants.egress_rules))
        terms->parts[NEWS_JOURNAL] = sink_to_fd(&run->network.egress.journal);
    assignment_encode(run, &terms->assignment);
    if (buffer_check(&terms->assignment, err) < 0 || protocol_random_word(&terms->token, err) < 0)
        return -1;
    return worker_slot_open(&job_runner->cluster->worker_slots, terms, &job_runner->worker_slot,
                            err);
}

/* As the cluster names them, and not by the worker's word. */
static int describe_worker(const struct job_runner *job_runner, struct error *err)
{
    const struct pod *pod = &job_runner->pod;
    json_t *worker =
        json_pack("{ss so so so}", "namespace", job_runner->cluster->kube.namespace.data, "pod",
                  value_or_null(pod->name), "node", value_or_null(pod->node), "image",
                  value_or_null(pod->image));
    return json_object_set_new(job_runner->run->entry->execution, "worker", worker) < 0
               ? error_memory(err)
               : 0;
}

/* An API server that is busy or away is tried again, until the deadline. */
static int post(struct job_runner *job_runner, struct error *err)
{
    const struct worker_slot_terms *terms = worker_slot_terms(job_runner->worker_slot);
    struct job_order order = {terms->run, terms->token.text, job_runner->run->admitted.limits,
                              .transfer_set = terms->transfer_set.usage};
    job_runner->posted = job_create(job_runner->cluster, job_runner->http, &order, err) == 0;
    if (job_runner->posted ||
        (err->kind == ERROR_BUSY && clock_ms() + LOOK_MS < job_runner->deadline))
        return 0;
    return error_wrap(err, "its Job could not be made");
}

/* The intent names the pod before the pod has anything to run. */
static int admit(struct job_runner *job_runner, const char *name, struct error *err)
{
    struct run *run = job_runner->run;
    int found = pod_find(job_runner->cluster, job_runner->http, run->entry->self.id, name,
                         &job_runner->pod, err);
    if (found < 0)
        return err->kind == ERROR_BUSY ? 0 : -1;
    if (!found || !job_runner->pod.node[0])
        return error_set(err, ERROR_DENIED,
                         "its credential was used by '%s', which is not its pod on any node", name);
    if (describe_worker(job_runner, err) < 0 || run_record_intent(run, false, err) < 0)
        return -1;
    worker_slot_admit(job_runner->worker_slot);
    job_runner->admitted = true;
    job_runner->deadline = clock_ms() + job_runner->cluster->settings.transfer_ms;
    return 0;
}

/* What cannot be seen just now is taken to be as it was. */
static void look(struct job_runner *job_runner)
{
    struct pod *pod = &job_runner->pod;
    const char *id = job_runner->run->entry->self.id;
    if (pod_find(job_runner->cluster, job_runner->http, id, pod->name[0] ? pod->name : NULL, pod,
                 &(struct error){0}) == 0 &&
        pod->name[0]) {
        pod->ended = true;
        if (!pod->trouble[0])
            snprintf(pod->trouble, sizeof pod->trouble, "it was deleted");
    }
}

/* Fails, with what the cluster says after `what`. */
static int blame_pod(const struct pod *pod, const char *what, struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "%s%s%s%s", what, pod->trouble[0] ? " (" : "", pod->trouble,
                     pod->trouble[0] ? ")" : "");
}

static int explain_lateness(struct job_runner *job_runner, struct error *err)
{
    const struct cluster_settings *settings = &job_runner->cluster->settings;
    if (job_runner->admitted)
        return error_set(err, ERROR_SYSTEM, "its %s took more than %s; raise --transfer-timeout",
                         job_runner->started ? "result's way back" : "way to the pod",
                         units_time(settings->transfer_ms).text);
    char what[128];
    snprintf(what, sizeof what, "its pod did not call within the --start-timeout of %s",
             units_time(settings->start_ms).text);
    look(job_runner);
    if (!job_runner->pod.name[0])
        pod_explain_absence(job_runner->cluster, job_runner->http, job_runner->run->entry->self.id,
                            &job_runner->pod);
    return blame_pod(&job_runner->pod, what, err);
}

static void move_deadline(struct job_runner *job_runner,
                          const struct worker_slot_state *worker_slot)
{
    const struct run *run = job_runner->run;
    uint64_t back = clock_ms() + job_runner->cluster->settings.transfer_ms;
    if (worker_slot->started && !job_runner->started && !job_runner->cancelled)
        job_runner->deadline = back + run->admitted.limits.of[LIMIT_TIMEOUT];
    job_runner->started = worker_slot->started;
    if (!job_runner->cancelled && io_is_ready(run->request->cancel_fd)) {
        job_runner->cancelled = true;
        job_runner->deadline = back < job_runner->deadline ? back : job_runner->deadline;
        worker_slot_cancel(job_runner->worker_slot);
    }
}

static int keep_watch(struct job_runner *job_runner, const struct worker_slot_state *worker_slot,
                      struct error *err)
{
    uint64_t now = clock_ms();
    uint64_t silence = job_runner->admitted ? now - worker_slot->heard_ms : 0;
    move_deadline(job_runner, worker_slot);
    if (job_runner->cancelled && !job_runner->admitted)
        return io_cancelled(err);
    if (now >= job_runner->deadline)
        return explain_lateness(job_runner, err);
    if (silence >= job_runner->cluster->settings.silence_ms)
        return error_set(err, ERROR_SYSTEM,
                         "its worker was silent for %s; the node %s may be lost or overloaded",
                         units_time(job_runner->cluster->settings.silence_ms).text,
                         job_runner->pod.node);
    if (worker_slot->stage == WORKER_SLOT_CLAIMED)
        return admit(job_runner, worker_slot->pod, err);
    if (now < job_runner->look_due || (job_runner->admitted && silence < LOOK_MS))
        return 0;
    job_runner->look_due = now + LOOK_MS;
    if (!job_runner->posted && !job_runner->admitted)
        return post(job_runner, err);
    look(job_runner);
    return job_runner->pod.ended ? blame_pod(&job_runner->pod, "its pod ended with no result", err)
                                 : 0;
}

static int await_result(struct job_runner *job_runner, struct error *err)
{
    job_runner->deadline = clock_ms() + job_runner->cluster->settings.start_ms;
    for (unsigned wait_ms = 0;; wait_ms = TICK_MS) {
        int cancel_fd = job_runner->cancelled ? -1 : job_runner->run->request->cancel_fd;
        struct worker_slot_state worker_slot =
            worker_slot_await(job_runner->worker_slot, cancel_fd, wait_ms);
        if (worker_slot.stage == WORKER_SLOT_DELIVERED)
            return 0;
        if (worker_slot.failed) {
            *err = worker_slot.failure;
            return -1;
        }
        if (keep_watch(job_runner, &worker_slot, err) < 0)
            return -1;
    }
}

static int conclude(struct job_runner *job_runner, struct error *err)
{
    struct run *run = job_runner->run;
    const struct account *account = &job_runner->result.account;
    run->outcome = account->outcome;
    run->outcome.started = true;
    status_from_job(&run->entry->outcome, &run->outcome);
    run->network.egress.crashed |= !account->journal_whole;
    if (!account->failed)
        return 0;
    if (account->terminated) {
        look(job_runner);
        return blame_pod(&job_runner->pod, "its pod was evicted or deleted", err);
    }
    if (job_runner->cancelled && !job_runner->started)
        return io_cancelled(err);
    *err = account->failure;
    return error_wrap(err, "in its pod");
}

/* Fails, unless it is the code that has done for the pod. */
static int conclude_without_result(struct job_runner *job_runner)
{
    struct run *run = job_runner->run;
    run->network.egress.crashed |= job_runner->admitted;
    if (!job_runner->started || !job_runner->pod.out_of_memory)
        return -1;
    run->outbox_lost = true;
    run->outcome.status = JOB_MEMORY_LIMIT;
    snprintf(run->outcome.detail, sizeof run->outcome.detail,
             "its whole pod was killed, and the outbox with it");
    status_from_job(&run->entry->outcome, &run->outcome);
    return 0;
}

static int execute(struct run *run, struct error *err)
{
    struct job_runner *job_runner = run->job_runner;
    if (describe_worker(job_runner, err) < 0 || open_worker_slot(job_runner, err) < 0)
        return -1;
    run->outcome.started = true;
    await_result(job_runner, err);

    /* A result that came at the last moment still counts. */
    int file = worker_slot_close(job_runner->worker_slot, &job_runner->account);
    int result = -1;
    if (file < 0) {
        result = describe_worker(job_runner, err) < 0 ? -1 : conclude_without_result(job_runner);
    } else if (worker_result_open(&job_runner->result, file, &job_runner->account, err) < 0) {
        run->network.egress.crashed = true;
        error_record_context(err, "its worker's result");
    } else {
        result = conclude(job_runner, err);
    }
    /* If this fails, the sweep tries again. A Job that was not posted may be another broker's. */
    if (job_runner->posted)
        job_delete_unchecked(job_runner->cluster, job_runner->http, run->entry->self.id,
                             &(struct error){0});
    else
        job_delete(job_runner->cluster, job_runner->http, run->entry->self.id, &(struct error){0});
    return result;
}

static int store_outbox(struct run *run, struct error *err)
{
    struct job_runner *job_runner = run->job_runner;
    return worker_result_seal(&job_runner->result, run->broker,
                              &worker_slot_terms(job_runner->worker_slot)->transfer_set,
                              job_runner->most_bytes, run->entry, &run->skipped, err);
}

/* The result is in a file that has no name yet. One that proved false is not worth keeping. */
static bool prepare_to_keep(struct run *run, const struct error *cause, struct kept_record *record)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", run->job_runner->result.pack.file);
    record->from_worker = true;
    record->account = run->job_runner->account;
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
    if (worker_result_open(&result, file, &record->account, err) < 0 ||
        worker_result_list_given(broker->store, entry, &given, &most_bytes, err) < 0)
        return -1;
    return worker_result_seal(&result, broker, &given, most_bytes, entry, &record->skipped, err);
}

const struct site site_cluster = {
    .prepare = prepare,
    .plan = plan,
    .fill = list_transfer_set,
    .execute = execute,
    .store_outbox = store_outbox,
    .prepare_to_keep = prepare_to_keep,
    .store_kept = store_kept,
    .release = release,
};
