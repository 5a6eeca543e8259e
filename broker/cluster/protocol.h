/* What a broker and its worker say to each other. It is private, and both must be the same version.
 *
 *   POST /worker/ID/claim          the pod's name; answered with the assignment
 *   GET  /worker/ID/transfer set          a pack of the parent's state, the inputs and the image
 *   POST /worker/ID/news           output and the network's journal; at least once a beat
 *   POST /worker/ID/result/DIGEST  a pack of what changed, and of the account with that digest
 *
 * Each has the bearer TOKEN.HOLDER. The token is in the Job's Secret. The holder is the worker's
 * own random word, and the first one that the broker sees is the only one that it will hear. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "broker/run/run_private.h"

#define WORKER_VERSION_HEADER "Outseal-Worker"

/* The variables of a worker's pod. */
#define WORKER_BROKER "OUTSEAL_WORKER_BROKER"
#define WORKER_PIN "OUTSEAL_WORKER_PIN"
#define WORKER_RUN "OUTSEAL_WORKER_RUN"
#define WORKER_TOKEN "OUTSEAL_WORKER_TOKEN"
#define WORKER_TIMEOUT "OUTSEAL_WORKER_PATIENCE"
#define WORKER_POD "OUTSEAL_WORKER_POD"

enum {
    WORKER_BEAT_MS = 500,
    WORKER_SECRET_DIGITS = 64,
};

struct protocol_text {
    char text[WORKER_SECRET_DIGITS + 1];
};

struct protocol_text protocol_version(void);
int protocol_random_secret(struct protocol_text *word, struct error *err);

/* All that a site needs of a run that has been admitted. It holds the run's secrets. */
void assignment_encode(const struct run *run, struct buffer *to);
/* Fills a new run and its `request`, which then borrows from `strings`. */
int assignment_decode(const struct buffer *from, struct run *run, struct run_request *request,
                      struct run_strings *strings, struct error *err);

enum update_part {
    UPDATE_STDOUT,
    UPDATE_STDERR,
    UPDATE_JOURNAL,
    UPDATE_PARTS,
};

/* Zeroed is none. It is answered with one byte: whether the run is cancelled. */
struct worker_update {
    uint64_t number; /* from 1, so that one that is repeated counts once */
    bool started;
    struct buffer parts[UPDATE_PARTS];
};

#define OWNED_NEWS OWNED(worker_update_free) struct worker_update

void worker_update_free(struct worker_update *update);
void worker_update_encode(const struct worker_update *update, struct buffer *to);
int news_decode(const struct buffer *from, struct worker_update *update, struct error *err);

/* Zeroed is none. */
struct worker_report {
    struct outcome outcome; /* with no stat tree */
    bool failed;
    struct error failure;
    bool terminated; /* that is because its pod was told to end */
    bool journal_whole;
    struct digest state;
    struct skipped skipped;
};

#define OWNED_WORKER_REPORT OWNED(worker_report_free) struct worker_report

void worker_report_free(struct worker_report *report);
void worker_report_encode(const struct worker_report *report, struct buffer *to);
/* Refuses what no run could have come to. */
int worker_report_decode(const struct buffer *from, struct worker_report *report,
                         struct error *err);
