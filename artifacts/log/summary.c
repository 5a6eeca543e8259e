#include "artifacts/log/summary.h"

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/statement.h"
#include "artifacts/store/store_private.h"

enum {
    /* One transaction adds this many missing summaries, so that other writers get their turns. */
    BATCH = 1000,
};

void summary_join_words(const json_t *argv, struct buffer *to)
{
    for (size_t i = 0; i < json_array_size(argv); i++) {
        buffer_append(to, " ", i > 0);
        value_to_bytes(json_array_get(argv, i), to);
    }
}

static int encode(const struct entry *entry, struct buffer *to, struct error *err)
{
    OWNED_BUFFER labels = {0};
    OWNED_SCRIPT script = {0};
    const char *key;
    const json_t *value;
    json_object_foreach (json_object_get(entry->request, "labels"), key, value)
        buffer_printf(&labels, "%s=%s%c", key, json_string_value(value) ?: "", '\0');
    const char *within = script_locate(entry, &script);
    if (!within || labels.failed)
        return error_memory(err);

    bool is_run = entry->kind == ENTRY_RUN;
    buffer_append_item(to, entry_kind_name(entry->kind));
    buffer_append_item(to, is_run ? entry->outcome.status : "exited");
    buffer_append_number(to, !is_run || entry->outcome.exit_code == 0, 1);
    buffer_append_item(to, entry->finished.text);
    buffer_append_sized(to, &labels);
    buffer_append_number(to, script.name != NULL, 1);
    if (script.name) {
        buffer_append(to, &script.digest, sizeof script.digest);
        buffer_append_item(to, within);
    }
    const json_t *argv = json_object_get(entry->request, "argv");
    buffer_append_number(to, json_is_object(argv), 1);
    summary_join_words(argv, to);
    return buffer_check(to, err);
}

int summary_decode(const struct buffer *stored, struct summary *summary, struct error *err)
{
    struct cursor cursor = {.at = buffer_text(stored), .left = stored->size};
    *summary = (struct summary){.kind = cursor_item(&cursor)};
    summary->status = cursor_item(&cursor);
    summary->has_exit_code_0 = cursor_number(&cursor, 1);
    summary->finished = cursor_item(&cursor);
    summary->labels.left = cursor_number(&cursor, 4);
    summary->labels.at = cursor_take(&cursor, summary->labels.left);
    summary->has_script = cursor_number(&cursor, 1);
    if (summary->has_script) {
        cursor_copy(&cursor, &summary->script, sizeof summary->script);
        summary->script_within = cursor_item(&cursor);
    }
    summary->lacks_command = cursor_number(&cursor, 1);
    summary->command = cursor;
    return cursor.failed ? error_set(err, ERROR_DAMAGED,
                                     "store.db is damaged: a summary of an entry is malformed; "
                                     "'outseal fsck' says which")
                         : 0;
}

int summary_make(const struct entry *entry, struct buffer *stored, struct summary *summary,
                 struct error *err)
{
    return encode(entry, stored, err) < 0 ? -1 : summary_decode(stored, summary, err);
}

int summary_encode(const struct buffer *statement, struct buffer *to, struct error *err)
{
    OWNED_ENTRY entry = {0};
    return statement_decode(statement, &entry, err) < 0 ? -1 : encode(&entry, to, err);
}

/* A statement that cannot be parsed gets no summary, and whatever reads it reports the damage. */
int summary_add(struct store *store, int64_t position, const struct buffer *statement,
                struct error *err)
{
    OWNED_BUFFER stored = {0};
    if (summary_encode(statement, &stored, err) < 0)
        return err->kind == ERROR_SYSTEM ? -1 : 0;
    return db_change(store->db, err, "REPLACE INTO summaries (position, summary) VALUES (?, ?)",
                     "ib", position, stored.data, stored.size);
}

static int add_at(struct store *store, int64_t position, struct error *err)
{
    OWNED_BUFFER statement = {0};
    struct digest digest;
    int found = log_find_at(store, (uint64_t)position, &digest, err);
    if (found > 0 && log_read_statement(store, &digest, &statement, err) == 0)
        return summary_add(store, position, &statement, err);
    return found == 0 || err->kind == ERROR_DAMAGED ? 0 : -1;
}

/* Summaries are added from the newest entry back, so the missing ones are those before the first.
 */
int summary_add_missing(struct store *store, struct error *err)
{
    int64_t end = 0;
    if (store->ours && !db_is_read_only(store->db) &&
        db_number(store->db,
                  "SELECT min(coalesce((SELECT min(position) FROM summaries), log_size), "
                  "(SELECT max(position) + 1 FROM log)) FROM store",
                  &end, err) < 0)
        return -1;
    while (end > 0) {
        OWNED_TRANSACTION *db = db_begin(store->db, DB_STAGED, err);
        if (!db)
            return -1;
        for (int count = 0; count < BATCH && end > 0; count++)
            if (add_at(store, --end, err) < 0)
                return -1;
        if (db_commit(&db, err) < 0)
            return -1;
    }
    return 0;
}

int summary_check(struct store *store, const struct entry *entry, struct error *err)
{
    OWNED_BUFFER right = {0};
    OWNED_ROW *row = NULL;
    if (entry->imported || store->is_outdated)
        return 0;
    if (encode(entry, &right, err) < 0)
        return -1;
    int is_wrong = db_query(store->db, &row, err,
                            "SELECT 1 FROM summaries WHERE position = ? AND summary != ?", "ib",
                            (int64_t)entry->log_index, right.data, right.size);
    if (is_wrong > 0)
        return error_set(err, ERROR_DAMAGED,
                         "its summary, which 'outseal log' searches, is not what it signed");
    return is_wrong;
}
