/* Defines and encodes the messages between a worker, which is the program that carries out one run
 * in a Kubernetes pod, and the broker, which is the Outseal server that records the run. The
 * protocol is private, so both sides must be the same version.
 *
 *   POST /worker/ID/claim          sends the pod's name, and receives the run's settings
 *   GET  /worker/ID/files          receives the run's starting files, inputs and image
 *   POST /worker/ID/update         sends an update, at least once in each heartbeat interval
 *   POST /worker/ID/result/DIGEST  sends what changed, and the worker's report with that digest
 *
 * Files travel as a tar of stored objects (see artifacts/pack/pack.h).
 *
 * Each request has the bearer token TOKEN.WORKER. TOKEN comes from the Job's Secret. WORKER is a
 * random id that the worker chooses, and the broker accepts only the first id that it sees. */
#pragma once

#include "broker/run/run_private.h"

#define WORKER_VERSION_HEADER "Outseal-Worker"

/* The broker sets these environment variables in a worker's pod. */
#define WORKER_BROKER "OUTSEAL_WORKER_BROKER"
#define WORKER_PIN "OUTSEAL_WORKER_PIN"
#define WORKER_RUN "OUTSEAL_WORKER_RUN"
#define WORKER_TOKEN "OUTSEAL_WORKER_TOKEN"
#define WORKER_TIMEOUT "OUTSEAL_WORKER_PATIENCE"
#define WORKER_POD "OUTSEAL_WORKER_POD"

enum {
    WORKER_HEARTBEAT_MS = 500,
    WORKER_SECRET_DIGITS = 64,
};

struct protocol_text {
    char text[WORKER_SECRET_DIGITS + 1];
};

struct protocol_text protocol_version(void);
int protocol_random_secret(struct protocol_text *word, struct error *err);

/* An assignment is all that a worker needs to know about an admitted run, including its secrets. It
 * has each field of the request that the table in run_request.h marks as `sent_to_worker`. */
void assignment_encode(const struct run *run, struct buffer *to);
/* Fills a new run and its `request`, which then borrows from `strings`. */
int assignment_decode(const struct buffer *from, struct run *run, struct run_request *request,
                      struct run_strings *strings, struct error *err);

enum update_part {
    UPDATE_STDOUT,
    UPDATE_STDERR,
    UPDATE_JOURNAL,
    UPDATE_CELL,
    UPDATE_PARTS,
};

/* An update carries the output and the network journal that were written since the last update. The
 * broker answers with one byte, which says whether the run is cancelled. */
struct worker_update {
    uint64_t number; /* counts from 1, so that a repeated update is ignored */
    bool started;
    struct buffer parts[UPDATE_PARTS];
};

#define OWNED_WORKER_UPDATE OWNED(worker_update_free) struct worker_update

void worker_update_free(struct worker_update *update);
void worker_update_encode(const struct worker_update *update, struct buffer *to);
int worker_update_decode(const struct buffer *from, struct worker_update *update,
                         struct error *err);

/* A worker's report says how the run ended, and which state it left. Zeroed, it is empty. */
struct worker_report {
    struct exec_outcome outcome; /* its stat tree is not sent */
    bool failed;
    struct error failure;
    bool terminated; /* the run failed because its pod was told to end */
    bool journal_whole;
    struct scanned_state state;
};

#define OWNED_WORKER_REPORT OWNED(worker_report_free) struct worker_report

void worker_report_free(struct worker_report *report);
void worker_report_encode(const struct worker_report *report, struct buffer *to);
/* Refuses a report that no real run could have produced. */
int worker_report_decode(const struct buffer *from, struct worker_report *report,
                         struct error *err);
