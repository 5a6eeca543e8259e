#include "broker/retention/mark_sweep.h"

#include "artifacts/image/catalog.h"
#include "artifacts/log/imports.h"
#include "artifacts/log/log.h"
#include "artifacts/log/prunes.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/entry_content.h"
#include "artifacts/receipt/state_tree.h"
#include "base/os/defer_suspend.h"
#include "broker/core/lock.h"
#include "broker/core/log_merkle.h"

void mark_sweep_free(struct mark_sweep *marker)
{
    if (!marker->broker)
        return;
    reachable_free(&marker->reach);
    hold_reader_free(&marker->holds);
    digest_set_free(&marker->pruned);
    for (size_t i = 0; i < COUNT_OF(marker->brought); i++)
        digest_set_free(&marker->brought[i]);
    fd_close(&marker->holds.lock);
    holds_remove_ended(marker->broker);
}

int mark_sweep_begin(const struct broker *broker, struct mark_sweep *marker, struct error *err)
{
    int lock = store_check_ours(broker->store, err) < 0 ? -1 : lock_upkeep(broker, err);
    return lock < 0 ? -1 : mark_sweep_begin_locked(broker, lock, marker, err);
}

int mark_sweep_begin_locked(const struct broker *broker, int lock, struct mark_sweep *marker,
                            struct error *err)
{
    *marker = (struct mark_sweep){
        .broker = broker, .reach.store = broker->store, .holds = {.broker = broker, .lock = lock}};
    if (hold_reader_catch_up(&marker->holds, err) < 0)
        return -1;
    marker->holds.reach = &marker->reach;
    return 0;
}

struct entry_marking {
    struct reachable *reach;
    const struct entry *entry;
    bool pruned;
};

static int add_content(void *context, const struct entry_content *content, struct error *err)
{
    const struct entry_marking *marking = context;
    bool is_tree = content->kind == HOLD_TREE;
    /* A parent's files are kept for the parent's sake, unless the parent was pruned. */
    if (content->role == ROLE_PARENT_STATE || (marking->pruned && content->part != PART_RECORDS))
        return is_tree && content->role != ROLE_IMAGE
                   ? reachable_add_nodes(marking->reach, &content->digest, err)
                   : 0;
    /* A bundle may have omitted the nodes of an attached folder, so their absence is no damage. */
    if (marking->pruned || content->role == ROLE_IMAGE ||
        (content->role == ROLE_ATTACHMENT && is_tree &&
         (marking->entry->imported || state_tree_omits(marking->entry, &content->digest))))
        return reachable_add_tolerant(marking->reach, content->kind, &content->digest, err);
    return reachable_add(marking->reach, content->kind, &content->digest, err);
}

static int add_entry(struct reachable *reach, const struct entry *entry, bool pruned,
                     struct error *err)
{
    struct entry_marking marking = {.reach = reach, .entry = entry, .pruned = pruned};
    if (entry_check_understood(entry, err) < 0 ||
        entry_visit_references(entry, EVERY_ROLE, add_content, &marking, err) < 0)
        return error_wrap(err, "%s", entry->self.id);
    return 0;
}

static int add_brought(struct mark_sweep *marker, const struct entry_link *link, bool pruned,
                       struct error *err)
{
    OWNED_ENTRY entry = {0};
    int fresh = digest_set_add(&marker->brought[pruned], &link->digest, err);
    if (fresh <= 0)
        return fresh;
    if (trust_read_brought(marker->broker->trust, &link->digest, &entry, err) < 0)
        return error_wrap(err, "%s", link->id);
    return add_entry(&marker->reach, &entry, pruned, err);
}

static int add_import(struct mark_sweep *marker, const struct entry *import, bool pruned,
                      struct error *err)
{
    OWNED_BUFFER links = {0};
    if (imports_list(marker->broker->store, import, &links, err) < 0)
        return -1;
    BUFFER_EACH (const struct entry_link, link, &links)
        if (add_brought(marker, link, pruned, err) < 0)
            return -1;
    return 0;
}

static int note_pruned(void *set, const struct digest *entry, struct error *err)
{
    return digest_set_add(set, entry, err);
}

