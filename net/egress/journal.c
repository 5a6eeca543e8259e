#include "net/egress/journal.h"

#include <stdio.h>
#include <string.h>

#include "base/lines.h"

enum {
    MAX_OPEN = 4096, /* far more than a helper has at once */
    MISSING_BYTES = 512,
};

struct folding {
    const struct sink *to;
    struct journal_totals *totals;
    json_t *open; /* records by their number */
    size_t missing_count;
    bool cannot_write;
};

static uint64_t count_of(const json_t *record, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(record, key));
    return count > 0 ? (uint64_t)count : 0;
}

static int emit(struct folding *folding, const json_t *record, struct error *err)
{
    struct journal_totals *totals = folding->totals;
    const char *missing = json_string_value(json_object_get(record, "missing"));
    const char *reason = json_string_value(json_object_get(record, "reason"));
    bool allowed = json_is_true(json_object_get(record, "allowed"));
    *(allowed ? &totals->allowed : &totals->denied) += 1;
    if (allowed && reason && count_of(record, "received") == 0 && totals->failed++ == 0)
        snprintf(totals->failure, sizeof totals->failure, "%s", reason);
    totals->sent += count_of(record, "sent");
    totals->received += count_of(record, "received");
    if (missing && strlen(missing) <= MISSING_BYTES &&
        folding->missing_count < JOURNAL_MAX_MISSING &&
        !buffer_has_item(&totals->missing, missing)) {
        buffer_append_item(&totals->missing, missing);
        folding->missing_count++;
    }

    OWNED_MEMORY char *line = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    folding->cannot_write = true;
    if (!line)
        return error_memory(err);
    if (sink_write(folding->to, line, strlen(line), err) < 0 ||
        sink_write(folding->to, "\n", 1, err) < 0)
        return -1;
    folding->cannot_write = false;
    return 0;
}

/* Takes the member out of the record, and gives it as a key. */
static bool take_number(json_t *record, const char *member, char key[static 24])
{
    const json_t *number = json_object_get(record, member);
    snprintf(key, 24, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    return json_is_integer(number) && json_object_del(record, member) == 0;
}

static int fold_line(void *context, const char *line, size_t size, struct error *err)
{
    struct folding *folding = context;
    json_auto_t *record = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
    char key[24];
    if (take_number(record, "close", key)) {
        json_object_del(folding->open, key);
        return emit(folding, record, err);
    }
    if (take_number(record, "open", key) && json_object_size(folding->open) < MAX_OPEN &&
        json_object_set(folding->open, key, record) == 0)
        return 0;
    if (count_of(record, "unlisted") > 0)
        folding->totals->unlisted = count_of(record, "unlisted");
    else
        folding->totals->whole = false;
    return 0;
}

int journal_fold(int file, const struct sink *to, struct journal_totals *totals, struct error *err)
{
    json_auto_t *open = json_object();
    struct folding folding = {to, totals, .open = open};
    OWNED_LINES lines = {fold_line, &folding, .longest = JOURNAL_LINE_BYTES};
    struct sink sink = lines_sink(&lines);
    totals->whole = true;
    /* What a crash has garbled must not keep the rest from being signed. */
    if (io_drain(file, JOURNAL_MAX_BYTES, &sink, err) < 0) {
        if (folding.cannot_write || err->kind == ERROR_SYSTEM)
            return -1;
        totals->whole = false;
    }
    totals->whole &= lines.partial.size == 0 && json_object_size(open) == 0;

    const char *key;
    json_t *record;
    json_object_foreach (open, key, record)
        if (emit(&folding, record, err) < 0)
            return -1;
    totals->denied += totals->unlisted;
    return buffer_check(&totals->missing, err);
}
