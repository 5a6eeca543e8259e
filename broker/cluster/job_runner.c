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

struct posting {
    struct run *run;
    struct cluster *cluster;
    struct http *http;
    struct seat_terms terms;
    uint64_t most_bytes; /* of the state that comes back */
    struct seat *seat;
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
    struct posting *posting = TAKE(run->posting);
    if (!posting)
        return;
    http_close(&posting->http);
    seat_terms_free(&posting->terms);
    seat_release(&posting->seat);
    worker_result_free(&posting->result);
    free(posting);
}

static int prepare(struct run *run, struct error *err)
{
    if (!(run->posting = malloc(sizeof *run->posting)))
        return error_memory(err);
    *run->posting = (struct posting){run, run->request->cluster, .result.pack.file = -1};
    return libarchive_load(err) < 0 ? -1 : http_open(&run->posting->http, err);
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

static int list_cargo(struct run *run, struct error *err)
{
    return worker_result_list_given(run->broker->store, run->entry, &run->posting->terms.cargo,
                                    &run->posting->most_bytes, err);
}

static int open_seat(struct posting *posting, struct error *err)
{
    struct run *run = posting->run;
    struct seat_terms *terms = &posting->terms;
    terms->run = run->entry->self;
    terms->most_result =
        run->admitted.limits.of[LIMIT_OUTBOX_SIZE] + (uint64_t)DIR_MAX_ENTRIES * PACKED_ENTRY_BYTES;
    terms->parts[NEWS_STDOUT] = run->streams[0];
    terms->parts[NEWS_STDERR] = run->streams[1];
    if (charter_opens_egress(&run->admitted.grants.charter))
        terms->parts[NEWS_JOURNAL] = sink_to_fd(&run->network.egress.journal);
    assignment_encode(run, &terms->assignment);
    if (buffer_check(&terms->assignment, err) < 0 || protocol_random_word(&terms->token, err) < 0)
        return -1;
    return seat_open(&posting->cluster->seats, terms, &posting->seat, err);
}

/* As the cluster names them, and not by the worker's word. */
static int describe_worker(const struct posting *posting, struct error *err)
{
    const struct pod *pod = &posting->pod;
    json_t *worker = json_pack("{ss so so so}", "namespace", posting->cluster->kube.namespace.data,
                               "pod", value_or_null(pod->name), "node", value_or_null(pod->node),
                               "image", value_or_null(pod->image));
    return json_object_set_new(posting->run->entry->execution, "worker", worker) < 0
               ? error_memory(err)
               : 0;
}

/* An API server that is busy or away is tried again, until the deadline. */
static int post(struct posting *posting, struct error *err)
{
    const struct seat_terms *terms = seat_terms(posting->seat);
    struct job_order order = {terms->run, terms->token.text, posting->run->admitted.limits,
                              .cargo = terms->cargo.usage};
    posting->posted = job_create(posting->cluster, posting->http, &order, err) == 0;
    if (posting->posted || (err->kind == ERROR_BUSY && clock_ms() + LOOK_MS < posting->deadline))
        return 0;
    return error_wrap(err, "its Job could not be made");
}

/* The intent names the pod before the pod has anything to run. */
static int admit(struct posting *posting, const char *name, struct error *err)
{
    struct run *run = posting->run;
    int found =
        pod_find(posting->cluster, posting->http, run->entry->self.id, name, &posting->pod, err);
    if (found < 0)
        return err->kind == ERROR_BUSY ? 0 : -1;
    if (!found || !posting->pod.node[0])
        return error_set(err, ERROR_DENIED,
                         "its credential was used by '%s', which is not its pod on any node", name);
    if (describe_worker(posting, err) < 0 || run_record_intent(run, false, err) < 0)
        return -1;
    seat_admit(posting->seat);
    posting->admitted = true;
    posting->deadline = clock_ms() + posting->cluster->settings.transfer_ms;
    return 0;
}

/* What cannot be seen just now is taken to be as it was. */
static void look(struct posting *posting)
{
    struct pod *pod = &posting->pod;
    const char *id = posting->run->entry->self.id;
    if (pod_find(posting->cluster, posting->http, id, pod->name[0] ? pod->name : NULL, pod,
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

static int explain_lateness(struct posting *posting, struct error *err)
{
    const struct cluster_settings *settings = &posting->cluster->settings;
    if (posting->admitted)
        return error_set(err, ERROR_SYSTEM, "its %s took more than %s; raise --transfer-timeout",
                         posting->started ? "result's way back" : "way to the pod",
                         units_time(settings->transfer_ms).text);
    char what[128];
    snprintf(what, sizeof what, "its pod did not call within the --start-timeout of %s",
             units_time(settings->start_ms).text);
    look(posting);
    if (!posting->pod.name[0])
        pod_explain_absence(posting->cluster, posting->http, posting->run->entry->self.id,
                            &posting->pod);
    return blame_pod(&posting->pod, what, err);
}

static void move_deadline(struct posting *posting, const struct seat_state *seat)
{
    const struct run *run = posting->run;
    uint64_t back = clock_ms() + posting->cluster->settings.transfer_ms;
    if (seat->started && !posting->started && !posting->cancelled)
        posting->deadline = back + run->admitted.limits.of[LIMIT_TIMEOUT];
    posting->started = seat->started;
    if (!posting->cancelled && io_is_ready(run->request->cancel_fd)) {
        posting->cancelled = true;
        posting->deadline = back < posting->deadline ? back : posting->deadline;
        seat_cancel(posting->seat);
    }
}

static int keep_watch(struct posting *posting, const struct seat_state *seat, struct error *err)
{
    uint64_t now = clock_ms();
    uint64_t silence = posting->admitted ? now - seat->heard_ms : 0;
    move_deadline(posting, seat);
    if (posting->cancelled && !posting->admitted)
        return io_cancelled(err);
    if (now >= posting->deadline)
        return explain_lateness(posting, err);
    if (silence >= posting->cluster->settings.silence_ms)
        return error_set(err, ERROR_SYSTEM,
                         "its worker was silent for %s; the node %s may be lost or overloaded",
                         units_time(posting->cluster->settings.silence_ms).text, posting->pod.node);
    if (seat->stage == SEAT_CLAIMED)
        return admit(posting, seat->pod, err);
    if (now < posting->look_due || (posting->admitted && silence < LOOK_MS))
        return 0;
    posting->look_due = now + LOOK_MS;
    if (!posting->posted && !posting->admitted)
        return post(posting, err);
    look(posting);
    return posting->pod.ended ? blame_pod(&posting->pod, "its pod ended with no result", err) : 0;
}

static int await_result(struct posting *posting, struct error *err)
{
    posting->deadline = clock_ms() + posting->cluster->settings.start_ms;
    for (unsigned wait_ms = 0;; wait_ms = TICK_MS) {
        int cancel_fd = posting->cancelled ? -1 : posting->run->request->cancel_fd;
        struct seat_state seat = seat_await(posting->seat, cancel_fd, wait_ms);
        if (seat.stage == SEAT_DELIVERED)
            return 0;
        if (seat.failed) {
            *err = seat.failure;
            return -1;
        }
        if (keep_watch(posting, &seat, err) < 0)
            return -1;
    }
}

static int conclude(struct posting *posting, struct error *err)
{
    struct run *run = posting->run;
    const struct account *account = &posting->result.account;
    run->outcome = account->outcome;
    run->outcome.started = true;
    status_from_job(&run->entry->outcome, &run->outcome);
    run->network.egress.crashed |= !account->journal_whole;
    if (!account->failed)
        return 0;
    if (account->terminated) {
        look(posting);
        return blame_pod(&posting->pod, "its pod was evicted or deleted", err);
    }
    if (posting->cancelled && !posting->started)
        return io_cancelled(err);
    *err = account->failure;
    return error_wrap(err, "in its pod");
}

/* Fails, unless it is the code that has done for the pod. */
static int conclude_without_result(struct posting *posting)
{
    struct run *run = posting->run;
    run->network.egress.crashed |= posting->admitted;
    if (!posting->started || !posting->pod.out_of_memory)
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
    struct posting *posting = run->posting;
    if (describe_worker(posting, err) < 0 || open_seat(posting, err) < 0)
        return -1;
    run->outcome.started = true;
    await_result(posting, err);

    /* A result that came at the last moment still counts. */
    int file = seat_close(posting->seat, &posting->account);
    int result = -1;
    if (file < 0) {
        result = describe_worker(posting, err) < 0 ? -1 : conclude_without_result(posting);
    } else if (worker_result_open(&posting->result, file, &posting->account, err) < 0) {
        run->network.egress.crashed = true;
        error_record_context(err, "its worker's result");
    } else {
        result = conclude(posting, err);
    }
    /* If this fails, the sweep tries again. A Job that was not posted may be another broker's. */
    if (posting->posted)
        job_delete_unchecked(posting->cluster, posting->http, run->entry->self.id,
                             &(struct error){0});
    else
        job_delete(posting->cluster, posting->http, run->entry->self.id, &(struct error){0});
    return result;
}

static int store_outbox(struct run *run, struct error *err)
{
    struct posting *posting = run->posting;
    return worker_result_seal(&posting->result, run->broker, &seat_terms(posting->seat)->cargo,
                              posting->most_bytes, run->entry, &run->skipped, err);
}

/* The result is in a file that has no name yet. One that proved false is not worth keeping. */
static bool prepare_to_keep(struct run *run, const struct error *cause, struct kept_record *record)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", run->posting->result.pack.file);
    record->from_worker = true;
    record->account = run->posting->account;
    return cause->kind != ERROR_DAMAGED &&
           linkat(AT_FDCWD, path, run->workspace.dir, KEPT_RESULT, AT_SYMLINK_FOLLOW) == 0;
}

const struct site site_cluster = {
    .prepare = prepare,
    .plan = plan,
    .fill = list_cargo,
    .execute = execute,
    .store_outbox = store_outbox,
    .prepare_to_keep = prepare_to_keep,
    .release = release,
};
