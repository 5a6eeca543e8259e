/* Reads the result that a worker sent after it carried out a run in a Kubernetes pod. The result is
 * a tar that holds the worker's report of the run, and the new content of the run's files. This
 * module checks that content, stores it, and names the resulting trees of files in the run's
 * record. It also lists the content that a worker is given, which the result may refer to. */
#pragma once

#include "artifacts/pack/state_transfer.h"
#include "broker/cluster/protocol.h"

/* Set `pack.file` to -1, and zero the rest. */
struct worker_result {
    struct pack pack;
    struct worker_report report;
};

#define OWNED_WORKER_RESULT OWNED(worker_result_free) struct worker_result

void worker_result_free(struct worker_result *result);
/* Takes ownership of `file`, a pack that holds the worker's report under this digest. */
int worker_result_open(struct worker_result *result, int file, const struct digest *report,
                       struct error *err);

/* Lists the content that the run's worker is given, which is all that its result may name without
 * bringing it. `most_bytes` gets the size that the resulting trees together cannot exceed. */
int worker_result_list_given(struct store *store, const struct entry *run,
                             struct transfer_set *given, uint64_t *most_bytes, struct error *err);
/* Stores the resulting state, sets it in the run's entry, and adds to `skipped`. A result that is
 * too large, or that names content that it neither brought nor was given, fails as damage. */
int worker_result_seal(struct worker_result *result, const struct broker *broker,
                       const struct transfer_set *given, uint64_t most_bytes, struct entry *run,
                       struct skipped *skipped, struct error *err);
