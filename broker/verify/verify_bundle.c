/* Verifies a bundle file, which needs no store. */
#include "broker/verify/lineage_check.h"

static int check_growth(const struct bundle *bundle, const char *path, struct log_growth *growth,
                        struct error *err)
{
    struct keyring keys = keyring_of(&bundle->log_keys);
    growth->now = bundle->checkpoint;
    if (checkpoint_load(path, &keys, &growth->since, err) < 0)
        return -1;
    return bundle_check_growth(bundle, &growth->since, &growth->proof, err);
}

int verify_bundle(const struct broker *broker, const char *path, const struct keyring *trusted,
                  const struct keyring *distrusted, struct bundle *bundle,
                  const struct verify_request *request, struct verification *result,
                  struct error *err)
{
    broker_phase(broker, "verifying");
    if (bundle_open(bundle, path, trusted, distrusted, err) < 0)
        return -1;
    store_set_progress(bundle->content, broker->progress.tick, broker->progress.context);
    struct lineage_source source = {.content = bundle->content, .bundle = bundle};
    if (bundle_read(bundle, &bundle->head, &result->entry, err) < 0)
        return error_wrap(err, "%s", bundle->head.id);
    if ((request->checkpoint &&
         check_growth(bundle, request->checkpoint, &result->growth, err) < 0) ||
        lineage_check_entries(&source, request, result, err) < 0 ||
        bundle_check_all_used(bundle, err) < 0)
        return -1;
    return lineage_check_claims(bundle->content, request, result, err);
}
