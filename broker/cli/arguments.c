#include "broker/cli/arguments.h"

#include <fcntl.h>
#include <string.h>

#include "base/http_client.h"
#include "broker/cli/paths.h"

const struct flag json_only[] = {FLAG_JSON, {0}};
const struct flag quiet_or_json[] = {FLAG_QUIET, FLAG_JSON, {0}};

const struct flag common_flags[] = {
    {"store", "DIR", .help = "The store (else $OUTSEAL_STORE, or $XDG_DATA_HOME/outseal)"},
    {"remote", "URL", .help = "A server instead (else $OUTSEAL_URL), with $OUTSEAL_TOKEN"},
    {"key", "PEM", "The server's key (else $OUTSEAL_KEY, or the one first seen)", .repeats = true},
    {"insecure-http", .help = "Allow http:// beyond the loopback (else $OUTSEAL_INSECURE_HTTP=1)"},
    {0},
};

enum {
    COMMON_STORE,
    COMMON_REMOTE,
    COMMON_KEY,
    COMMON_INSECURE_HTTP,
};

void arguments_free(struct arguments *arguments)
{
    for (size_t i = 0; i < MAX_FLAGS; i++)
        buffer_free(&arguments->values[i]);
    buffer_free(&arguments->operands);
    buffer_free(&arguments->keys);
}

static bool names_flag(const char *word, const struct flag *flag, const char **attached)
{
    size_t size = strlen(flag->name);
    if (word[1] == '-' && strncmp(word + 2, flag->name, size) == 0) {
        *attached = word[2 + size] == '=' ? word + 3 + size : NULL;
        return *attached || word[2 + size] == '\0';
    }
    *attached = word[2] ? word + 2 : NULL;
    return word[1] == flag->letter;
}

static const struct flag *find_flag(const char *word, const struct flag *flags,
                                    const char **attached)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++)
        if (names_flag(word, flag, attached))
            return flag;
    return NULL;
}

/* Parses the flag at `*words`, and leaves `*words` at the last word that the flag used. */
static int take_flag(char ***words, struct arguments *arguments, struct error *err)
{
    const char *word = **words;
    const char *value = NULL;
    const struct command *command = arguments->command;
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        arguments->help = true;
        return 0;
    }
    const struct flag *own = find_flag(word, command ? command->flags : NULL, &value);
    const struct flag *flag = own ?: find_flag(word, common_flags, &value);
    if (!flag)
        return error_set(err, ERROR_INVALID, "there is no flag '%s'; see 'outseal %s%s--help'",
                         word, command ? command->name : "", command ? " " : "");

    if (value && !flag->value)
        return error_set(err, ERROR_INVALID, "--%s takes no value; write it alone", flag->name);
    if (flag->value && !value) {
        if (!(*words)[1] || strcmp((*words)[1], "--") == 0)
            return error_set(err, ERROR_INVALID, "%s needs a value: %s %s", word, word,
                             flag->value);
        value = *++*words;
    }
    if (flag == &common_flags[COMMON_STORE] || flag == &common_flags[COMMON_REMOTE]) {
        *(flag == &common_flags[COMMON_STORE] ? &arguments->store : &arguments->remote) = value;
        return 0;
    }
    /* Both a remote client and a worker read the variable, so the flag only sets it. */
    if (flag == &common_flags[COMMON_INSECURE_HTTP])
        return setenv(HTTP_INSECURE_VARIABLE, "1", true) < 0 ? error_memory(err) : 0;
    struct buffer *values =
        command && own ? &arguments->values[own - command->flags] : &arguments->keys;
    if (flag->value && !flag->repeats && values->size > 0)
        return error_set(err, ERROR_INVALID, "--%s is given twice; keep one", flag->name);
    if (paths_append_value(values, flag, value ?: "", err) < 0)
        return error_wrap(err, "--%s", flag->name);
    buffer_append(values, "", 1);
    return buffer_check(values, err);
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

