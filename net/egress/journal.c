#include "net/egress/journal.h"

#include <stdio.h>
#include <string.h>

#include "base/lines.h"

enum {
    MAX_OPEN = 4096, /* This is far more than a proxy has open at once. */
    MISSING_BYTES = 512,
};

struct journal_reader {
    const struct sink *to;
    struct journal_totals *totals;
    struct journal_position *end;
    size_t missing_count;
    bool cannot_write;
};

static uint64_t count_of(const json_t *record, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(record, key));
    return count > 0 ? (uint64_t)count : 0;
}

static int emit(struct journal_reader *reader, const json_t *record, struct error *err)
{
    struct journal_totals *totals = reader->totals;
    const char *missing = json_string_value(json_object_get(record, "missing"));
    const char *reason = json_string_value(json_object_get(record, "reason"));
    bool allowed = json_is_true(json_object_get(record, "allowed"));
    *(allowed ? &totals->allowed : &totals->denied) += 1;
    if (allowed && reason && count_of(record, "received") == 0 && totals->failed++ == 0)
        snprintf(totals->failure, sizeof totals->failure, "%s", reason);
    totals->sent += count_of(record, "sent");
    totals->received += count_of(record, "received");
    if (missing && strlen(missing) <= MISSING_BYTES &&
        reader->missing_count < JOURNAL_MAX_MISSING &&
        !buffer_has_item(&totals->missing, missing)) {
        buffer_append_item(&totals->missing, missing);
        reader->missing_count++;
    }

    OWNED_MEMORY char *line = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    reader->cannot_write = true;
    if (!line)
        return error_memory(err);
    if (sink_write(reader->to, line, strlen(line), err) < 0 ||
        sink_write(reader->to, "\n", 1, err) < 0)
        return -1;
    reader->cannot_write = false;
    return 0;
}

/* Removes an integer member from the object, and writes it to `key` as text. */
static bool take_number(json_t *record, const char *member, char key[static 24])
{
    const json_t *number = json_object_get(record, member);
    snprintf(key, 24, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    return json_is_integer(number) && json_object_del(record, member) == 0;
}

static int fold_line(void *context, const char *line, size_t size, struct error *err)
{
    struct journal_reader *reader = context;
    json_auto_t *record = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
    char key[24];
    reader->end->offset += size + 1;
    if (take_number(record, "close", key)) {
        json_object_del(reader->end->open, key);
        return emit(reader, record, err);
    }
    if (take_number(record, "open", key) && json_object_size(reader->end->open) < MAX_OPEN &&
        json_object_set(reader->end->open, key, record) == 0)
        return 0;
    if (count_of(record, "unlisted") > 0)
        reader->end->unlisted = count_of(record, "unlisted");
    else
        reader->totals->whole = false;
    return 0;
}

void journal_position_free(struct journal_position *position)
{
    json_decref(TAKE(position->open));
}

int journal_write_log(int file, bool is_live, const struct journal_position *from,
                      struct journal_position *end, const struct sink *to,
                      struct journal_totals *totals, struct error *err)
{
    *end = *from;
    json_t *open = end->open = from->open ? json_deep_copy(from->open) : json_object();
    if (!open)
        return error_memory(err);
    struct journal_reader reader = {.to = to, .totals = totals, .end = end};
    OWNED_LINES lines = {.visit = fold_line, .context = &reader, .longest = JOURNAL_LINE_BYTES};
    struct sink sink = lines_sink(&lines);
    totals->whole = true;
    if (lseek(file, (off_t)from->offset, SEEK_SET) < 0)
        return error_errno(err, errno, "cannot read");
    /* A part that a crash has garbled must not keep the rest from being signed. */
    if (io_drain(file, JOURNAL_MAX_BYTES, &sink, err) < 0) {
        if (reader.cannot_write || err->kind == ERROR_SYSTEM)
            return -1;
        totals->whole = false;
    }
    totals->whole &= is_live || (lines.partial.size == 0 && json_object_size(open) == 0);

    const char *key;
    json_t *record;
    json_object_foreach (open, key, record) {
        json_auto_t *line = json_copy(record);
        if (!line || (is_live && json_object_set_new(line, "still_open", json_true()) < 0))
            return error_memory(err);
        if (emit(&reader, line, err) < 0)
            return -1;
    }
    if (end->unlisted > from->unlisted)
        totals->unlisted = end->unlisted - from->unlisted;
    totals->denied += totals->unlisted;
    return buffer_check(&totals->missing, err);
}
