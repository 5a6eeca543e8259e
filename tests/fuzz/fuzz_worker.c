/* Fuzzes the decoders of a worker's updates and of its report. fuzz_bundle.c covers the pack that
 * carries the report. */
#include "base/text.h"
#include "broker/cluster/protocol.h"
#include "broker/core/exit_status.h"
#include "tests/fuzz/fuzz.h"

void fuzz_prepare(void)
{
    OWNED_WORKER_UPDATE update = {1, .started = true};
    OWNED_WORKER_REPORT report = {.outcome = {.status = EXEC_SIGNALED, .code = 9, .detail = "why"}};
    OWNED_BUFFER seed = {0};
    buffer_printf(&update.parts[UPDATE_STDERR], "said");
    worker_update_encode(&update, &seed);
    fuzz_seed(seed.data, seed.size);
    buffer_truncate(&seed, 0);
    skipped_add(&report.state.skipped[STATE_HOME], "a\xff", "fifo");
    worker_report_encode(&report, &seed);
    fuzz_seed(seed.data, seed.size);
}

static void try_update(const struct buffer *input)
{
    OWNED_WORKER_UPDATE update = {0};
    OWNED_BUFFER again = {0};
    if (worker_update_decode(input, &update, &problem) < 0)
        return;
    worker_update_encode(&update, &again);
    CHECK(fuzz_same(&again, input));
}

/* Checks each value that a receipt takes from the worker on trust. */
static void try_report(const struct buffer *input)
{
    OWNED_WORKER_REPORT report = {0};
    struct entry_outcome outcome;
    if (worker_report_decode(input, &report, &problem) < 0)
        return;
    status_from_exec(&outcome, &report.outcome);
    CHECK(outcome.exit_code >= 0 && outcome.exit_code <= 255);
    CHECK((outcome.signal > 0) == (report.outcome.status == EXEC_SIGNALED));
    CHECK((outcome.wall_ms | outcome.cpu_ms | outcome.peak_memory) >> 53 == 0);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        const struct skipped *skipped = &report.state.skipped[tree];
        uint64_t listed = 0;
        for (const char *path = NULL, *reason = NULL; skipped_next(skipped, &path, &reason);) {
            CHECK(path[0] && text_is_utf8(reason, strlen(reason)));
            listed++;
        }
        CHECK(listed <= skipped->count);
    }
}

void fuzz_one(struct cursor input)
{
    OWNED_BUFFER bytes = fuzz_copy(input.at, input.left);
    try_update(&bytes);
    try_report(&bytes);
}
