#include "broker/core/broker.h"

#include "artifacts/log/summary.h"

int broker_open(struct broker *broker, const char *path, const struct keyring *given,
                struct error *err)
{
    if (store_open(path, &broker->store, err) < 0 ||
        trust_open(broker->store, given, &broker->trust, err) < 0)
        return -1;
    store_set_progress(broker->store, broker->progress.tick, broker->progress.context);
    /* A search works without summaries, so a full disk must not keep the store from opening. */
    summary_add_missing(broker->store, &(struct error){0});
    return 0;
}

void broker_close(struct broker *broker)
{
    trust_close(TAKE(broker->trust));
    store_close(TAKE(broker->store));
}

void broker_ready(const struct broker *broker)
{
    if (broker->on_ready)
        broker->on_ready(broker);
}

void broker_phase(const struct broker *broker, const char *doing)
{
    if (broker->progress.phase)
        broker->progress.phase(broker->progress.context, doing);
}

int broker_read(const struct broker *broker, const struct digest *digest, struct entry *entry,
                struct error *err)
{
    return trust_read(broker->trust, digest, entry, NULL, err);
}

int broker_read_record(const struct broker *broker, const struct digest *digest,
                       struct entry *entry, struct error *err)
{
    return trust_read_record(broker->trust, digest, entry, NULL, err);
}
