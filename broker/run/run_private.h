/* Declares the state of a run in progress, the steps that a run is made of, and the table of those
 * steps that differ between a run on this machine and a run in a Kubernetes cluster.
 *
 * run.c calls the steps in order. input_limits.c stores the inputs, run_record.c fills in the run's
 * signed record, and run_seal.c stores the results and ends the run. In a cluster, the program in
 * the pod calls the steps that set up and run the container. */
#pragma once

#include "broker/cache/stage_limits.h"
#include "broker/cache/unpacked_image.h"
#include "broker/channel/live_runs.h"
#include "broker/grants/network.h"
#include "broker/retention/writer_lease.h"
#include "broker/run/admission.h"
#include "broker/run/kept_outbox.h"
#include "broker/run/output_capture.h"
#include "broker/run/state_scan.h"

struct run {
    const struct broker *broker;
    const struct run_request *request;
    struct entry *entry;
    const struct site *site;
    struct admission admitted;
    struct network network;
    struct skipped skipped;
    struct digest files; /* the tree of files to write before the command */
    struct container_plan plan;
    struct unpacked_image unpacked;
    struct workspace workspace;
    struct capture captures[2];
    struct capture cell_capture; /* records the result of a cell, and is otherwise not opened */
    struct sink streams[EXEC_STREAMS];
    struct job_runner *job_runner;           /* NULL for a run on this machine */
    struct session_command *session_command; /* NULL unless the run is a command in a session */
    /* If this is set, it takes the place of the engine's `exec`. A session's holder sets it. */
    int (*use_container)(struct run *run, struct container *container, struct error *err);
    struct cancel_listener *cancel; /* or NULL, if no other process can cancel the run */
    json_t *session;                /* what the entry's request says of its session, or NULL */
    struct exec_outcome outcome;
    struct lease lease;
    int channel_lock;
    int run_lock;
    int stdin_file;
    bool ended; /* the run's intent has been removed */
    bool cache_grew;
    bool keeps_parent_state; /* the run's session ended before the run could seal its files */
    bool outbox_lost;        /* the run's pod was killed, and the outbox with it */
};

/* A site is where a run's container is: new on this machine, in a session, or in a cluster. This
 * table has the steps that differ between those, in the order in which they are called. */
struct site {
    bool caches; /* the workspace holds the state, for the channel's next run to reuse */
    /* Does slow preparation before the channel is locked, so that it delays no other run. */
    int (*prepare)(struct run *run, struct error *err);
    /* Decides how each limit will be enforced. */
    int (*plan)(struct run *run, struct error *err);
    /* Makes the parent's state and the inputs ready for the container. */
    int (*fill)(struct run *run, struct error *err);
    /* Runs the command, and sets the outcome in both the run and its entry. Once the outcome's
     * `started` is set, the run must get an entry. */
    int (*execute)(struct run *run, struct error *err);
    int (*store_state)(struct run *run, struct error *err);
    /* After a seal has failed, leaves in the workspace what a late seal needs. Returns whether a
     * late seal is possible. */
    bool (*prepare_to_keep)(struct run *run, const struct error *cause, struct kept_record *record);
    /* During a late seal, stores what `prepare_to_keep` left in `dir` as the state of `entry`. */
    int (*store_kept)(const struct broker *broker, int dir, struct kept_record *record,
                      struct entry *entry, struct error *err);
    void (*release)(struct run *run); /* may be called at any time, and more than once */
};

extern const struct site site_local, site_session;

struct run run_new(const struct broker *broker, const struct run_request *request,
                   struct entry *entry);
void run_free(struct run *run);
/* Takes every step of a new run, as run_execute does. */
int run_take_steps(struct run *run, struct error *err);
/* Takes the run's lock, which tells other processes that it is alive, and calls the site's plan. */
int run_plan(struct run *run, struct error *err);
/* Opens the network journal, if the run has a grant that uses the network. */
int run_begin_network(struct run *run, struct error *err);
/* Creates the run's folders, and has the site fill them. */
int run_create_workspace(struct run *run, struct error *err);
/* Stores the trees that a run on this machine wrote to, without making an artifact. The scan fills
 * a zeroed `scanned`, and `speculative_tar` may be NULL. */
int run_local_scan(struct run *run, struct speculative_tar *speculative_tar,
                   struct scanned_state *scanned, struct error *err);

/* Removes the files that will not be sealed, because the store may need their space. */
void run_local_drop_unsealed(struct run *run);
/* Fails if someone has deleted the workspace of a run on this machine. */
int run_local_check_workspace(const struct run *run, struct error *err);
/* Writes the stored stdin, if the run has one, to `stdin_file`. Otherwise that file is empty. */
int run_local_prepare_stdin(struct run *run, struct error *err);
/* Appends the path in the container that a request's `cwd` stands for. */
int run_local_resolve_cwd(const struct run *run, const char *cwd, struct buffer *to,
                          struct error *err);

/* Stores the request's stdin, its files, and every input that is not a URL. */
int run_store_inputs(struct run *run, struct error *err);
/* These two functions return the limits on unpacking the inputs, and on restoring a state or
 * image. */
struct stage_limits run_input_stage_limits(const struct run *run);
struct stage_limits run_restore_stage_limits(const struct run *run);

enum tree_access run_tree_access(const struct run *run, enum state_tree tree);
/* Returns whether a run whose code has ended stores what it wrote to the tree. It does so unless
 * the tree is over the quota. A run that does not seal its outbox seals nothing. */
bool run_seals_tree(const struct run *run, enum state_tree tree);
/* Gives the run its entry, after the code has ended. An outbox that cannot be sealed is kept. */
int run_seal(struct run *run, struct error *err);

/* Records the engine and the image in the entry. If `planned`, also records how each limit is
 * enforced. */
int run_describe_execution(struct run *run, bool planned, struct error *err);
int run_describe_request(struct run *run, struct error *err);
/* Makes the entry say that the run left nothing: no output, and its parent's state. */
int run_seal_nothing(struct run *run, struct error *err);
/* Saves the entry that the run gets if this process dies, in place of any earlier intent.
 * `promised` says that the caller will be told the run's id now, so the intent must be synced. */
int run_record_intent(struct run *run, bool promised, struct error *err);
int run_store_logs(struct run *run, struct error *err);
int run_commit(struct run *run, struct error *err);
/* Logs the run as failed. If even that entry cannot be written, the intent stays, and the run is
 * later logged as interrupted. */
int run_record_failure(struct run *run, const struct error *cause);
/* Logs as failed a run that was announced, and was then refused before it did anything. */
int run_record_refusal(struct run *run, const struct error *cause);
