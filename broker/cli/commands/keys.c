/* Implements the commands `key show`, `ls`, `rotate`, `trust` and `distrust`, and `checkpoint`. */
#include <string.h>

#include "broker/admin/keys.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/core/log_merkle.h"

#define KEY_COMMANDS "The key commands are show, ls, rotate, trust and distrust.\n"

static int show(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    bool all = arguments_has(arguments, "all");
    if (all && arguments_has(arguments, "json"))
        return error_set(err, ERROR_INVALID, "for every key as JSON, run 'outseal key ls --json'");
    json_auto_t *key = NULL;
    OWNED_BUFFER pem = {0};
    if (broker->backend->public_key(broker, all, &key, &pem, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(TAKE(key), err);
    fputs(buffer_text(&pem), stdout);
    return 0;
}

static const struct flag show_flags[] = {
    {"all", .help = "Its retired keys too, but for any that it distrusts"},
    FLAG_JSON,
    {0},
};

const struct command command_key_show = {
    .name = "key show",
    .operands = "",
    .summary = "Print the store's public key as PEM",
    .details = KEY_COMMANDS,
    .flags = show_flags,
    .execute = show,
    .remote = REMOTE_WORKS,
    .new_store = NEW_STORE_TOLD_AT_END,
};

static int print_keys(const struct buffer *keys, const struct arguments *arguments,
                      struct error *err)
{
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    BUFFER_EACH (const struct known_key, known, keys) {
        if (!listing.json)
            output_line(stdout, "%-10s  %s", keys_role_name(known->role),
                        public_key_id(&known->key).text);
        else if (output_list_add(&listing, keys_describe(known), err) < 0)
            return -1;
    }
    output_list_end(&listing);
    return 0;
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    return keys_list(broker, &keys, err) < 0 ? -1 : print_keys(&keys, arguments, err);
}

const struct command command_key_ls = {
    .name = "key ls",
    .operands = "",
    .summary = "List the store's own keys, and those that it trusts",
    .details = KEY_COMMANDS,
    .flags = json_only,
    .execute = list,
};

static int rotate(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct entry halves[2] = {0};
    int result = keys_rotate(broker, halves, err);
    if (result == 0 && arguments_has(arguments, "json")) {
        result = entry_text_print_json(broker, &halves[1], err);
    } else if (result == 0) {
        output_line(stdout, "%s: retired %s", halves[0].self.id, halves[0].signer.text);
        output_line(stdout, "%s: the store's key is now %s", halves[1].self.id,
                    halves[1].signer.text);
        output_line(stdout,
                    "Give those who check your results the output of 'outseal key show --all'.");
    }
    entry_free(&halves[0]);
    entry_free(&halves[1]);
    return result;
}

const struct command command_key_rotate = {
    .name = "key rotate",
    .operands = "",
    .summary = "Retire the signing key, and make a new one",
    .details =
        "Both keys sign the change into the log, and the old secret is deleted. What it signed\n"
        "still verifies. Copies of signing.key are out of date afterwards.\n",
    .flags = json_only,
    .execute = rotate,
};

static int set_trust(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER changed = {0};
    bool trusts = strcmp(arguments->command->name, "key trust") == 0;
    if (keys_set_trust(broker, arguments_operand(arguments, 0), trusts, &changed, err) < 0)
        return -1;
    return print_keys(&changed, arguments, err);
}

const struct command command_key_trust = {
    .name = "key trust",
    .operands = "PEM|ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Take bundles that this public key signed",
    .details =
        "The file may hold several keys. Get it by a route that you trust, not with the bundle.\n",
    .flags = json_only,
    .execute = set_trust,
    .new_store = NEW_STORE_TOLD_AT_END,
};

const struct command command_key_distrust = {
    .name = "key distrust",
    .operands = "PEM|ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Stop believing what this key signed",
    .details =
        "Its entries stay in the store, but cannot be opened, and no lineage that holds one\n"
        "verifies. 'outseal key trust' undoes it.\n",
    .flags = json_only,
    .execute = set_trust,
};

static int checkpoint(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER note = {0};
    struct checkpoint made;
    if (broker->backend->checkpoint(broker, &made, &note, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(log_merkle_describe(&made, &note), err);
    fputs(note.data, stdout);
    return 0;
}

const struct command command_checkpoint = {
    .name = "checkpoint",
    .operands = "",
    .summary = "Print a signed summary of the whole log, to keep elsewhere",
    .details =
        "With it, 'outseal verify REF --checkpoint FILE' proves that the store has only grown.\n",
    .flags = json_only,
    .execute = checkpoint,
    .remote = REMOTE_WORKS,
};
