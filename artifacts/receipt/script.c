#include "artifacts/receipt/script.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "artifacts/tree/tree.h"
#include "base/text.h"

#define INBOX "/inbox/"
#define COMMAND_ENDS ";&|()`\n"
#define WORD_ENDS COMMAND_ENDS " \t<>"

void script_free(struct script *script)
{
    buffer_free(&script->text);
    buffer_free(&script->path);
}

/* Describes how an interpreter's one-letter flags change where its program comes from. The Python
 * client repeats this file's rule in _script.py. */
struct interpreter {
    const char *name;
    const char *gives_code;  /* These flags give the program itself, or name a module. */
    const char *takes_value; /* These flags take a value that is not the program. */
    bool is_shell;           /* Its flag -s reads stdin, and no value is joined to a flag. */
};

static const char *word_at(const json_t *argv, size_t index)
{
    return json_string_value(json_array_get(argv, index)) ?: "";
}

static const char *last_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* A version may follow the name, as in python3.11. */
static const struct interpreter *find_interpreter(const char *path)
{
    static const struct interpreter all[] = {
        {"python", "cm", "WX", false}, {"pypy", "cm", "WX", false}, {"sh", "", "o", true},
        {"bash", "", "oO", true},      {"dash", "", "o", true},     {"zsh", "", "o", true},
        {"node", "ep", "r", false},    {"bun", "ep", "r", false},   {"ruby", "e", "Ir", false},
        {"perl", "eE", "IMm", false},  {"Rscript", "e", "", false}, {"R", "e", "", false},
        {"php", "r", "d", false},      {"lua", "e", "l", false},    {"julia", "eE", "t", false}};
    const char *name = last_name(path);
    size_t size = strcspn(name, "0123456789.");
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (strlen(all[i].name) == size && strncmp(name, all[i].name, size) == 0)
            return &all[i];
    return NULL;
}

/* Returns the word that names the program's file, "-" for stdin, or "". After a shell's -c, it
 * returns the shell's code instead, and sets `*is_code`. */
static const char *find_program(const json_t *argv, bool *is_code)
{
    size_t i = 0;
    if (strcmp(last_name(word_at(argv, 0)), "env") == 0)
        for (i = 1; strchr(word_at(argv, i), '=');)
            i++;
    const struct interpreter *interpreter = find_interpreter(word_at(argv, i));
    if (!interpreter)
        return word_at(argv, i);
    const char *flag;
    for (i++; (flag = json_string_value(json_array_get(argv, i))) && flag[0] == '-' && flag[1];
         i++) {
        const char *letters = flag + 1;
        if (letters[0] == '-')
            continue;
        size_t with_value = strcspn(letters, interpreter->takes_value);
        if (strcspn(letters, interpreter->gives_code) < with_value)
            return "";
        if (interpreter->is_shell && strchr(letters, 's'))
            return "-";
        *is_code |= interpreter->is_shell && strchr(letters, 'c');
        i += letters[with_value] && (interpreter->is_shell || !letters[with_value + 1]);
    }
    bool reads_stdin = i >= json_array_size(argv) || strcmp(word_at(argv, i), "/dev/stdin") == 0;
    return reads_stdin ? "-" : word_at(argv, i);
}

/* Appends the shell word at `*at` without its quotes, and moves past it. Nothing is expanded. */
static void take_word(const char **at, struct buffer *word)
{
    const char *start = *at;
    for (char quote = 0; **at && (quote || *at == start || !strchr(WORD_ENDS, **at)); ++*at) {
        if (quote ? **at == quote : **at == '\'' || **at == '"') {
            quote = (char)(quote ? 0 : **at);
            continue;
        }
        *at += **at == '\\' && quote != '\'' && (*at)[1];
        buffer_append(word, *at, 1);
    }
}

/* Returns whether a word at the start of a shell's command only leads up to the program. */
static bool is_prefix(const char *word)
{
    static const char *const all[] = {"!",     "{",  "if",   "then", "elif",  "else",   "while",
                                      "until", "do", "time", "exec", "nohup", "timeout"};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (strcmp(word, all[i]) == 0)
            return true;
    return strchr(word, '=') || (word[0] >= '0' && word[0] <= '9'); /* timeout takes a number */
}

/* Returns the words of the simple command at `*at`, or NULL, and moves past the command. A file
 * that is redirected to stdin counts as an argument, as in `python3 </inbox/fix.py`. */
