/* Implements the commands `token create`, `ls` and `revoke`. */
#include "artifacts/receipt/json_values.h"
#include "broker/admin/tokens.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"

#define TOKEN_COMMANDS "The token commands are create, ls and revoke.\n"

static json_t *describe(const struct token *token)
{
    json_t *out = token_describe(token);
    value_set(&out, "expired", json_boolean(token_has_expired(token)));
    return out;
}

static int create(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct token token;
    OWNED_BUFFER text = {0};
    struct token_request request = {.name = arguments_operand(arguments, 0),
                                    .prefix = arguments_value(arguments, "prefix"),
                                    .expires = arguments_value(arguments, "expires"),
                                    .read_only = arguments_has(arguments, "read-only")};
    if (tokens_create(broker, &request, &token, &text, err) < 0)
        return -1;
    if (!arguments_has(arguments, "json")) {
        puts(text.data);
        return 0;
    }
    json_t *out = describe(&token);
    value_set(&out, "token", json_string(text.data));
    return output_json(out, err);
}

static const struct flag create_flags[] = {
    {"prefix", "CHANNEL", .help = "Reach only this channel, and those beneath it"},
    {"read-only", .help = "Run nothing, and change nothing"},
    {"expires", "TIME", .help = "Stop working then: 12h, 30d, or 2030-01-31[T08:00Z]"},
    FLAG_JSON,
    {0},
};

const struct command command_token_create = {
    .name = "token create",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Make a token for calling 'outseal serve', and print it this once",
    .details =
        "Its name goes into the receipt of all that it does. It can ask for no grant unless\n"
        "policy.json lists one under tokens.NAME.\n" TOKEN_COMMANDS,
    .flags = create_flags,
    .execute = create,
    .remote = REMOTE_IGNORED,
    .new_store = NEW_STORE_TOLD_AT_END,
};

static void print_token(const struct token *token)
{
    output_line(stdout, "%-16s  %-10s  %-20s  %s %.19s%s", token->name,
                token->read_only ? "read-only" : "read-write",
                token->prefix[0] ? token->prefix : "(every channel)",
                token_has_expired(token) ? "expired" : "expires",
                token->expires.text[0] ? token->expires.text : "never",
                token->expires.text[0] ? "Z" : "");
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER names = {0};
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    if (token_list(broker->store, &names, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));) {
        struct token token;
        int found = token_get(broker->store, name, &token, err);
        if (found < 0 ||
            (found && listing.json && output_list_add(&listing, describe(&token), err) < 0))
            return -1;
        if (found && !listing.json)
            print_token(&token);
    }
    output_list_end(&listing);
    return 0;
}

const struct command command_token_ls = {
    .name = "token ls",
    .operands = "",
    .summary = "List the tokens, without their secrets",
    .details = TOKEN_COMMANDS,
    .flags = json_only,
    .execute = list,
    .remote = REMOTE_IGNORED,
};

static int revoke_token(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    return tokens_revoke(broker, arguments_operand(arguments, 0), err);
}

const struct command command_token_revoke = {
    .name = "token revoke",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "End a token, and whatever it has under way",
    .details =
        "A server cancels its runs, queued or not, and breaks off its transfers.\n" TOKEN_COMMANDS,
    .execute = revoke_token,
    .remote = REMOTE_IGNORED,
    .operand_kind = "token",
};
