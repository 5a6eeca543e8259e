/* key show, ls, rotate, trust and distrust; and checkpoint. */
#include "artifacts/checkpoint.h"
#include "artifacts/note.h"
#include "artifacts/value.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/cli/present.h"
#include "broker/keys.h"
#include "broker/ledger.h"

#define KEY_COMMANDS "The key commands are show, ls, rotate, trust and distrust.\n"

static json_t *describe_key(const struct known_key *known)
{
    OWNED_BUFFER pem = {0};
    public_key_pem(&known->key, &pem);
    return json_pack("{ss ss ss}", "id", public_key_id(&known->key).text, "role",
                     keys_role_name(known->role), "pem", pem.failed ? NULL : pem.data);
}

static int show_as_json(const struct broker *broker, const struct known_key *own, struct error *err)
{
    OWNED_BUFFER name = {0};
    OWNED_BUFFER verifier = {0};
    buffer_printf(&name, CHECKPOINT_NAME_PREFIX "%s", store_origin(broker->store));
    note_append_verifier(&verifier, buffer_text(&name), &own->key);
    json_t *out = describe_key(own);
    value_set(&out, "verifier", name.failed || verifier.failed ? NULL : json_string(verifier.data));
    return output_json(out, err);
}

static int show(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    const struct signing_key *key;
    struct trust_view view;
    bool all = arguments_has(arguments, "all");
    if (all && arguments_has(arguments, "json"))
        return error_set(err, ERROR_INVALID, "for every key as JSON, run 'outseal key ls --json'");
    if (trust_view(broker->trust, &view, err) < 0 || store_key(broker->store, &key, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return show_as_json(broker, &(struct known_key){*key_public(key), KEY_OWN}, err);

    OWNED_BUFFER pem = {0};
    struct keyring keys = all ? view.keepers : (struct keyring){key_public(key), 1};
    for (size_t i = keys.count; i-- > 0;)
        if (!keyring_has(&view.distrusted, &keys.keys[i]))
            public_key_pem(&keys.keys[i], &pem);
    fputs(buffer_text(&pem), stdout);
    return buffer_check(&pem, err);
}

static const struct flag show_flags[] = {
    {"all", .help = "Its retired keys too, but for any that it distrusts"},
    FLAG_JSON,
    {0},
};

const struct command command_key_show = {
    "key show",      "", 0, 0, "Print the store's public key as PEM", KEY_COMMANDS, show_flags,
    .execute = show,
};

static int print_keys(const struct buffer *keys, const struct arguments *arguments,
                      struct error *err)
{
    struct listing listing = {.json = arguments_has(arguments, "json")};
    BUFFER_EACH (const struct known_key, known, keys) {
        if (!listing.json)
            output_line(stdout, "%-10s  %s", keys_role_name(known->role),
                        public_key_id(&known->key).text);
        else if (listing_add(&listing, describe_key(known), err) < 0)
            return -1;
    }
    listing_end(&listing);
    return 0;
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    return keys_list(broker, &keys, err) < 0 ? -1 : print_keys(&keys, arguments, err);
}

const struct command command_key_ls = {
    "key ls",
    "",
    0,
    0,
    "List the store's own keys, and those that it trusts",
    KEY_COMMANDS,
    json_only,
    .execute = list,
};

static int rotate(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct entry halves[2] = {0};
    int result = keys_rotate(broker, halves, err);
    if (result == 0 && arguments_has(arguments, "json")) {
        result = present_as_json(broker, &halves[1], err);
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
    "key rotate",
    "",
    0,
    0,
    "Retire the signing key, and make a new one",
    "Both keys sign the change into the log, and the old secret is deleted. What it signed\n"
    "still verifies. Copies of signing.key are out of date afterwards.\n",
    json_only,
    .execute = rotate,
};

static int set_trust(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER changed = {0};
    if (keys_set_trust(broker, arguments_operand(arguments, 0),
                       arguments->command == &command_key_trust, &changed, err) < 0)
        return -1;
    return print_keys(&changed, arguments, err);
}

const struct command command_key_trust = {
    "key trust",
    "PEM|ID",
    1,
    1,
    "Take bundles that this public key signed",
    "The file may hold several keys. Get it by a route that you trust, not with the bundle.\n",
    json_only,
    .execute = set_trust,
};

const struct command command_key_distrust = {
    "key distrust",
    "PEM|ID",
    1,
    1,
    "Stop believing what this key signed",
    "Its entries stay in the store, but cannot be opened, and no lineage that holds one\n"
    "verifies. 'outseal key trust' undoes it.\n",
    json_only,
    .execute = set_trust,
};

static int checkpoint(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_LEDGER ledger = {0};
    OWNED_BUFFER note = {0};
    struct checkpoint made;
    if (ledger_sign(broker, &ledger, &made, &note, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(json_pack("{ss sI ss ss ss}", "origin", made.origin, "size",
                                     (json_int_t)made.head.size, "root",
                                     digest_name(&made.head.root).text, "signer", made.signer.text,
                                     "checkpoint", note.data),
                           err);
    fputs(note.data, stdout);
    return 0;
}

const struct command command_checkpoint = {
    "checkpoint",
    "",
    0,
    0,
    "Print a signed summary of the whole log, to keep elsewhere",
    "With it, 'outseal verify REF --checkpoint FILE' proves that the store has only grown.\n",
    json_only,
    .execute = checkpoint,
};
