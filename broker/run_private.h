/* A run in progress. run.c has its steps, and run_record.c what is written down about it. */
#pragma once

#include "broker/admission.h"
#include "broker/capture.h"
#include "broker/grants/network.h"
#include "broker/images/unpacked.h"
#include "broker/lease.h"
#include "broker/workspace.h"

struct run {
    const struct broker *broker;
    const struct run_request *request;
    struct entry *entry;
    struct admission admitted;
    struct network network;
    struct skipped skipped;
    struct digest files; /* the tree to write first */
    struct plan plan;
    struct unpacked unpacked;
    struct workspace workspace;
    struct capture captures[2];
    struct outcome outcome;
    struct lease lease;
    int turn;
    int alive;
    int stdin_file;
    bool ended; /* its intent has */
    bool cache_grew;
};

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
