/* Implements the commands `prune`, `gc` and `backup`. */
#include <string.h>

#include "artifacts/log/backup.h"
#include "artifacts/receipt/json_values.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/upkeep/gc.h"
#include "broker/upkeep/prune.h"

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static int read_request(const struct arguments *arguments, struct prune_request *request,
                        struct error *err)
{
    const char *age = arguments_value(arguments, "older-than");
    *request = (struct prune_request){.channels = &arguments->operands,
                                      .dry_run = arguments_has(arguments, "dry-run")};
    if (!arguments_has(arguments, "keep") && !age && request->channels->size == 0)
        return error_set(err, ERROR_INVALID,
                         "say what to prune: a CHANNEL, --older-than TIME, --keep N, or several");
    if (arguments_number(arguments, "keep", units_parse_count, &request->keep, err) < 0)
        return -1;
    if (age && clock_parse(age, &request->before, err) < 0)
        return error_wrap(err, "--older-than");
    return 0;
}

static json_t *describe_pruning(const struct prune_result *result, bool dry_run)
{
    json_t *ids = json_array();
    BUFFER_EACH (const struct entry_link, link, &result->released)
        value_push(&ids, json_string(link->id));
    return json_pack("{so sb so so so}", "id", value_or_null(result->entry.self.id), "dry_run",
                     dry_run, "released", number(json_array_size(ids)), "entries", ids, "bytes",
                     number(result->bytes));
}

static int print_released(const struct broker *broker, const struct prune_result *result,
                          struct error *err)
{
    BUFFER_EACH (const struct entry_link, link, &result->released) {
        OWNED_ENTRY entry = {0};
        if (trust_read_record(broker->trust, &link->digest, &entry, NULL, err) < 0 ||
            entry_text_print_row(broker, &entry, err) < 0)
            return -1;
    }
    return 0;
}

static int prune(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct prune_request request;
    OWNED_PRUNE_RESULT result = {0};
    if (read_request(arguments, &request, err) < 0 ||
        prune_store(broker, &request, &result, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(describe_pruning(&result, request.dry_run), err);
    if (arguments_has(arguments, "quiet"))
        return 0;
    struct units_text entries = entry_text_count(result.released.size / sizeof(struct entry_link));
    struct units_text bytes = units_size(result.bytes);
    if (request.dry_run && print_released(broker, &result, err) < 0)
        return -1;
    if (request.dry_run)
        output_line(stdout, "would release %s, and delete about %s", entries.text, bytes.text);
    else if (result.released.size == 0)
        output_line(stdout, "no entry to release; deleted %s", bytes.text);
    else
        output_line(stdout, "%s: released %s, and deleted %s; 'outseal gc' gives the space back",
                    result.entry.self.id, entries.text, bytes.text);
    return 0;
}

static const struct flag prune_flags[] = {
    {"older-than", "TIME", .help = "Only entries that ended before this, like 30d or 2026-01-31"},
    {"keep", "N", .help = "Spare each channel's last N entries, and its last N heads"},
    {"dry-run", NULL, "Say what would go, and change nothing", .letter = 'n'},
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_prune = {
    .name = "prune",
    .operands = "[CHANNEL...]",
    .max_operands = ANY_NUMBER,
    .summary = "Delete old entries' content, and keep their receipts",
    .details =
        "Their files, artifacts, inputs, output and images go, unless something that stays has\n"
        "the same. A head always stays, and so does what a live run uses. With no CHANNEL it\n"
        "takes every channel, and entries that are on none. The prune is itself a signed entry.\n",
    .flags = prune_flags,
    .execute = prune,
};

static int collect(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct gc_result result = {0};
    if (collect_garbage(broker, arguments_has(arguments, "drop-cache"), &result, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(json_pack("{so so so so}", "bytes", number(result.content_bytes),
                                     "cache_bytes", number(result.cache_bytes), "size_before",
                                     number(result.size_before), "size", number(result.size)),
                           err);
    if (!arguments_has(arguments, "quiet"))
        output_line(stdout,
                    "store.db went from %s to %s; deleted %s of unused content, and %s of cache",
                    units_size(result.size_before).text, units_size(result.size).text,
                    units_size(result.content_bytes).text, units_size(result.cache_bytes).text);
    return 0;
}

static const struct flag gc_flags[] = {
    {"drop-cache", .help = "Also all in cache/ that no run is using"},
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_gc = {
    .name = "gc",
    .operands = "",
    .summary = "Give the space of pruned and unused content back to the disk",
    .details = "Afterwards no file of the store holds what was pruned. Runs may go on meanwhile.\n",
    .flags = gc_flags,
    .execute = collect,
};

static int back_up(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    const char *path = arguments_operand(arguments, 0);
    struct backup backup;
    if (!path[0] || strcmp(path, "-") == 0)
        return error_set(err, ERROR_INVALID,
                         "a backup is a database, and cannot be piped; name a file");
    broker_phase(broker, "copying");
    if (backup_write(broker->store, path, &backup, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(json_pack("{so so so}", "entries", number(backup.entries), "size",
                                     number(backup.size), "signer",
                                     value_or_null(backup.signer.text)),
                           err);
    if (arguments_has(arguments, "quiet"))
        return 0;
    output_line(stdout, "%s: %s, in %s", path, entry_text_count(backup.entries).text,
                units_size(backup.size).text);
    output_line(stdout, "  it has no key: keep a copy of %s/signing.key apart from it%s%s",
                store_path(broker->store), backup.signer.text[0] ? ", which is " : "",
                backup.signer.text);
    return 0;
}

const struct command command_backup = {
    .name = "backup",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Copy the store's database, while it is in use",
    .details =
        "To restore, put FILE in a new folder as store.db, with signing.key, and with "
        "policy.json,\n"
        "trusted/ and distrusted/ if the store has them. None of those is in FILE. To whoever\n"
        "holds a later checkpoint, a restored store has been rolled back.\n",
    .flags = quiet_or_json,
    .execute = back_up,
};