static json_t *take_command(const char **at)
{
    json_auto_t *words = json_array();
    while (**at && !strchr(COMMAND_ENDS, **at)) {
        OWNED_BUFFER word = {0};
        bool has_program = json_array_size(words) > 0;
        if (**at == ' ' || **at == '\t' || (**at == '<' && has_program))
            ++*at;
        else if (**at == '\\' && (*at)[1] == '\n')
            *at += 2;
        else if (**at == '#')
            *at += strcspn(*at, "\n");
        else
            take_word(at, &word);
        if (word.failed || (word.size > 0 && (has_program || !is_prefix(word.data)) &&
                            json_array_append_new(words, json_string_nocheck(word.data)) < 0))
            return NULL;
    }
    *at += **at != '\0';
    return TAKE(words);
}

/* Works like script_locate, and leaves the script's name unset unless `program` is an input. */
static const char *locate_input(const struct entry *run, const char *program, struct script *script)
{
    const char *path = strncmp(program, INBOX, strlen(INBOX)) == 0 ? program + strlen(INBOX) : "";
    size_t size = strcspn(path, "/");
    size_t within = size + strspn(path + size, "/");
    for (size_t i = 0; i < run->input_count; i++) {
        const struct entry_input *input = &run->inputs[i];
        if (input->type == (path[within] ? NODE_FOLDER : NODE_FILE) &&
            strlen(input->name) == size && strncmp(path, input->name, size) == 0) {
            buffer_append(&script->path, path, strlen(path));
            script->name = buffer_text(&script->path);
            script->digest = input->digest;
            return script->path.failed ? NULL : script->name + within;
        }
    }
    return "";
}

static const char *locate_in_code(const struct entry *run, const char *code, struct script *script)
{
    const char *within = "";
    for (const char *at = strstr(code, INBOX) ? code : ""; *at && within && !script->name;) {
        json_auto_t *words = take_command(&at);
        within = words ? locate_input(run, find_program(words, &(bool){false}), script) : NULL;
    }
    script->is_among_words = script->name && strlen(code) != strlen(INBOX) + script->path.size;
    return within;
}

const char *script_locate(const struct entry *entry, struct script *script)
{
    const struct entry_input *code = entry_code(entry);
    if (code) {
        *script = (struct script){.name = code->name, .digest = code->digest};
        return "";
    }
    bool is_code = false;
    const char *program = find_program(json_object_get(entry->request, "argv"), &is_code);
    /* What is typed at a terminal may be a password. */
    bool is_typed =
        json_is_true(json_object_get(json_object_get(entry->request, "session"), "terminal"));
    if (entry->has_stdin && !is_typed && strcmp(program, "-") == 0) {
        *script = (struct script){.name = "stdin", .digest = entry->stdin_digest};
        return "";
    }
    return (is_code ? locate_in_code : locate_input)(entry, program, script);
}

bool script_is_in(const struct entry *entry)
{
    OWNED_SCRIPT script = {0};
    return !script_locate(entry, &script) || script.name;
}

static int load_text(struct store *store, struct script *script, struct error *err)
{
    OWNED_READER *reader = NULL;
    struct sink sink = sink_to_buffer(&script->text);
    if (object_open(store, &script->digest, &reader, err) == 0 &&
        (object_left(reader) > SCRIPT_MAX_BYTES || object_drain(reader, &sink, err) == 0))
        return 0;
    buffer_truncate(&script->text, 0);
    return content_was_missing(err) ? 0 : -1;
}

int script_fetch(struct store *store, const char *within, struct script *script, struct error *err)
{
    if (within[0]) {
        struct tree_item item;
        int result = tree_lookup(store, &script->digest, within, &item, err);
        if (result < 0 && err->kind != ERROR_NOT_FOUND && !content_was_missing(err))
            return -1;
        if (result < 0 || item.entry.type != NODE_FILE) {
            script->name = NULL;
            return 0;
        }
        script->digest = item.entry.digest;
    }
    return load_text(store, script, err);
}

int script_read(struct store *store, const struct entry *entry, struct script *script,
                struct error *err)
{
    script_free(script);
    *script = (struct script){0};
    const char *within = script_locate(entry, script);
    if (!within)
        return error_memory(err);
    return script->name ? script_fetch(store, within, script, err) : 0;
}

void script_append_line(const struct script *script, size_t most, struct buffer *to)
{
    size_t start = to->size;
    const char *at = buffer_text(&script->text);
    for (at += strspn(at, " \t\r\n"); *at; at += strspn(at, " \t\r\n")) {
        size_t size = strcspn(at, "\r\n");
        size_t used = to->size - start;
        size_t room = used < most ? most - used : 0;
        buffer_printf(to, "%s", used > 0 ? " \u21b5 " : "");
        buffer_append(to, at, size > room ? text_complete_size(at, room) : size);
        if (size > room) {
            buffer_printf(to, "...");
            return;
        }
        at += size;
    }
}
