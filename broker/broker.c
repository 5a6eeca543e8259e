#include "broker/broker.h"

#include <pwd.h>

#include "artifacts/log.h"
#include "broker/recovery.h"

static int default_path(struct buffer *path, struct error *err)
{
    const char *chosen = getenv("OUTSEAL_STORE");
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    if (chosen && *chosen) {
        buffer_printf(path, "%s", chosen);
    } else if (data && data[0] == '/') {
        buffer_printf(path, "%s/outseal", data);
    } else {
        const struct passwd *user = home && *home ? NULL : getpwuid(geteuid());
        home = user ? user->pw_dir : home;
        if (!home || !*home)
            return error_set(err, ERROR_INVALID, "there is no home folder; give --store a folder");
        buffer_printf(path, "%s/.local/share/outseal", home);
    }
    return buffer_check(path, err);
}

int broker_open(struct broker *broker, const char *path, struct error *err)
{
    OWNED_BUFFER usual = {0};
    if (path && !*path)
        return error_set(err, ERROR_INVALID, "the store's path is empty; give --store a folder");
    if ((!path && default_path(&usual, err) < 0) ||
        store_open(path ? path : usual.data, &broker->store, err) < 0)
        return -1;
    broker->engine = &bubblewrap_engine;
    store_watch(broker->store, broker->progress.tick, broker->progress.context);
    /* Someone who checks a store against keys of their own does not mean to sign in it. */
    if (broker->given.count == 0)
        recovery_run(broker);
    return 0;
}

void broker_close(struct broker *broker)
{
    store_close(TAKE(broker->store));
}

void broker_phase(const struct broker *broker, const char *doing)
{
    if (broker->progress.phase)
        broker->progress.phase(broker->progress.context, doing);
}

int broker_trusted(const struct broker *broker, struct keyring *trusted, struct error *err)
{
    *trusted = broker->given;
    if (trusted->count > 0)
        return 0;
    const struct signing_key *key;
    if (store_key(broker->store, &key, err) < 0)
        return -1;
    *trusted = (struct keyring){key_public(key), 1};
    return 0;
}

int broker_read_receipt(const struct broker *broker, const struct digest *digest,
                        struct entry *entry, struct receipt *receipt, struct error *err)
{
    struct keyring trusted;
    if (broker_trusted(broker, &trusted, err) < 0)
        return -1;
    return log_read(broker->store, &trusted, digest, entry, receipt, err);
}

int broker_read(const struct broker *broker, const struct digest *digest, struct entry *entry,
                struct error *err)
{
    return broker_read_receipt(broker, digest, entry, NULL, err);
}
