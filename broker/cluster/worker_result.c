#include "broker/cluster/worker_result.h"

#include "artifacts/receipt/state_tree.h"
#include "broker/channel/seal.h"

enum {
    MAX_REPORT_BYTES = 8 * 1024 * 1024,
};

void worker_result_free(struct worker_result *result)
{
    pack_close(&result->pack);
    worker_report_free(&result->report);
}

int worker_result_open(struct worker_result *result, int file, const struct digest *report,
                       struct error *err)
{
    OWNED_BUFFER bytes = {0};
    lseek(file, 0, SEEK_SET);
    if (pack_open_unsigned(&result->pack, file, err) < 0)
        return -1;
    const struct pack_member *member = pack_find_object(&result->pack, report);
    if (!member || member->body.size > MAX_REPORT_BYTES)
        return error_set(err, ERROR_DAMAGED, "it has no account of the run");
    if (pack_load(&result->pack, PACK_OBJECT, digest_hex(report).text, &bytes, err) < 0)
        return -1;
    return worker_report_decode(&bytes, &result->report, err);
}

int worker_result_list_given(struct store *store, const struct entry *run,
                             struct transfer_set *given, uint64_t *most_bytes, struct error *err)
{
    bool sees_home = json_is_true(json_object_get(run->request, "home"));
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        struct optional_digest base = state_scan_base(run, tree);
        if (base.present && (tree != STATE_HOME || sees_home) &&
            transfer_set_add_tree(given, store, &base.digest, err) < 0)
            return error_wrap(err, "restoring the %s", state_tree_name(tree));
    }
    /* A file that holds a secret is replaced by the parent's version, which can take the state past
     * the quota. */
    *most_bytes = given->usage.bytes + seal_limit(run, LIMIT_OUTBOX_SIZE);
    if (transfer_set_add_tree(given, store, &run->inbox, err) < 0 ||
        (run->has_stdin && transfer_set_add_object(given, store, &run->stdin_digest, err) < 0))
        return error_wrap(err, "preparing the inbox");
    struct image image = {0};
    if (image_from_resource(run->image, &image) && image.has_tree &&
        transfer_set_add_tree(given, store, &image.tree, err) < 0)
        return error_wrap(err, "the image %s", image.name);
    return 0;
}

int worker_result_seal(struct worker_result *result, const struct broker *broker,
                       const struct transfer_set *given, uint64_t most_bytes, struct entry *run,
                       struct skipped *skipped, struct error *err)
{
    const struct scanned_state *state = &result->report.state;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (state->trees[tree].present &&
            transfer_set_receive_state(given, broker->store, &result->pack,
                                       &state->trees[tree].digest, &most_bytes, err) < 0)
            return error_wrap(err, "its worker's result");
    return state_scan_seal(broker, run, state, skipped, NULL, err);
}
