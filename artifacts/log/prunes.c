#include "artifacts/log/prunes.h"

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/store_private.h"

int prunes_describe(struct store *store, struct entry *prune, const struct buffer *released,
                    struct error *err)
{
    struct object list;
    if (buffer_check(released, err) < 0 ||
        object_put(store, released->data, released->size, &list, err) < 0)
        return -1;
    value_set(&prune->request, "pruned", value_from_digest(&list.digest));
    value_set(&prune->request, "count", json_integer((json_int_t)(list.size / sizeof list.digest)));
    return prune->request ? 0 : error_memory(err);
}

int prunes_visit(struct store *store, const struct entry *prune, pruned_entry_visitor *visit,
                 void *context, struct error *err)
{
    OWNED_READER *reader = NULL;
    struct digest digest;
    if (prune->kind != ENTRY_PRUNE ||
        !value_to_digest(json_object_get(prune->request, "pruned"), &digest))
        return error_set(err, ERROR_DAMAGED, "%s is not the prune that it is filed as",
                         prune->self.id);
    int more = object_open(store, &digest, &reader, err) < 0 ? -1 : 1;
    while (more > 0 && (more = object_take(reader, &digest, sizeof digest, err)) > 0)
        if (visit(context, &digest, err) < 0)
            return -1;
    return more < 0 ? error_wrap(err, "the list of %s", prune->self.id) : 0;
}

struct prune_index {
    struct db *db;
    const struct digest *prune;
};

static int index_entry(void *context, const struct digest *entry, struct error *err)
{
    const struct prune_index *index = context;
    return db_change(index->db, err, "REPLACE INTO pruned (entry, prune) VALUES (?, ?)", "dd",
                     entry, index->prune);
}

int prunes_index(struct store *store, const struct entry *prune, struct error *err)
{
    return prunes_visit(store, prune, index_entry,
                        &(struct prune_index){.db = store->db, .prune = &prune->self.digest}, err);
}

int prunes_look_up(struct store *store, const struct digest *entry, struct digest *prune,
                   struct error *err)
{
    OWNED_ROW *row = NULL;
    int found =
        db_query(store->db, &row, err, "SELECT prune FROM pruned WHERE entry = ?", "d", entry);
    return found > 0 && db_column_bytes(row, 0, prune, sizeof *prune, err) < 0 ? -1 : found;
}