static int add_logged(struct mark_sweep *marker, const struct merkle_tree *log, uint64_t position,
                      mark_sweep_selector *select, void *context, struct error *err)
{
    struct store *store = marker->broker->store;
    OWNED_ENTRY entry = {0};
    struct digest digest = {0};
    if (log_find_at(store, position, &digest, err) < 0 ||
        broker_read_record(marker->broker, &digest, &entry, err) < 0 ||
        log_check_place(log, &entry, err) < 0)
        return -1;
    if (entry.kind == ENTRY_UNKNOWN)
        return error_set(err, ERROR_REFUSED, "%s is of an unknown kind; upgrade Outseal",
                         entry.self.id);
    if (entry.kind == ENTRY_PRUNE &&
        prunes_visit(store, &entry, note_pruned, &marker->pruned, err) < 0)
        return -1;

    /* An import can supply content that older entries lacked, so those must be read as well. */
    if (entry.kind == ENTRY_IMPORT)
        marker->since.log_size = 0;

    bool pruned = digest_set_has(&marker->pruned, &digest);
    int released = select ? select(context, &entry, pruned, err) : 0;
    if (released < 0 || add_entry(&marker->reach, &entry, pruned || released, err) < 0)
        return -1;
    return entry.kind == ENTRY_IMPORT ? add_import(marker, &entry, pruned || released, err) : 0;
}

/* A damaged intent will never be recorded, and so keeps nothing. But a key rotation signs every
 * intent again, which can make one look damaged for a moment, so the read is tried twice. */
static int add_intent(struct mark_sweep *marker, const char *id, struct error *err)
{
    for (int tries = 0; tries < 2; tries++) {
        OWNED_ENTRY entry = {0};
        OWNED_BUFFER residue = {0};
        int found = intent_read(marker->broker->store, id, &entry, &residue, err);
        if (found > 0)
            return add_entry(&marker->reach, &entry, false, err);
        if (found == 0 || err->kind != ERROR_DAMAGED)
            return found;
    }
    return 0;
}

static int add_image(struct mark_sweep *marker, const char *name, struct error *err)
{
    OWNED_IMAGE image = {0};
    int found = catalog_get(marker->broker->store, name, &image, err);
    if (found < 0 || (found && reachable_add(&marker->reach, HOLD_TREE, &image.tree, err) < 0))
        return error_wrap(err, "the image %s", name);
    return 0;
}

static int add_each(struct mark_sweep *marker,
                    int (*list)(struct store *, struct buffer *, struct error *),
                    int (*add)(struct mark_sweep *, const char *, struct error *),
                    struct error *err)
{
    OWNED_BUFFER names = {0};
    if (list(marker->broker->store, &names, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));)
        if (add(marker, name, err) < 0)
            return -1;
    return 0;
}

int mark_sweep_mark(struct mark_sweep *marker, mark_sweep_selector *select, void *context,
                    struct error *err)
{
    OWNED_LOG_MERKLE log_merkle = {0};
    broker_phase(marker->broker, "finding what is used");
    /* The intents are read before the log, because an intent may turn into an entry at any
     * moment. */
    bool sound = add_each(marker, catalog_list, add_image, err) == 0 &&
                 add_each(marker, intent_list, add_intent, err) == 0 &&
                 log_merkle_load(marker->broker, &log_merkle, err) == 0;
    for (uint64_t position = log_merkle.tree.size; sound && position-- > marker->since.log_size;)
        sound = add_logged(marker, &log_merkle.tree, position, select, context, err) == 0;
    if (!sound && err->kind == ERROR_DAMAGED)
        return error_advise(err, "nothing is deleted amid damage, so see 'outseal fsck'");
    return sound ? 0 : -1;
}

static int delete_batch(struct mark_sweep *marker, struct sweep *sweep, uint64_t *bytes,
                        struct error *err)
{
    DELAY_STOPS;
    OWNED_FD deletion_lock = lock_deletion(marker->broker, err);
    if (deletion_lock < 0 || hold_reader_catch_up(&marker->holds, err) < 0)
        return -1;
    return sweep_delete(sweep, bytes, err);
}

int mark_sweep_sweep(struct mark_sweep *marker, bool dry_run, uint64_t *bytes, struct error *err)
{
    OWNED_SWEEP sweep = {.reach = &marker->reach, .since = marker->since};
    broker_phase(marker->broker, dry_run ? "counting" : "deleting");
    /* Most holds are read here, outside the lock that blocks writers during a deletion. */
    int more;
    while ((more = hold_reader_catch_up(&marker->holds, err) < 0 ? -1 : sweep_next(&sweep, err)) >
           0) {
        if (dry_run) {
            BUFFER_EACH (const struct unreachable_row, unreachable, &sweep.batch)
                *bytes += unreachable->bytes;
            continue;
        }
        uint64_t start = clock_ms();
        if (delete_batch(marker, &sweep, bytes, err) < 0)
            return -1;
        clock_sleep_ms((unsigned)(clock_ms() - start) / 2 + 1); /* lets waiting writers in */
    }
    return more;
}