/* Returns how many words name the command. */
static int find_command(char **words, struct arguments *arguments, struct error *err)
{
    const struct command *near = NULL;
    for (const struct command *const *command = commands; *command; command++) {
        const char *name = (*command)->name;
        size_t first = strcspn(name, " ");
        if (strlen(words[0]) != first || strncmp(words[0], name, first) != 0)
            continue;
        if (!name[first] || (words[1] && strcmp(words[1], name + first + 1) == 0)) {
            arguments->command = *command;
            return name[first] ? 2 : 1;
        }
        near = near ? near : *command;
    }
    if (near && (arguments->help || (words[1] && strcmp(words[1], "--help") == 0))) {
        arguments->command = near;
        return 1;
    }
    if (near)
        return error_set(err, ERROR_INVALID, "'%s' needs a second word, as in 'outseal %s'",
                         words[0], near->name);
    return error_set(err, ERROR_INVALID, "there is no command '%s'; see 'outseal --help'",
                     words[0]);
}

static int take_rest(char **words, struct arguments *arguments, struct error *err)
{
    const struct command *command = arguments->command;
    int count = 0;
    for (bool flags = true; *words; words++) {
        if (flags && strcmp(*words, "--") == 0) {
            flags = false;
        } else if (flags && is_flag(*words)) {
            if (take_flag(&words, arguments, err) < 0)
                return -1;
        } else {
            buffer_append_item(&arguments->operands, *words);
            count++;
            flags &= !command->runs_command || count < command->min_operands;
        }
    }
    count += arguments_has(arguments, "cell"); /* A cell takes the place of the command. */
    if (!arguments->help &&
        (count < command->min_operands ||
         (command->max_operands != ANY_NUMBER && count > command->max_operands)))
        return error_set(err, ERROR_INVALID, "too %s arguments; write: outseal %s %s",
                         count < command->min_operands ? "few" : "many", command->name,
                         command->operands);
    return buffer_check(&arguments->operands, err);
}

int arguments_parse(char **words, struct arguments *arguments, struct error *err)
{
    bool json = false;
    for (; *words && (is_flag(*words) || strcmp(*words, "help") == 0); words++) {
        if (strcmp(*words, "help") == 0)
            arguments->help = true;
        else if (strcmp(*words, "--json") == 0)
            json = true;
        else if (take_flag(&words, arguments, err) < 0)
            return -1;
    }
    if (!*words)
        return 0;
    int used = find_command(words, arguments, err);
    char **early = (char *[]){(char[]){"--json"}, NULL};
    if (used < 0 || (json && take_flag(&early, arguments, err) < 0))
        return -1;
    return take_rest(words + used, arguments, err);
}

const struct buffer *arguments_list(const struct arguments *arguments, const char *flag)
{
    static const struct buffer none;
    const struct flag *flags = arguments->command->flags;
    for (size_t i = 0; flags && flags[i].name; i++)
        if (strcmp(flags[i].name, flag) == 0)
            return &arguments->values[i];
    return &none;
}

const char *arguments_value(const struct arguments *arguments, const char *flag)
{
    return buffer_next_item(arguments_list(arguments, flag), NULL);
}

bool arguments_has(const struct arguments *arguments, const char *flag)
{
    return arguments_value(arguments, flag);
}

int arguments_number(const struct arguments *arguments, const char *flag,
                     int (*parse)(const char *, uint64_t *, struct error *), uint64_t *value,
                     struct error *err)
{
    const char *text = arguments_value(arguments, flag);
    return text && parse(text, value, err) < 0 ? error_wrap(err, "--%s", flag) : 0;
}

const char *arguments_operand(const struct arguments *arguments, size_t index)
{
    const char *operand = buffer_next_item(&arguments->operands, NULL);
    for (; operand && index > 0; index--)
        operand = buffer_next_item(&arguments->operands, operand);
    return operand;
}

int arguments_keys(const struct arguments *arguments, struct buffer *keys, struct error *err)
{
    const struct buffer *const lists[] = {&arguments->keys, arguments_list(arguments, "key")};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const char *path = NULL; (path = buffer_next_item(lists[i], path));)
            if (public_keys_load(AT_FDCWD, path, keys, err) < 0)
                return -1;
    return 0;
}

void arguments_advise_keys(const struct arguments *arguments, struct error *err)
{
    keyring_advise(err, arguments->command && arguments_has(arguments, "key")
                            ? "if it should be, add it with --key ('outseal key show --all' prints "
                              "all of a store's keys)"
                            : "'outseal key ls' shows whose signatures count");
}
