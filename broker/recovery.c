#include "broker/recovery.h"

#include "artifacts/intent.h"
#include "artifacts/log.h"
#include "broker/cache.h"
#include "broker/lock.h"

static void recover(const struct broker *broker, int runs, const char *id)
{
    struct error ignored;
    OWNED_FD dead = entry_id_is_valid(id) ? lock_run(broker, id, &ignored) : -1;
    if (dead < 0)
        return;
    /* Read under the lock: the run may have finished since it was listed. */
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER residue = {0};
    bool unfinished = intent_read(broker->store, id, &entry, &residue, &ignored) > 0;
    if (unfinished)
        broker->engine->sweep(id, &residue, &ignored);
    if (runs >= 0)
        dir_remove(runs, id);
    if (unfinished)
        log_append(broker->store, &entry, &ignored);
}

void recovery_run(const struct broker *broker)
{
    if (!store_is_ours(broker->store))
        return;
    struct error ignored;
    OWNED_FD runs = dir_open(store_dir(broker->store), "cache/" CACHE_RUNS);
    OWNED_BUFFER ids = {0};
    intent_list(broker->store, &ids, &ignored);
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));)
        recover(broker, runs, id);

    /* A broker that died after its commit leaves a workspace and no intent. */
    OWNED(dir_names_free) struct dir_names left = {0};
    if (runs >= 0 && dir_list(runs, &left, &ignored) == 0)
        for (size_t i = 0; i < left.count; i++)
            recover(broker, runs, left.names[i]);
}
