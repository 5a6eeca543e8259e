/* A run in progress. run.c has its steps, a site those that depend on where its container is, and
 * run_record.c what is written down about it. input_limits.c bounds its inputs, and run_seal.c ends
 * it. */
#pragma once

#include "broker/cache/stage.h"
#include "broker/cache/unpacked_image.h"
#include "broker/core/lease.h"
#include "broker/grants/network.h"
#include "broker/run/admission.h"
#include "broker/run/kept_outbox.h"
#include "broker/run/output_capture.h"

struct run {
    const struct broker *broker;
    const struct run_request *request;
    struct entry *entry;
    const struct site *site;
    struct admission admitted;
    struct network network;
    struct skipped skipped;
    struct digest files; /* the tree to write first */
    struct plan plan;
    struct unpacked unpacked;
    struct workspace workspace;
    struct capture captures[2];
    struct sink streams[2];
    struct job_runner *job_runner; /* in a cluster */
    struct outcome outcome;
    struct lease lease;
    int channel_lock;
    int run_lock;
    int stdin_file;
    bool ended; /* its intent has */
    bool cache_grew;
    bool outbox_lost; /* with its pod */
};

/* In the order of a run. */
struct site {
    bool caches; /* the workspace has the outbox, which the channel's next run can use */
    /* Before the channel's turn, so that it holds up no other run. */
    int (*prepare)(struct run *run, struct error *err);
    int (*plan)(struct run *run, struct error *err);
    int (*fill)(struct run *run, struct error *err);
    /* Sets both outcomes. From `started` on, the run gets an entry. */
    int (*execute)(struct run *run, struct error *err);
    int (*store_outbox)(struct run *run, struct error *err);
    /* After a seal has failed: leaves in the workspace what a later seal needs, and returns whether
     * there can be one. */
    bool (*prepare_to_keep)(struct run *run, const struct error *cause, struct kept_record *record);
    /* For a late seal: stores what `prepare_to_keep` left in `dir`, as the state of `entry`. */
    int (*store_kept)(const struct broker *broker, int dir, struct kept_record *record,
                      struct entry *entry, struct error *err);
    void (*release)(struct run *run); /* at any time, and any number of times */
};

extern const struct site site_local, site_cluster;

struct run run_new(const struct broker *broker, const struct run_request *request,
                   struct entry *entry);
void run_free(struct run *run);
int run_plan(struct run *run, struct error *err);
int run_begin_network(struct run *run, struct error *err);
int run_create_workspace(struct run *run, struct error *err);
/* Stores the outbox of a run here, and seals nothing. `speculative tar` may be NULL. */
int run_local_scan(struct run *run, struct speculative_tar *speculative_tar, struct digest *state,
                   struct error *err);

/* Stores all that the request brings, but for its URLs. */
int run_store_inputs(struct run *run, struct error *err);
struct stage_limits run_input_stage_limits(const struct run *run);
struct stage_limits run_restore_stage_limits(const struct run *run);

bool run_outbox_is_too_large(const struct run *run);
/* Once the code has ended: gives the run its entry. If the outbox cannot be sealed, it is kept. */
int run_seal(struct run *run, struct error *err);

/* Says in the entry how it is to be run, as far as that is planned. */
int run_describe_execution(struct run *run, bool planned, struct error *err);
/* Replaces any that the run has. */
int run_record_intent(struct run *run, bool promised, struct error *err);
int run_store_logs(struct run *run, struct error *err);
int run_commit(struct run *run, struct error *err);
/* If even these cannot be written, the intent stays and the run turns up as interrupted. */
int run_record_failure(struct run *run, const struct error *cause);
/* For a run that was announced, and has done nothing. */
int run_record_refusal(struct run *run, const struct error *cause);
