#include "broker/core/broker.h"

#include "artifacts/store/lock_wait.h"
#include "base/env_var.h"
#include "base/home.h"
#include "broker/cache/eviction.h"
#include "broker/remote/remote.h"
#include "broker/run/recovery.h"

enum {
    /* Recovery can be left to a later command, so a reader need not wait long for a stuck writer.
     */
    RECOVERY_WAIT_MS = 3000,
};

static int default_path(struct buffer *path, struct error *err)
{
    const char *chosen = env_var_get("OUTSEAL_STORE");
    const char *data = env_var_get("XDG_DATA_HOME");
    if (chosen) {
        buffer_printf(path, "%s", chosen);
    } else if (data && data[0] == '/') {
        buffer_printf(path, "%s/outseal", data);
    } else if (home_expand(path, "~/.local/share/outseal", err) < 0) {
        return err->kind == ERROR_INVALID ? error_advise(err, "--store takes one") : -1;
    }
    return buffer_check(path, err);
}

/* Even to open the database takes two files and a few blocks, which a full disk lacks. */
static int open_store(struct broker *broker, const char *path, struct error *err)
{
    if (store_open(path, &broker->store, err) == 0)
        return 0;
    if (err->code != ENOSPC)
        return -1;
    if (store_open_folder(path, &broker->store, err) == 0 && store_is_ours(broker->store))
        broker->dropped_bytes = cache_trim(broker, 0, NULL);
    store_close(TAKE(broker->store));
    return store_open(path, &broker->store, err);
}

int broker_open(struct broker *broker, const char *path, const struct keyring *given,
                struct error *err)
{
    OWNED_BUFFER usual = {0};
    if (path && !*path)
        return error_set(err, ERROR_INVALID, "the store's path is empty; give --store a folder");
    if (!path && default_path(&usual, err) < 0)
        return -1;
    path = path ? path : usual.data;
    if (broker->must_exist && !store_is_at(path))
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no store.db in %s; give --store the folder that has it, or make "
                         "a new store with 'outseal run' or 'outseal put'",
                         path);
    if (open_store(broker, path, err) < 0 ||
        trust_open(broker->store, given, &broker->trust, err) < 0)
        return -1;
    store_watch(broker->store, broker->progress.tick, broker->progress.context);
    /* Someone who checks a store against keys of their own does not mean to sign in it. */
    if (given->count > 0)
        return 0;
    lock_wait_cap(broker->store, RECOVERY_WAIT_MS);
    recovery_run(broker);
    lock_wait_cap(broker->store, 0);
    return 0;
}

void broker_close(struct broker *broker)
{
    trust_close(TAKE(broker->trust));
    store_close(TAKE(broker->store));
    remote_close(TAKE(broker->remote));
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
